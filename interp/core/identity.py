"""Which model a result came from, and which layers it has."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from interp.core.errors import InterpError

UNNAMED = "unnamed"
"""Starts the `edits` or the `state` of a model that runs code for which the cache has no key."""


@dataclass(frozen=True)
class ModelIdentity:
    """What is known of a model without loading its weights.

    `name` is for people; `weights` is a commit or a hash of the files.
    `layers` counts residual layers, which is one more than the number of blocks. A text-only model has 0 `frames`.
    `input_version` rises when interp gives this kind of model other inputs for the same clip.
    `fps`, `system_prompt` and `reasoning` are as `interp.load` was given them. With `fps`, `frames` is a limit.
    `edits` names those of `interp.edited`, and `state` all but the weights that a model in memory depends on.
    """

    name: str
    weights: str
    layers: int
    d_model: int
    dtype: str = "float32"
    frames: int | None = None
    resolution: int | None = None
    input_version: int = 1
    fps: float | None = None
    system_prompt: bool = False
    reasoning: str | None = None
    edits: str = ""
    state: str = ""

    @property
    def label(self) -> str:
        """The name, with the settings that make one model several in a table of results."""
        settings = (
            f"{self.fps:g} fps" if self.fps else "",
            "system prompt" if self.system_prompt else "",
            f"reasoning {self.reasoning}" if self.reasoning else "",
            f"edited {self.edits[-6:]}" if self.edits else "",
        )
        return ", ".join([self.name, *filter(None, settings)])

    def as_json(self) -> dict[str, Any]:
        """As saved directions, gates and run.json hold it. A new field needs a new version of those formats."""
        optional = {name: getattr(self, name) for name in ("fps", "system_prompt", "reasoning", "edits")}
        return {
            "name": self.name,
            "weights": self.weights,
            "layers": self.layers,
            "d_model": self.d_model,
            "dtype": self.dtype,
            "frames": self.frames,
            "resolution": self.resolution,
            "input_version": self.input_version,
        } | {name: value for name, value in optional.items() if value}


def require_layer(layer: int | np.integer, model: ModelIdentity) -> None:
    if not isinstance(layer, int | np.integer) or not 0 <= layer < model.layers:
        raise InterpError(f"layer {layer} is out of range; {model.name} has layers 0 to {model.layers - 1}")


def require_same_inputs(what: str, fitted_on: ModelIdentity, model: ModelIdentity, *also: str) -> None:
    """Raise unless the model is given a clip just as the one was that `what` was fitted on, and has the same `also`."""
    for name in (*also, "fps", "frames", "resolution", "system_prompt", "reasoning"):
        then, now = getattr(fitted_on, name), getattr(model, name)
        if then != now:
            raise InterpError(
                f"{what} was fitted on {fitted_on.name} with {name} {then}, and {model.name} has {now}; load the model "
                "as it was then, or fit it again"
            )
    if fitted_on.input_version != model.input_version:
        raise InterpError(
            f"{what} comes from version {fitted_on.input_version} of {model.name}'s inputs, and this is version "
            f"{model.input_version}, whose activations differ; record the clips and fit it again"
        )


def choose_layer(model: ModelIdentity, layer: int | None) -> int:
    """The layer asked for, checked; else one fixed in advance at 55% of the depth, so that no result picks it."""
    if layer is None:
        return round(0.55 * (model.layers - 1))
    require_layer(layer, model)
    return layer


def short_name(name: str) -> str:
    """A model's name without its owner, folder or address."""
    return name.split("@")[0].rstrip("/").split("/")[-1]
