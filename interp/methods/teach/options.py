"""The options of the teaching study."""

from dataclasses import dataclass
from typing import Annotated

from interp.core.options import Option, Options, Regime, Seed
from interp.methods.abstention.options import RULES, Judges, OnlyUnsettled, Tolerance


@dataclass(frozen=True, kw_only=True)
class TeachOptions(Options):
    false_abstention: Annotated[float, Option("The share of controls on which the model may abstain.")] = 0.05
    merge: Annotated[bool, Option("Also write a plain checkpoint with the adapter merged in.")] = False
    first_block: Annotated[int | None, Option("The lowest block that is trained.", by_default="by the probes")] = None
    rank: Annotated[int, Option("The rank that is trained. Calibration adds one.", minimum=1)] = 8
    epochs: Annotated[int | None, Option("Passes over the clips.", by_default="2, or more for few clips")] = None
    learning_rate: Annotated[float, Option("The peak learning rate.")] = 1.5e-3
    training_scenes: Annotated[int | None, Option("Train on at most this many scenes.", by_default="all")] = None
    scenes: Annotated[int, Option("At most this many scenes are tested.", minimum=2)] = 50
    rivals: Annotated[bool, Option("Also test the guided prompt, and a gate.")] = True
    explain: Annotated[bool, Option("Compare the layers before and after, and erase the probe's direction.")] = True
    max_new_tokens: Annotated[int, Option("The longest response.", minimum=1)] = 32
    judges: Judges = (RULES,)
    tolerance: Tolerance = None
    only_unsettled: OnlyUnsettled = False
    regime: Regime = "standard"
    seed: Seed = 0

    @property
    def needs_probes(self) -> bool:
        return self.explain or self.first_block is None
