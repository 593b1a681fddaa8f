"""Qwen3-VL."""

from typing import ClassVar

from interp.models.generative.families.qwen import Qwen


class Qwen3VL(Qwen):
    """Its processor writes a time before each pair of frames."""

    model_types: ClassVar[tuple[str, ...]] = ("qwen3_vl",)
    input_version = 2
    is_told_times = True
    fewest_frames = 2
    default_patch_size = 16
