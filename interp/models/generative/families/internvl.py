"""InternVL, in transformers' own format."""

from copy import deepcopy
from typing import TYPE_CHECKING

import pandas as pd

from interp.models.generative import layout
from interp.models.generative.video_adapter import SquareFrames
from interp.models.transformers_types import Arguments, Config, Processor

if TYPE_CHECKING:
    from transformers import PreTrainedModel


class InternVL(SquareFrames):
    """Its processor numbers the frames, and writes each as an image of one tile."""

    model_types = ("internvl",)
    input_version = 3

    def __init__(self, processor: Processor, config: Config, resolution: int | None) -> None:
        processor = deepcopy(processor)  # It may be the user's own.
        # One tower sees images and frames, but InternVL3.5's video settings have another size and other statistics.
        for setting in ("size", "image_mean", "image_std"):
            setattr(processor.video_processor, setting, getattr(processor.image_processor, setting))
        super().__init__(processor, config, resolution)
        # The processor also counts the marks around a frame as image tokens.
        self.visual_token_ids = (processor.image_token_id,)
        self._encoded_as = "image"

    def tower_layout(self, module: "PreTrainedModel", processed: Arguments, frames: int) -> pd.DataFrame:
        side = self._frame_side(processed, frames)
        height, width = module.config.vision_config.patch_size
        return layout.frame_by_frame(frames, side // height, side // width, class_token=True)
