"""The base of every video-language family's adapter, which builds inputs through the model's own processor."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from inspect import signature
from math import isqrt
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
from jaxtyping import UInt8
from jinja2 import TemplateError

from interp.core.errors import InterpError, InterpWarning
from interp.core.frames import DEFAULT_FRAMES
from interp.core.model import ModelInput, Prompt
from interp.models.generative import layout
from interp.models.generative.adapter import AS_TENSORS, GenerativeAdapter, Row, without_attention_mask
from interp.models.proportions import within_proportions
from interp.models.sources.hardware import move_to_model
from interp.models.transformers_types import Arguments, Config, Processor

if TYPE_CHECKING:
    from torch import Tensor
    from transformers import PreTrainedModel
    from transformers.video_utils import VideoMetadata

_TOKEN_TYPES = ("token_type_ids", "mm_token_type_ids")
_FEATURES = ("pooler_output", "deepstack_features")


class VideoAdapter(GenerativeAdapter):
    """Gives frames to the processor as a video, or as images where it takes no video."""

    auto_class = "AutoModelForImageTextToText"
    auto_processor_class = "AutoProcessor"
    sees_video = True

    processor_classes: ClassVar[tuple[str, ...]] = ()
    """An untested model gets this adapter's inputs if its processor is of one of these classes."""

    def __init__(self, processor: Processor, config: Config, resolution: int | None) -> None:
        super().__init__(processor, config, resolution)
        self._modality = "video" if getattr(processor, "video_processor", None) else "image"
        self._encoded_as = self._modality  # The model may have one way in for both kinds.
        video_processor = getattr(processor, "video_processor", None)
        self.frames_a_step = getattr(video_processor, "temporal_patch_size", None) or 1
        self.crops_centre = bool(getattr(video_processor, "do_center_crop", False))
        self._last_video_digest = ""
        self._last_video_features: Arguments = {}
        # Both kinds, because some processors write a video as image tokens.
        ids = [each for kind in ("video", "image") for each in getattr(processor, f"{kind}_token_ids", None) or ()]
        self.visual_token_ids = tuple(each for each in ids if each is not None)

    @classmethod
    def choose_frames(cls, name: str, wanted: int | None) -> int:
        frames = wanted or DEFAULT_FRAMES
        if frames < cls.fewest_frames:
            raise InterpError(f"frames is {frames}; {name} takes at least {cls.fewest_frames}")
        return frames

    @classmethod
    def choose_resolution(cls, config: Config, wanted: int | None) -> int | None:
        if wanted is not None:
            raise InterpError(f"resolution is {wanted}; this model sets its own, so leave it out")
        return None

    def _chat(self, turns: list[Arguments], options: Arguments) -> str:
        return self.processor.apply_chat_template(turns, **options)

    def _text_content(self, text: str) -> list[Arguments]:
        return [{"type": "text", "text": text}]

    def _system_content(self, text: str) -> object:
        return self._text_content(text) if self._takes_system_parts else text

    @cached_property
    def _takes_system_parts(self) -> bool:
        """Some templates take a system turn only as a string, and fail on a list of parts or print it as it is."""
        text = "two\nlines"  # A printed list would show the line break as an escape.
        turns = [
            {"role": "system", "content": self._text_content(text)},
            {"role": "user", "content": self._text_content("?")},
        ]
        try:
            return text in self._chat(turns, self._template_options)
        except (TemplateError, TypeError):
            return False

    def _apply_template(self, prompt: Prompt, text: str) -> str:
        def with_placeholders(count: int) -> str:
            content = [{"type": self._modality} for _ in range(count)] + self._text_content(text)
            return self._chat(self._turns(prompt, content), self._template_options)

        if not (self.processor.chat_template or self.tokenizer.chat_template):
            message = "this model has no chat template, so its prompts stand as they are, as under the regime raw"
            warnings.warn(message, InterpWarning, stacklevel=1)
            return GenerativeAdapter.render(self, replace(prompt, text=text, raw=True))[0]
        if not prompt.times:
            return with_placeholders(0)
        rendered = with_placeholders(len(prompt.times) if self._modality == "image" else 1)
        if rendered == with_placeholders(0):
            raise InterpError(f"the model's chat template has no place for {self._modality}s; give it one that has")
        return rendered

    def _raw_placeholders(self, frames: int) -> str:
        placeholder = getattr(self.processor, f"{self._modality}_token", None)
        if not placeholder:
            raise InterpError(f"the model's processor names no placeholder for {self._modality}s; use another regime")
        return str(placeholder) * (frames if self._modality == "image" else 1)

    def _adds_special_tokens(self, prompt: Prompt, text: str) -> bool:
        return not (self.tokenizer.bos_token and text.startswith(self.tokenizer.bos_token))

    def process(self, model_input: ModelInput) -> Arguments:
        # Not a subclass's text, in which the placeholders may be expanded: here the processor does that.
        text = GenerativeAdapter.render(self, model_input.prompt)[0]
        options = self._visual_options(model_input)
        options["add_special_tokens"] = self._adds_special_tokens(model_input.prompt, text)
        return without_attention_mask(self.processor(text=text, return_tensors="pt", **options))

    def plain_arguments(self, module: "PreTrainedModel", model_input: ModelInput) -> Arguments:
        processed = self.process(model_input)
        if not hasattr(module.base_model, "get_rope_index"):
            return processed
        return processed | {"position_ids": self.positions(module, processed)[:, None].clone()}

    def documented_inputs(self, module: "PreTrainedModel", model_input: ModelInput) -> Arguments:
        options = self._visual_options(model_input)
        content = [{"type": "video", "video": video} for video in options.pop("videos", ())]
        content += [{"type": "image", "image": image} for images in options.pop("images", ()) for image in images]
        content.append({"type": "text", "text": model_input.prompt.text})
        turns = self._turns(model_input.prompt, content)
        return without_attention_mask(
            self.processor.apply_chat_template(turns, processor_kwargs=options, **self._template_options, **AS_TENSORS)
        )

    def _fit_frames(
        self, pixels: UInt8[np.ndarray, "frame _ _ 3"]
    ) -> tuple[UInt8[np.ndarray, "frame _ _ 3"], Arguments]:
        """Give the frames that the processor gets, and its options for their size."""
        return within_proportions(pixels, getattr(self.processor, f"{self._modality}_processor", None)), {}

    def resolution_code(self) -> list[str]:
        """Lines of Python that give a plain `processor`, or its `frames`, this adapter's resolution."""
        return []

    def _visual_options(self, model_input: ModelInput) -> Arguments:
        """Make the arguments that give the processor the frames, and stop it from sampling them again."""
        if model_input.frames is None:
            return {}
        pixels, options = self._fit_frames(model_input.frames)
        options["input_data_format"] = "channels_last"
        if self._modality == "image":
            return options | {"images": [list(pixels)]}
        if self.crops_centre and pixels.shape[1] != pixels.shape[2]:
            message = "this model sees only the central square of each frame; pad the clips if their edges matter"
            warnings.warn(message, InterpWarning, stacklevel=1)
        metadata = _video_metadata(model_input.prompt, len(pixels))
        return options | {"videos": [pixels], "video_metadata": [metadata], "do_sample_frames": False}

    def positions(self, module: "PreTrainedModel", processed: Arguments) -> "Tensor":
        """Number the tokens by time, height and width, as `[axis, token]`, for a model that takes such positions."""
        import torch

        if not any("pixel_values" in name for name in processed):
            return torch.arange(processed["input_ids"].shape[1]).expand(3, -1)
        return module.base_model.get_rope_index(**processed)[0][:, 0]

    def pixel_row(self, module: "PreTrainedModel", model_input: ModelInput) -> Row:
        processed = self.process(model_input)
        by_token = {}
        if hasattr(module.base_model, "get_rope_index"):
            # Worked out here, because the model would remember them from one prompt to the next.
            by_token["position_ids"] = self.positions(module, processed)
        by_token |= {name: processed.pop(name)[0] for name in _TOKEN_TYPES if name in processed}
        ids = processed.pop("input_ids")[0]
        return Row(ids, by_token, None if model_input.frames is None else processed)

    def row(self, module: "PreTrainedModel", model_input: ModelInput) -> Row:
        row = self.pixel_row(module, model_input)
        if model_input.frames is None or row.visual is None or not self.tested:
            return row
        # Several prompts in a row are often about one video, which then passes through the vision tower once.
        if model_input.frames_digest != self._last_video_digest:
            self._last_video_features = self._video_features(module, row.visual)
            self._last_video_digest = model_input.frames_digest
        return replace(row, visual=self._last_video_features)

    def _video_features(self, module: "PreTrainedModel", processed: Arguments) -> Arguments:
        import torch

        get_features = getattr(module.base_model, f"get_{self._encoded_as}_features")
        taken = {name: value for name, value in processed.items() if name in signature(get_features).parameters}
        with torch.no_grad():
            output = get_features(**move_to_model(taken, module, for_tower=True), return_dict=True)
        return {name: output[name] for name in _FEATURES if name in output}

    def visual_arguments(self, visuals: Sequence[Arguments]) -> Arguments:
        joined = {name: _join_rows([visual[name] for visual in visuals]) for name in visuals[0]}
        if not self.tested:
            return joined
        return {"mm_encoder_outputs": {self._encoded_as: SimpleNamespace(**joined)}}


class SquareFrames(VideoAdapter):
    """A family whose tower takes each frame alone as a square, and whose prompt has a square of tokens for each."""

    def prompt_layout(self, module: "PreTrainedModel", processed: Arguments, frames: int) -> pd.DataFrame:
        self._frame_side(processed, frames)
        side = isqrt(int(self.visual_mask(processed["input_ids"][0]).sum()) // frames)
        return layout.patches(frames, side, side)

    def tower_layout(self, module: "PreTrainedModel", processed: Arguments, frames: int) -> pd.DataFrame:
        config = module.config.vision_config
        side = self._frame_side(processed, frames) // config.patch_size
        return layout.frame_by_frame(frames, side, side, class_token=config.model_type == "clip_vision_model")

    def _frame_side(self, processed: Arguments, frames: int) -> int:
        """Give a frame's side in pixels, once it is clear that the processor made one square of each."""
        pixels = processed["pixel_values_videos" if "pixel_values_videos" in processed else "pixel_values"]
        pictures, _, height, width = pixels.flatten(0, -4).shape
        if pictures != frames or height != width:
            raise InterpError(
                f"the processor made {pictures} pictures of {width}×{height} pixels from {frames} frames, and the "
                "tokens' places are known only for one square a frame; use the model's published processor"
            )
        return width


def _video_metadata(prompt: Prompt, frames: int) -> "VideoMetadata":
    """State the frames' times as the indices of a video with one frame a millisecond."""
    from transformers.video_utils import VideoMetadata

    indices = [round(1000 * time) for time in prompt.times]
    # Some processors take the spacing of the frames from the total, not from the indices.
    are_spaced = indices[-1] and frames > 1
    total = indices[-1] * frames / (frames - 1) if are_spaced else max(1000 * prompt.duration, 1)
    return VideoMetadata(round(total), fps=1000, duration=prompt.duration, frames_indices=indices)


def _join_rows(parts: list[Any]) -> object:
    """Join what each row has under one name.

    A tensor or a tuple has one entry for each video or image. A list holds one of those for each vision layer.
    """
    import torch

    if isinstance(parts[0], list):
        return [_join_rows(list(layer)) for layer in zip(*parts, strict=True)]
    return sum(parts, ()) if isinstance(parts[0], tuple) else torch.cat(parts)
