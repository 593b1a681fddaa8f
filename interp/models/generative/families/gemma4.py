"""Gemma 4."""

from typing import TYPE_CHECKING

import pandas as pd

from interp.models.generative import layout
from interp.models.generative.video_adapter import VideoAdapter
from interp.models.transformers_types import Arguments

if TYPE_CHECKING:
    from transformers import PreTrainedModel


class Gemma4(VideoAdapter):
    """Its processor writes each frame's time before that frame."""

    model_types = ("gemma4",)
    input_version = 1
    is_told_times = True
    attends_ahead = True
    embeds_for_each_block = True
    sums_parts = False  # It adds an input of its own to each block, and scales the sum.

    def prompt_layout(self, module: "PreTrainedModel", processed: Arguments, frames: int) -> pd.DataFrame:
        rows, columns = _grid(processed)
        pooled = module.config.vision_config.pooling_kernel_size
        return layout.patches(frames, rows // pooled, columns // pooled)

    def tower_layout(self, module: "PreTrainedModel", processed: Arguments, frames: int) -> pd.DataFrame:
        rows, columns = _grid(processed)
        padding = processed["video_position_ids"].shape[1] - rows * columns
        return layout.frame_by_frame(frames, rows, columns, padding=padding)


def _grid(processed: Arguments) -> tuple[int, int]:
    """Count a frame's rows and columns of patches."""
    columns, rows = (processed["video_position_ids"][0].amax(0) + 1).tolist()
    return rows, columns
