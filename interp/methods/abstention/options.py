"""The options of the abstention benchmark."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from interp.core.errors import InterpError
from interp.core.options import MAX_NEW_TOKENS, Option, Options, Seed

RULES = "rules"
"""The name of the rule judge."""

Judges = Annotated[
    Sequence[str], Option("rules, or a model. Several vote by majority.", "--judge", RULES, needs_model=True)
]
Tolerance = Annotated[
    float | None, Option("How far a number may be from the true answer.", by_default="half a unit of its last digit")
]
OnlyUnsettled = Annotated[
    bool, Option("Let the rules go first, and give the judges just what they cannot settle.", "--only-unsettled")
]


@dataclass(frozen=True, kw_only=True)
class JudgingOptions(Options):
    """The options for judging and scoring responses, which are all that `interp score` takes."""

    judges: Judges = (RULES,)
    sort_with: Annotated[str | None, Option("A model that sorts the answered voids into kinds.")] = None
    kind_flags: Annotated[
        bool, Option("Have that model say yes or no to each kind, where it would pick one.", "--kind-flags")
    ] = False
    by: Annotated[Sequence[str], Option("Also score each value of this column, such as scene_type.")] = ()
    seed: Seed = 0
    tolerance: Tolerance = None
    only_unsettled: OnlyUnsettled = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.kind_flags and not self.sort_with:
            raise InterpError("kind_flags needs a model to give the flags; name one with sort_with (--sort-with)")


@dataclass(frozen=True, kw_only=True)
class EvaluationOptions(JudgingOptions):
    """The options for asking a model, as well as for judging its responses."""

    regimes: Annotated[
        Sequence[str] | None,
        Option("A regime, or a prompt with {question}.", "--regime", "standard, guided and json; or a gate's own"),
    ] = None
    temperature: Annotated[float, Option("0 decodes greedily.")] = 0.0
    top_p: Annotated[float, Option("Sample from the likeliest tokens that together have this probability.")] = 1.0
    strict_json: Annotated[bool, Option("Hold the responses of the regime json to its schema.", "--strict-json")] = (
        False
    )
    repeats: Annotated[int, Option("Samples of each response, at a temperature above 0.", minimum=1)] = 1
    max_new_tokens: Annotated[int, Option("The longest response, reasoning included.", minimum=1)] = MAX_NEW_TOKENS
