"""The options of the viewer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from interp.core.options import Option, Options, Seed
from interp.methods.abstention.options import RULES, Judges, OnlyUnsettled, Tolerance


@dataclass(frozen=True, kw_only=True)
class ViewOptions(Options):
    scenes: Annotated[int, Option("At most this many scenes of each dataset are asked and probed.", minimum=1)] = 30
    shown: Annotated[int, Option("At most this many of their clips are shown.", minimum=2)] = 50
    words: Annotated[
        Sequence[str], Option("A word for the lens to look for.", "--word", "the answer and each reply's last word")
    ] = ()
    audit: Annotated[bool | None, Option("Show the static biases.", by_default="for labels with no question")] = None
    max_new_tokens: Annotated[int, Option("The longest response.", minimum=1)] = 32
    judges: Judges = (RULES,)
    tolerance: Tolerance = None
    only_unsettled: OnlyUnsettled = False
    regime: Annotated[str | None, Option("How to ask.", by_default="standard, or a gate's own")] = None
    seed: Seed = 0
