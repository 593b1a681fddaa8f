"""SmolVLM2."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from types import SimpleNamespace
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import UInt8

from interp.core.errors import InterpError
from interp.core.model import ModelInput, Prompt
from interp.models.generative.adapter import Row
from interp.models.generative.video_adapter import SquareFrames
from interp.models.sources.hardware import move_to_model
from interp.models.transformers_types import Arguments, Config, Processor

if TYPE_CHECKING:
    from torch import Tensor
    from transformers import PreTrainedModel


class SmolVLM(SquareFrames):
    """A row's frames are features from `encode`, so that the cache can keep each frame for every prompt."""

    model_types = ("smolvlm",)
    input_version = 1
    is_told_times = True
    caches_frames = True

    def __init__(self, processor: Processor, config: Config, resolution: int | None) -> None:
        side = self.choose_resolution(config, resolution)
        processor = deepcopy(processor)  # It may be the user's own.
        processor.video_processor.max_image_size = {"longest_edge": side}
        processor.image_seq_len = (side // _token_side(config)) ** 2
        super().__init__(processor, config, side)
        self.visual_token_ids = (processor.image_token_id,)

    @classmethod
    def choose_resolution(cls, config: Config, wanted: int | None) -> int:
        """Check the side that frames are resized to. The default is what the model was trained on."""
        native = int(config["vision_config"].get("image_size", 224))
        token_side = _token_side(config)
        if wanted is not None and (wanted % token_side or not 0 < wanted <= native):
            raise InterpError(f"resolution is {wanted}; this model takes a multiple of {token_side} up to {native}")
        return wanted or native

    def resolution_code(self) -> list[str]:
        return [
            f"processor.video_processor.max_image_size = {self.processor.video_processor.max_image_size!r}",
            f"processor.image_seq_len = {self.processor.image_seq_len}",
        ]

    def render(self, prompt: Prompt) -> tuple[str, int]:
        """Render with the video's placeholder expanded, since `row` has no pixels to give the processor."""
        text, start = super().render(prompt)
        before = text[:start]
        if prompt.times:
            # The processor takes the frame count from a shape, and writes it into the text with the times.
            video = {
                "pixel_values": np.empty((1, len(prompt.times))),
                "video_metadata": [SimpleNamespace(fps=1, timestamps=prompt.times, duration=prompt.duration)],
            }
            before = before.replace(self.processor.video_token, self.processor.replace_video_token(video, 0))
        return before + text[start:], len(before)

    def _adds_special_tokens(self, prompt: Prompt, text: str) -> bool:
        return prompt.raw or not self.processor.chat_template

    def row(self, module: "PreTrainedModel", model_input: ModelInput) -> Row:
        import torch

        text = self.render(model_input.prompt)[0]
        adds_special = self._adds_special_tokens(model_input.prompt, text)
        ids = self.tokenizer(text, add_special_tokens=adds_special, return_tensors="pt")["input_ids"][0]
        if model_input.frames is None:
            return Row(ids)
        features = torch.from_numpy(model_input.frames).flatten(0, 1)
        return Row(ids, visual={"pooler_output": features})

    def visual_arguments(self, visuals: Sequence[Arguments]) -> Arguments:
        features = [visual["pooler_output"] for visual in visuals]
        return {"mm_encoder_outputs": {"image": SimpleNamespace(pooler_output=features)}}

    def encode(self, module: "PreTrainedModel", pixels: UInt8[np.ndarray, "frame height width 3"]) -> "Tensor":
        import torch

        options = {
            "do_sample_frames": False,
            "input_data_format": "channels_last",
            "return_tensors": "pt",
            # Left to make this up, the processor takes a frame 1 or 3 pixels high for channels first, and says so.
            "video_metadata": {"total_num_frames": 1},
        }
        # The processor first enlarges a frame to 2048 pixels, which takes much memory and runs on one thread.
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            processed = pool.map(lambda frame: self.processor.video_processor([frame[None]], **options), pixels)
            values = [each.pixel_values for each in processed]
        # The tower's input is a transposed view, a layout that every block would inherit and copy from.
        embeddings = module.base_model.vision_model.embeddings
        with torch.no_grad(), embeddings.register_forward_hook(lambda _, __, output: output.contiguous()):
            features = module.get_image_features(**move_to_model({"pixel_values": torch.cat(values)}, module, True))
        return torch.stack(features.pooler_output)


def _token_side(config: Config) -> int:
    """Give the side, in pixels, of the square that becomes one token. The defaults are transformers' own."""
    return int(config["vision_config"].get("patch_size", 32) * config.get("scale_factor", 2))
