"""Qwen3.5, dense or with experts, and the later releases that keep its architecture."""

from typing import ClassVar

from interp.models.generative.families.qwen3_vl import Qwen3VL


class Qwen35(Qwen3VL):
    """It has Qwen3-VL's inputs. Most of its blocks have linear attention."""

    model_types: ClassVar[tuple[str, ...]] = ("qwen3_5", "qwen3_5_moe")
    input_version = 3
    is_recurrent = True
