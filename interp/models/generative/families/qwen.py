"""What the Qwen video families share: inputs as their authors' code makes them.

transformers 5 departs from that code in three ways, and each is put right here: the marks around a video, the most
tokens that a frame may have, and the positions of the text after a video.
"""

import warnings
from itertools import groupby
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pandas as pd
from jaxtyping import UInt8
from PIL import Image

from interp.core.errors import InterpError, InterpWarning
from interp.core.model import ModelInput, Prompt
from interp.models.generative import layout
from interp.models.generative.video_adapter import VideoAdapter
from interp.models.transformers_types import Arguments, Config

if TYPE_CHECKING:
    from torch import Tensor
    from transformers import PreTrainedConfig, PreTrainedModel

_MOST_TOKENS_A_FRAME = 768


class Qwen(VideoAdapter):
    """Frames can have any size in whole tokens. A resolution is the length of their longer side."""

    default_patch_size: ClassVar[int] = 14
    """The patch size of a configuration that leaves it out."""

    @classmethod
    def choose_resolution(cls, config: Config, wanted: int | None) -> int | None:
        vision = config.get("vision_config") or {}
        token_side = vision.get("patch_size", cls.default_patch_size) * vision.get("spatial_merge_size", 2)
        if wanted is not None and (wanted < token_side or wanted % token_side):
            raise InterpError(f"resolution is {wanted}; this model takes a multiple of {token_side}")
        return wanted

    @property
    def _token_side(self) -> int:
        """The side, in pixels, of the square that becomes one token."""
        return self.processor.video_processor.patch_size * self.processor.video_processor.merge_size

    @property
    def _processor_marks_frames(self) -> bool:
        """Whether the processor puts a start and an end mark around each frame, as it does from Qwen3-VL on."""
        return hasattr(self.processor, "vision_start_token")

    def _apply_template(self, prompt: Prompt, text: str) -> str:
        rendered = super()._apply_template(prompt, text)
        if not self._processor_marks_frames:
            return rendered
        # The template's own pair of marks, around the whole video, must go.
        video = self.processor.video_token
        return rendered.replace(self.processor.vision_start_token + video + self.processor.vision_end_token, video)

    def _raw_placeholders(self, frames: int) -> str:
        if self._processor_marks_frames:
            return self.processor.video_token
        return f"<|vision_start|>{self.processor.video_token}<|vision_end|>"

    def _fit_frames(
        self, pixels: UInt8[np.ndarray, "frame _ _ 3"]
    ) -> tuple[UInt8[np.ndarray, "frame _ _ 3"], Arguments]:
        if self.resolution is None:
            return super()._fit_frames(pixels)[0], self._token_limit_options()
        scale = self.resolution / max(pixels.shape[1:3])
        rows, columns = (max(round(side * scale / self._token_side), 1) for side in pixels.shape[1:3])
        if rows * columns > _MOST_TOKENS_A_FRAME:
            message = (
                f"resolution {self.resolution} gives {rows * columns} tokens a frame, and Qwen's own code allows "
                f"{_MOST_TOKENS_A_FRAME}; lower it, or leave it out"
            )
            warnings.warn(message, InterpWarning, stacklevel=1)
        size = columns * self._token_side, rows * self._token_side
        return np.array([Image.fromarray(frame).resize(size) for frame in pixels]), {"do_resize": False}

    def resolution_code(self) -> list[str]:
        if self.resolution is None:
            return []
        return [
            f"scale, token = {self.resolution} / max(frames.shape[1:3]), {self._token_side}",
            "size = [max(round(side * scale / token), 1) * token for side in (frames.shape[2], frames.shape[1])]",
            "frames = np.array([Image.fromarray(frame).resize(size) for frame in frames])",
        ]

    def _token_limit_options(self) -> Arguments:
        """Make the options that hold a frame to its share of tokens, unless the processor is set to do without."""
        video_processor = self.processor.video_processor
        if video_processor.cap_pixels_per_frame is False:
            return {}
        if self._processor_marks_frames:
            return {"cap_pixels_per_frame": True}
        # Before Qwen3-VL that option bounds only the whole video, and a checkpoint's size is meant for still images.
        most_pixels = min(video_processor.size["longest_edge"], _MOST_TOKENS_A_FRAME * self._token_side**2)
        size = {"shortest_edge": video_processor.size["shortest_edge"], "longest_edge": most_pixels}
        return {"cap_pixels_per_frame": True, "size": size}

    def positions(self, module: "PreTrainedModel", processed: Arguments) -> "Tensor":
        """Number text on from the video's largest position. transformers leaves the time axis out of that."""
        positions = super().positions(module, processed)
        visual = processed["input_ids"][0] == self.processor.video_token_id
        if visual.any():
            end = int(visual.nonzero().max()) + 1
            positions[:, end:] += positions[:, :end].max() + 1 - positions[:, end : end + 1]
        return positions

    def prompt_layout(self, module: "PreTrainedModel", processed: Arguments, frames: int) -> pd.DataFrame:
        _, rows, columns = processed["video_grid_thw"][0].tolist()
        processor = self.processor.video_processor
        merge = processor.merge_size
        return layout.patches(frames, rows // merge, columns // merge, processor.temporal_patch_size)

    def tower_layout(self, module: "PreTrainedModel", processed: Arguments, frames: int) -> pd.DataFrame:
        if not self.tested:  # Some relatives put their patches in another order.
            return super().tower_layout(module, processed, frames)
        _, rows, columns = processed["video_grid_thw"][0].tolist()
        processor = self.processor.video_processor
        patches = layout.patches(frames, rows, columns, processor.temporal_patch_size)
        return layout.in_squares(patches, processor.merge_size)

    def documented_inputs(self, module: "PreTrainedModel", model_input: ModelInput) -> Arguments:
        """Make the inputs of the documented call, less its stray marks and its wrong positions.

        Both faults are found from the tokens alone, so that `doctor` does not rest on the code that it checks.
        """
        inputs = super().documented_inputs(module, model_input)
        if not module.config.model_type.startswith("qwen") or "video_grid_thw" not in inputs:
            return inputs
        kept = ~_stray_marks(inputs["input_ids"][0], module.config)
        inputs |= {name: inputs[name][:, kept] for name in ("input_ids", "mm_token_type_ids")}
        positions = module.base_model.get_rope_index(**inputs)[0]
        return inputs | {"position_ids": _numbered_in_order(positions, inputs["mm_token_type_ids"][0].tolist())}


class UntestedQwenRelative(Qwen):
    """A model of any type that has one of Qwen's processors, and no adapter of its own."""

    processor_classes = ("Qwen2VLProcessor", "Qwen2_5_VLProcessor", "Qwen3VLProcessor")
    tested = False


def _stray_marks(ids: "Tensor", config: "PreTrainedConfig") -> "Tensor":
    """Find the marks that Qwen was not trained with: all but a start before visual tokens and an end after them."""
    visual = ids == config.video_token_id
    stray_starts = (ids == config.vision_start_token_id) & ~visual.roll(-1)
    stray_ends = (ids == config.vision_end_token_id) & ~visual.roll(1)
    return stray_starts | stray_ends


def _numbered_in_order(positions: "Tensor", token_types: list[int]) -> "Tensor":
    """Number each run of text or video from one past the largest position before it, as Qwen was trained."""
    import torch

    run_lengths = [len(list(run)) for _, run in groupby(token_types)]
    runs = []
    start = 0
    for run in positions.split(run_lengths, dim=-1):
        runs.append(run - run.min() + start)
        start = int(runs[-1].max()) + 1
    return torch.cat(runs, dim=-1)
