"""What an adapter is to be taught, and how."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from interp.core.model import GATED_RESPONSE

ABSTENTION = GATED_RESPONSE


class Aim(NamedTuple):
    """What is wanted of one prompt, whose reply from the plain model is `plain`.

    A prompt is taught to `abstain`, or to `hold` to the plain model along that reply. One that we only `watch` has the
    abstention as its target, up to the first token at which that parts from the plain reply, or with
    none up to its second token.
    """

    kind: Literal["abstain", "hold", "watch"]
    plain: str = ""


@dataclass(frozen=True)
class Training:
    """An adapter of this `rank`, on the blocks from `first_block` up. A void's loss counts `void_weight` times."""

    first_block: int
    rank: int
    epochs: int
    learning_rate: float
    void_weight: float
    seed: int
