"""SmolVLM2's inputs."""

from types import SimpleNamespace
from typing import Any

import numpy as np
from jaxtyping import UInt8

from interp.core.errors import InterpError
from interp.core.model import Prompt

_TEXT = "\0"


def _pixels_per_token(config: dict[str, Any]) -> int:
    # A saved configuration leaves out the values that equal transformers' defaults.
    return int(config["vision_config"].get("patch_size", 32) * config.get("scale_factor", 2))


def resolution(config: dict[str, Any], wanted: int | None) -> int:
    """The side, in pixels, that frames are resized to. The default is what the model was trained on."""
    native, step = int(config["vision_config"].get("image_size", 224)), _pixels_per_token(config)
    if wanted is not None and (wanted % step or not 0 < wanted <= native):
        raise InterpError(f"resolution is {wanted}; this model takes a multiple of {step} up to {native}")
    return wanted or native


class SmolVLMInputs:
    reply_prefix = " "

    def __init__(self, processor: Any, config: dict[str, Any], resolution: int) -> None:
        processor.video_processor.max_image_size = {"longest_edge": resolution}
        processor.image_seq_len = (resolution // _pixels_per_token(config)) ** 2
        self.processor = processor
        self.tokenizer = processor.tokenizer
        self.visual_token_id: int = processor.image_token_id

    def render(self, prompt: Prompt) -> tuple[str, int]:
        content = [{"type": "video"}] * bool(prompt.times) + [{"type": "text", "text": _TEXT}]
        template = self.processor.apply_chat_template(
            [{"role": "user", "content": content}], add_generation_prompt=True
        )
        before, after = template.split(_TEXT)
        if prompt.times:
            # The processor takes the frame count from a shape, and writes it into the text with the times.
            video = {
                "pixel_values": np.empty((1, len(prompt.times))),
                "video_metadata": [SimpleNamespace(fps=1, timestamps=prompt.times, duration=prompt.duration)],
            }
            before = before.replace(self.processor.video_token, self.processor.replace_video_token(video, 0))
        return before + prompt.text + after, len(before)

    def encode(self, module: Any, pixels: UInt8[np.ndarray, "frame height width 3"]) -> Any:
        # One frame at a time, because the processor first enlarges every frame to 2048 pixels.
        import torch

        options = {"do_sample_frames": False, "input_data_format": "channels_last", "return_tensors": "pt"}
        values = [self.processor.video_processor([frame[None]], **options).pixel_values for frame in pixels]
        return torch.stack(module.get_image_features(torch.cat(values).to(module.device)).pooler_output)

    def visual_arguments(self, features: list[Any]) -> dict[str, Any]:
        from transformers.modeling_outputs import BaseModelOutputWithPooling

        rows = [frames.flatten(0, 1) for frames in features]
        return {"mm_encoder_outputs": {"image": BaseModelOutputWithPooling(pooler_output=rows)}}
