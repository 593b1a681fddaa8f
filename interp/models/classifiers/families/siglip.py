"""SigLIP."""

from typing import ClassVar

from interp.models.classifiers.adapter import ContrastiveAdapter


class SigLIP(ContrastiveAdapter):
    """An image model with no class token."""

    model_types = ("siglip",)
    input_version = 1
    poolings = ("all_mean",)
    fixed_text_length = True
    vision_defaults: ClassVar[dict[str, int]] = {"num_hidden_layers": 12, "hidden_size": 768, "image_size": 224}
