"""The options of the time tests."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from interp.core.options import MAX_NEW_TOKENS, Option, Options, Regime, Seed
from interp.methods.abstention.options import RULES, Judges, OnlyUnsettled, Tolerance


@dataclass(frozen=True, kw_only=True)
class TimeOptions(Options):
    classes: Annotated[
        Sequence[str] | None, Option("The classes to choose from.", by_default="the labels", form="file")
    ] = None
    templates: Annotated[
        Sequence[str] | None, Option("A contrastive model's text for a class, with {}.", "--template", "the model's")
    ] = None
    each_frame: Annotated[bool, Option("Also show each frame alone, and report the best.")] = False
    scenes: Annotated[
        int | None, Option("Test at most this many scenes of each dataset.", by_default="all", minimum=1)
    ] = None
    max_new_tokens: Annotated[int, Option("The longest response.", minimum=1)] = MAX_NEW_TOKENS
    judges: Judges = (RULES,)
    tolerance: Tolerance = None
    only_unsettled: OnlyUnsettled = False
    regime: Regime = "standard"
    seed: Seed = 0
