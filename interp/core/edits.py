"""What is done to a forward pass, and what is kept of it. A run that finds its results cached needs no torch."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from operator import methodcaller
from typing import Any

import numpy as np
from jaxtyping import Float

from interp.core.digests import array_digest
from interp.core.errors import InterpError
from interp.core.sites import ATTENTION_MASK, HookPoint, numbered, token_groups

Vector = Float[np.ndarray, " d_model"]
EARLIER = "earlier"


@dataclass(frozen=True, eq=False)
class Edit:
    """At one hook point, x ← function(x), where x is a float32 `[token, d]` tensor of one prompt's `tokens`.

    The function gets those of the prompt first, and then those of the reply as they come. One that is `tokenwise`
    treats each token alone, and may get the prompt's in several calls. `key` names the function in cache keys.
    """

    point: HookPoint
    function: Callable[[Any], Any]
    tokens: str = "all"
    key: Mapping[str, object] | None = None
    tokenwise: bool = True

    def __post_init__(self) -> None:
        token_groups(self.tokens)

    @property
    def points(self) -> list[HookPoint]:
        return [self.point]

    @property
    def fields(self) -> dict[str, object]:
        """All that names the edit. This is part of the cache format."""
        assert self.key is not None
        return {**self.point.fields, "tokens": self.tokens, **self.key}


@dataclass(frozen=True)
class Knockout:
    """In the blocks from `first` to `last`, `tokens` may not attend to `keys`. A token can still attend to itself.

    The keys may be `EARLIER`: for each frame among the tokens, the frames before it.
    """

    first: int
    last: int
    tokens: str
    keys: str

    def __post_init__(self) -> None:
        groups = token_groups(self.tokens)
        if self.keys != EARLIER:
            token_groups(self.keys)
        elif not all(group == "visual" or numbered("frame", group) for group in groups):
            raise InterpError(
                f"no frames are earlier than {self.tokens!r}; write {EARLIER}>visual or {EARLIER}>frame:1"
            )

    @property
    def points(self) -> list[HookPoint]:
        return [HookPoint(layer, ATTENTION_MASK) for layer in range(self.first, self.last + 1)]


Intervention = tuple[Edit | Knockout, ...]
"""All that is done to one run of a prompt."""


def _beside(x: Any, vector: Vector) -> Any:
    return x.new_tensor(vector).to(x.device)


def add(point: HookPoint, offset: Vector, tokens: str = "all") -> Edit:
    """x ← x + offset."""
    return Edit(point, lambda x: x + _beside(x, offset), tokens, {"add": array_digest(offset)})


def project(point: HookPoint, vector: Vector, share: float = 1.0, level: float = 0.0, tokens: str = "all") -> Edit:
    """x ← x − share · (x·vector − level) · vector. With the whole share, x·vector becomes `level` for a unit vector."""

    def projected(x: Any) -> Any:
        along = _beside(x, vector)
        return x - (x @ along - level)[:, None] * (share * along)

    key = {"project": array_digest(vector), "share": float(share), "level": float(level)}
    return Edit(point, projected, tokens, key)


def erase(
    point: HookPoint, vector: Vector, reader: Vector, mean: Vector, share: float = 1.0, tokens: str = "all"
) -> Edit:
    """x ← x − share · ((x − mean)·reader) · vector: an oblique projection, as LEACE gives for a two-way concept."""

    def erased(x: Any) -> Any:
        return x - ((x - _beside(x, mean)) @ _beside(x, reader))[:, None] * (share * _beside(x, vector))

    key = {"erase": array_digest(vector), "reader": array_digest(reader), "mean": array_digest(mean)}
    return Edit(point, erased, tokens, {**key, "share": float(share)})


@dataclass(eq=False)
class Replay:
    """A function for an `Edit` that hands out the rows of a `[token, d]` tensor in order, and then calls another."""

    values: Any
    afterwards: Callable[[Any], Any] = lambda x: x
    done: int = 0

    def __call__(self, x: Any) -> Any:
        start, self.done = self.done, self.done + len(x)
        return self.values[start : self.done].to(x) if start < len(self.values) else self.afterwards(x)


@dataclass(frozen=True)
class Read:
    """What a pass keeps: the residual stream of the `pooled` layers in each pooling, and `tokens` at `points`.

    Those go through `reduce` as float32 `[token, d]` tensors on the model's device, a part of the prompt at a time.
    """

    pooled: tuple[int, ...] = ()
    points: tuple[HookPoint, ...] = ()
    tokens: str = "all"
    reduce: Callable[[Any], Any] = methodcaller("cpu")
