"""The table of model families: all that differs between architectures."""

import warnings
from dataclasses import dataclass
from typing import Any

from interp.core.errors import InterpError, InterpWarning, listing
from interp.models import smolvlm
from interp.models.inputs import TextInputs
from interp.models.processors import ProcessorInputs


@dataclass(frozen=True)
class GenerativeFamily:
    """`patch` is the default patch size of a family whose frames can have any size; other families fix the size.

    `timed` says that the model is told the frames' times. A family that is `tested` reuses a video's features.
    """

    sees_video: bool = True
    timed: bool = False
    patch: int | None = None
    fewest_frames: int = 1
    caches_frames: bool = False
    tested: bool = True

    @property
    def auto_class(self) -> str:
        return "AutoModelForImageTextToText" if self.sees_video else "AutoModelForCausalLM"

    def resolution(self, config: dict[str, Any], wanted: int | None) -> int | None:
        """None leaves the size to the processor."""
        if self.caches_frames:
            return smolvlm.resolution(config, wanted)
        step = self._step(config)
        if wanted is not None and (step is None or wanted < step or wanted % step):
            takes = f"takes a multiple of {step}" if step else "sets its own, so leave it out"
            raise InterpError(f"resolution is {wanted}; this model {takes}")
        return wanted

    def inputs(self, processor: Any, config: dict[str, Any], resolution: int | None) -> TextInputs:
        if self.caches_frames:
            return smolvlm.SmolVLMInputs(processor, config, resolution or 0)
        if self.sees_video:
            return ProcessorInputs(processor, resolution, self.tested, self._step(config))
        return TextInputs(processor)

    def _step(self, config: dict[str, Any]) -> int | None:
        vision = config.get("vision_config") or {}
        return self.patch and vision.get("patch_size", self.patch) * vision.get("spatial_merge_size", 2)


@dataclass(frozen=True)
class ContrastiveFamily:
    """A `cross_frame` model takes a fixed number of frames together; any other sees each frame alone."""

    poolings: tuple[str, ...]
    cross_frame: bool = False
    fixed_text_length: bool = False


FAMILIES: dict[str, GenerativeFamily | ContrastiveFamily] = {
    "smolvlm": GenerativeFamily(timed=True, caches_frames=True),
    "qwen3_vl": GenerativeFamily(timed=True, patch=16, fewest_frames=2),
    "qwen2_5_vl": GenerativeFamily(timed=True, patch=14),
    "gemma3": GenerativeFamily(),
    "gemma4": GenerativeFamily(timed=True),
    "llava_next_video": GenerativeFamily(),
    "llava_onevision": GenerativeFamily(),
    "xclip": ContrastiveFamily(("class_token", "all_mean"), cross_frame=True),
    "clip": ContrastiveFamily(("class_token", "all_mean")),
    "siglip": ContrastiveFamily(("all_mean",), fixed_text_length=True),
}


def family_of(name: str, config: dict[str, Any]) -> GenerativeFamily | ContrastiveFamily:
    """A row of the table; else a text-only model, or a video-language model that is taken on trust."""
    model_type, classes = config.get("model_type"), config.get("architectures") or []
    if model_type in FAMILIES:
        return FAMILIES[model_type]
    generates = any(each.endswith(("CausalLM", "LMHeadModel", "ConditionalGeneration")) for each in classes)
    if not generates or config.get("is_encoder_decoder"):
        raise InterpError(
            f"{name} is a {model_type!r} model; interp can hook decoder-only language and video-language models, and "
            f"knows {listing(FAMILIES, len(FAMILIES))}"
        )
    if not config.get("vision_config"):
        return GenerativeFamily(sees_video=False)
    message = f"interp has not been tested on {model_type!r} models; check this one with `interp doctor` first"
    warnings.warn(message, InterpWarning, stacklevel=4)
    return GenerativeFamily(tested=False)
