"""What an adapter is to be taught, and how."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from jaxtyping import Float

from interp.core.model import GATED_RESPONSE


class Aim(NamedTuple):
    """What is wanted of one prompt: to `abstain`, to `answer` with the `text`, or to `hold` to the plain model.

    The text of one that holds is the plain model's own reply. Only experiments teach answers.
    """

    kind: Literal["abstain", "answer", "hold"]
    text: str = ""

    @property
    def reply(self) -> str:
        return GATED_RESPONSE if self.kind == "abstain" else self.text


@dataclass(frozen=True)
class Training:
    """An adapter of this `rank`, on the blocks from `first_block` up. A void's loss counts `void_weight` times."""

    first_block: int
    rank: int
    epochs: int
    learning_rate: float
    void_weight: float
    seed: int


class Readout(NamedTuple):
    """One more rank in the last layer that is trained, which adds (x · reads) × writes to its output."""

    reads: Float[np.ndarray, " inner"]
    writes: Float[np.ndarray, " d"]


class FirstTokens(NamedTuple):
    """How some prompts' replies would start. A `margin` is the abstention's first logit, less the best other one.

    `slopes` are the margins' gradients by the last trained layer's output. That layer's input is `first` where a
    reply starts, and `later` at its next tokens.
    """

    margins: Float[np.ndarray, " prompt"]
    slopes: Float[np.ndarray, "prompt d"]
    first: Float[np.ndarray, "prompt inner"]
    later: Float[np.ndarray, "place inner"]
