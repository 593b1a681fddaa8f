"""The base of every contrastive family's adapter. As it stands, it serves an image and text model."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from einops import reduce
from jaxtyping import UInt8

from interp.core.errors import InterpError
from interp.models.adapter import FamilyAdapter
from interp.models.hooks.blocks import BlockPaths
from interp.models.proportions import within_proportions
from interp.models.transformers_types import Arguments, Processor

if TYPE_CHECKING:
    from torch import Tensor
    from transformers import PreTrainedModel
    from transformers.utils import ModelOutput


class ContrastiveAdapter(FamilyAdapter):
    """The class states the facts of a family. An instance holds one model's processor, and builds its inputs.

    Each frame is seen alone, and a clip's embedding is the mean of its frames' unit embeddings.
    """

    poolings: ClassVar[tuple[str, ...]] = ("class_token", "all_mean")
    """How the vision tower's tokens can be pooled. The first is the default."""

    frame_count_key: ClassVar[str | None] = None
    """For a family that is built for one number of frames, the key of `vision_config` that states it."""

    fixed_text_length: ClassVar[bool] = False
    """Whether the text tower was trained on texts that were all padded to its full length."""

    vision_defaults: ClassVar[dict[str, int]] = {}
    """Sizes that the family's configurations leave out. Asking transformers for them would import torch."""

    def __init__(self, processor: Processor) -> None:
        self.processor = processor

    @classmethod
    def choose_resolution(cls, name: str, native: int, wanted: int | None) -> int:
        """Check the resolution that is asked for against the one that the model was trained on."""
        if wanted not in (None, native):
            raise InterpError(f"resolution is {wanted}; {name} takes only {native}")
        return native

    @classmethod
    def find_blocks(cls, module: "PreTrainedModel") -> "tuple[PreTrainedModel, BlockPaths]":
        """Give the vision tower, and the path of the blocks within it."""
        return module.vision_model, BlockPaths("encoder.layers")

    def fit_frames(self, pixels: UInt8[np.ndarray, "frame _ _ 3"]) -> UInt8[np.ndarray, "frame _ _ 3"]:
        """Give the frames that the processor gets."""
        return within_proportions(pixels, self.processor.image_processor)

    def process_frames(self, frames: Sequence[UInt8[np.ndarray, "_ _ 3"]]) -> Arguments:
        """Make the `pixel_values` of fitted frames, which may be of several clips and sizes."""
        image_processor = self.processor.image_processor
        return dict(image_processor(list(frames), input_data_format="channels_last", return_tensors="pt"))

    def text_padding(self, limit: int) -> Arguments:
        """Give the tokenizer's options for padding, for a text tower that takes `limit` tokens."""
        return {"padding": "max_length", "max_length": limit} if self.fixed_text_length else {"padding": True}

    @contextmanager
    def expecting_frames(self, module: "PreTrainedModel", frames: int) -> Iterator[None]:
        """Set the vision tower up for a pass over clips of this many frames."""
        yield

    def clip_features(self, module: "PreTrainedModel", output: "ModelOutput", frames: int) -> "Tensor":
        """Make `[clip, token, d]` from the vision tower's output: all that logits depend on, the embedding first."""
        from torch.nn.functional import normalize

        embeddings = output.pooler_output
        if hasattr(module, "visual_projection"):
            embeddings = module.visual_projection(embeddings)
        return reduce(normalize(embeddings), "(clip frame) d -> clip 1 d", "mean", frame=frames)

    def texts_for_clips(self, module: "PreTrainedModel", texts: "Tensor", features: "Tensor") -> "Tensor":
        """Make the `[clip, label, d]` embeddings that each clip is compared with, from `[label, d]`."""
        return texts.expand(len(features), -1, -1)

    def documented_logits(self, module: "PreTrainedModel", output: "ModelOutput") -> "Tensor":
        """Make the `[label]` logits that `doctor` expects, from the whole model's own output for one clip."""
        import torch

        cosines = torch.cosine_similarity(output.image_embeds.mean(0), output.text_embeds)
        return module.logit_scale.exp() * cosines + getattr(module, "logit_bias", 0)
