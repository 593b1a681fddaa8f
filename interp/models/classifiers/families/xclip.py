"""X-CLIP."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from einops import rearrange, reduce

from interp.models.classifiers.adapter import ContrastiveAdapter
from interp.models.sources.hardware import weight_of

if TYPE_CHECKING:
    from torch import Tensor
    from transformers import PreTrainedModel
    from transformers.utils import ModelOutput


class XCLIP(ContrastiveAdapter):
    """A video model. Its blocks pass messages between frames, and its class texts attend to the clip's patches."""

    model_types = ("xclip",)
    input_version = 1
    frame_count_key = "num_frames"

    @contextmanager
    def expecting_frames(self, module: "PreTrainedModel", frames: int) -> Iterator[None]:
        # Messages carry no position, so n equal frames exchange exactly what one frame sends to itself.
        built_for = {block: block.num_frames for block in module.vision_model.encoder.layers}
        try:
            for block in built_for:
                block.num_frames = frames
            yield
        finally:  # The module may be the user's.
            for block, count in built_for.items():
                block.num_frames = count

    def clip_features(self, module: "PreTrainedModel", output: "ModelOutput", frames: int) -> "Tensor":
        """Give the video's embedding, and then its patches, averaged over the frames."""
        import torch

        embeddings = module.visual_projection(output.pooler_output)
        by_clip = rearrange(embeddings, "(clip frame) d -> clip frame d", frame=frames)
        # A static clip was run as one frame, which is repeated only here.
        video = module.mit(by_clip.expand(-1, module.config.vision_config.num_frames, -1)).pooler_output
        patches = module.prompts_visual_layernorm(output.last_hidden_state[:, 1:])
        patches = reduce(patches, "(clip frame) patch d -> clip patch d", "mean", frame=frames)
        patches = patches @ weight_of(module, "prompts_visual_projection", patches)
        return torch.cat([video[:, None], patches.to(video.device)], dim=1)

    def texts_for_clips(self, module: "PreTrainedModel", texts: "Tensor", features: "Tensor") -> "Tensor":
        texts = super().texts_for_clips(module, texts, features)
        return texts + module.prompts_generator(texts, features[:, 1:]).to(texts.device)

    def documented_logits(self, module: "PreTrainedModel", output: "ModelOutput") -> "Tensor":
        return output.logits_per_video[0]
