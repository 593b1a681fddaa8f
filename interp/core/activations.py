"""Recorded activations, pooled into one vector for each clip and layer."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Shaped

from interp.core import display
from interp.core.clips import ClipSet, first_of_split, joined_scenes
from interp.core.errors import InterpError
from interp.core.identity import ModelIdentity, require_layer
from interp.core.seen import Marks, remembered
from interp.core.sites import Site


@dataclass(frozen=True, eq=False)
class Origin:
    """How recorded activations were made. Activations read from a file have none.

    `keys` names, for each clip, all that the model was given. `marks` are its `scene_marks`, by which a direction or a
    gate recognises the scenes that it was fitted on. `output` reads another array of the same clips, such as their
    logits.
    """

    regime: str
    keys: Shaped[np.ndarray, " clip"]
    marks: Marks
    output: Callable[[str], Float[np.ndarray, "clip _"]]


@dataclass(frozen=True, eq=False)
class Activations:
    """A `[layer, clip, d_model]` array that stays on disk and is read a layer at a time.

    Layer k is the residual stream entering block k; the last layer enters the final norm. `acts[k]` reads one
    layer and `np.asarray(acts)` reads them all. Any other component of layer k is made in block k. The `layers` and
    `d_model` of `model` are those of the site that was read.
    """

    clips: ClipSet
    model: ModelIdentity
    site: Site
    _read: Callable[[int], Float[np.ndarray, "clip d_model"]] = field(repr=False)
    _origin: Origin | None = field(default=None, repr=False)

    @property
    def embedding(self) -> Float[np.ndarray, "clip d"]:
        """A contrastive model's embedding of each clip, or a generative model's last layer at the last token."""
        return self._named("embedding")

    @property
    def logits(self) -> Float[np.ndarray, "clip label"]:
        """Raw logits for the `classes` given to `record`, in their order."""
        return self._named("logits")

    def _named(self, name: str) -> Float[np.ndarray, "clip _"]:
        if self._origin is None:
            raise InterpError(f"activations read from {self.model.name} have no {name}; record them with a model")
        return self._origin.output(name)

    @property
    def _marks(self) -> Marks:
        return self._origin.marks if self._origin else np.empty((len(self.clips), 0), str)

    @property
    def _regime(self) -> str:
        return self._origin.regime if self._origin else ""

    @property
    def _depth(self) -> int:
        return self.model.layers

    @property
    def _scene_digests(self) -> frozenset[str]:
        return remembered(self._marks)

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.model.layers, len(self.clips), self.model.d_model

    def __len__(self) -> int:
        return self.model.layers

    def __getitem__(self, layer: int | np.integer) -> Float[np.ndarray, "clip d_model"]:
        if isinstance(layer, int | np.integer) and -len(self) <= layer < 0:
            layer += len(self)
        require_layer(layer, self.model)
        return self._read(int(layer))

    def __iter__(self) -> Iterator[Float[np.ndarray, "clip d_model"]]:
        return (self[layer] for layer in range(len(self)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Float[np.ndarray, "layer clip d_model"]:
        return np.stack(list(self), dtype=dtype)

    def __repr__(self) -> str:
        return f"Activations({self.model.name}, {self.site}, [layer, clip, d_model] = {list(self.shape)})"

    def _repr_html_(self) -> str:
        about = {"model": self.model.name, "read at": self.site, "[layer, clip, d_model]": list(self.shape)}
        if self._origin:
            about["regime"] = self._origin.regime
        about["datasets"] = ", ".join(self.clips.datasets)
        about["a layer takes"] = f"{4e-6 * np.prod(self.shape[1:]):.3g} MB"
        return display.heading("Activations") + display.facts(about)

    def where(self, **filters: object) -> "Activations":
        """The activations of some of the clips.

        Args:
            **filters: For each column, the value or the values to keep, as in `ClipSet.where`.
        """
        return self._subset(self.clips.mask(**filters))

    def split(self, fraction: float = 0.5, *, seed: int = 0) -> tuple["Activations", "Activations"]:
        """The activations of two sets of clips that share no scene, as in `ClipSet.split`.

        Args:
            fraction: The share of the scenes that go to the first set.
            seed: Fixes which scenes those are.
        """
        first = first_of_split(self.clips, joined_scenes(self.clips, self._marks), fraction, seed)
        return self._subset(first), self._subset(~first)

    def _subset(self, keep: Bool[np.ndarray, " clip"]) -> "Activations":
        origin = self._origin
        if origin is not None:
            origin = Origin(
                regime=origin.regime,
                keys=origin.keys[keep],
                marks=origin.marks[keep],
                output=lambda name: self._named(name)[keep],
            )
        return Activations(self.clips[keep], self.model, self.site, lambda layer: self._read(layer)[keep], origin)
