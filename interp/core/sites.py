"""Where in a model the residual stream is read."""

from dataclasses import dataclass

from interp.core.errors import require_choice

TOWERS = ("language", "vision")
LANGUAGE_POOLINGS = ("last", "visual_mean", "question_mean", "all_mean")
POOLINGS = (*LANGUAGE_POOLINGS, "class_token")


@dataclass(frozen=True)
class Site:
    """A tower, and how its tokens are pooled into one vector for each clip and layer.

    `last` is the last prompt token. The means run over the tokens that stand for frames, the tokens of the
    question, and all tokens. A vision tower's `class_token` and `all_mean` are also averaged over the frames.
    """

    tower: str = "language"
    pooling: str = "last"

    def __post_init__(self) -> None:
        require_choice("tower", self.tower, TOWERS)
        require_choice("pooling", self.pooling, POOLINGS)

    def __str__(self) -> str:
        return f"{self.tower}.{self.pooling}"
