"""What is changed in a traced run of a prompt, and what is measured of it, as plain data."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from interp.core.edits import Knockout
from interp.core.sites import HookPoint, token_groups


@dataclass(frozen=True)
class Patch:
    """A group of tokens takes the activations that the same group has in a donor's run."""

    point: HookPoint
    tokens: str

    def __post_init__(self) -> None:
        token_groups(self.tokens)


@dataclass(frozen=True)
class Lens:
    """The residual stream of this layer goes straight to the final norm and the unembedding."""

    layer: int


Change = Patch | Knockout | Lens | None


@dataclass(frozen=True)
class PrefixLogProb:
    """The log-probability that the reply starts with one of `texts`, given that it starts with `given`.

    No text may be the start of another, and each starts with `given`. With `as_odds` it is log(p / (1 − p)).
    """

    texts: tuple[str, ...]
    given: str = ""
    as_odds: bool = False


@dataclass(frozen=True, eq=False)
class Readout:
    """The component along `vector` of the residual stream of one layer, at the prompt's last token."""

    layer: int
    vector: Float[np.ndarray, " d_model"]


Measure = PrefixLogProb | Readout


@dataclass(frozen=True)
class Outcome:
    """A run's value of each measure, and its likeliest first token. With no `values`, `problem` says why."""

    values: tuple[float, ...] = ()
    top_token: str = ""
    problem: str = ""
