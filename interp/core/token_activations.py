"""Recorded activations of single tokens."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from interp.core import display
from interp.core.clips import ClipSet
from interp.core.errors import InterpError, listing
from interp.core.identity import ModelIdentity
from interp.core.seen import Marks
from interp.core.sites import Site

TokenPieces = tuple[pd.DataFrame, list[tuple[str, list[Float[np.ndarray, "_ _"]]]]]
"""A table of one input's tokens, and for each part of its prompt a name and a `[token, d]` array of each hook point.

Parts with the same name are the same in every prompt. One with no name is the input's own.
"""


def word_at(texts: Sequence[str], place: int) -> str:
    """The whole word that one of a text's tokens is part of."""
    before, after = "".join(texts[:place]), "".join(texts[place:])
    start = len(before) + len(after) - len(after.lstrip())
    words = (word for word in re.finditer(r"\w+|\S", before + after) if word.end() > start)
    return next((word[0] for word in words), "")


def widened(values: Float[np.ndarray, "..."], width: int, heads: int) -> Float[np.ndarray, "..."]:
    """Fill up with zeros the heads, which lie side by side on the last axis, of a layer that has narrower ones."""
    if values.shape[-1] == width:
        return values
    split = values.reshape(-1, heads, values.shape[-1] // heads)
    return np.pad(split, ((0, 0), (0, 0), (0, width // heads - split.shape[2]))).reshape(*values.shape[:-1], width)


@dataclass(frozen=True, eq=False)
class TokenActivations:
    """A `[layer, token, d]` array that stays on disk, and holds one clip's tokens after another's.

    `table` has a row for each token. `acts[k]` reads layer k, which must be one of the `layers` that were recorded.
    """

    clips: ClipSet
    table: pd.DataFrame
    model: ModelIdentity
    site: Site
    layers: tuple[int, ...]
    _depth: int = field(repr=False)
    _width: int = field(repr=False)
    _read: Callable[[str, int], Float[np.ndarray, "_ _"]] = field(repr=False)
    _regime: str = field(repr=False)
    _marks: Marks = field(repr=False)

    @property
    def tower(self) -> str:
        return self.site.tower

    @property
    def component(self) -> str:
        return self.site.component

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.layers), len(self.table), self._width

    def __getitem__(self, layer: int | np.integer) -> Float[np.ndarray, "token d"]:
        number = int(layer + self._depth if layer < 0 else layer)
        if number not in self.layers:
            raise InterpError(f"layer {layer} was not recorded; choose from {listing(self.layers)}")
        return np.concatenate([self._read(clip.id, number) for clip in self.clips])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Float[np.ndarray, "layer token d"]:
        return np.stack(list(self), dtype=dtype)

    def __iter__(self) -> Iterator[Float[np.ndarray, "token d"]]:
        return (self[layer] for layer in self.layers)

    def where(self, **filters: object) -> "TokenActivations":
        """The tokens of some of the clips. Only those are read from the disk.

        Args:
            **filters: For each column, the value or the values to keep, as in `ClipSet.where`.
        """
        return self._subset(self.clips.mask(**filters))

    def _subset(self, keep: Bool[np.ndarray, " clip"]) -> "TokenActivations":
        clips = self.clips[keep]
        table = self.table[self.table["id"].isin(clips.column("id"))].reset_index(drop=True)
        return replace(self, clips=clips, table=table, _marks=self._marks[keep])

    def __repr__(self) -> str:
        sizes = f"[layer, token, d] = {list(self.shape)}"
        return f"TokenActivations({self.model.name}, {self.tower}.{self.component}, {sizes})"

    def _repr_html_(self) -> str:
        about = {
            "model": self.model.name,
            "read at": f"{self.tower}.{self.component}",
            "[layer, token, d]": list(self.shape),
            "clips": len(self.clips),
        }
        return display.heading("Activations of tokens") + display.facts(about)
