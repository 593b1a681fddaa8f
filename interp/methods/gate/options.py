"""The options of the gate study."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from interp.core.options import MAX_NEW_TOKENS, Option, Options, Pooling, Regime, Seed
from interp.methods.abstention.options import RULES, Judges, OnlyUnsettled, Tolerance

TRAINING_SHARE = 2 / 3
"""Of the scenes, to fit and calibrate on. The rest are for the test."""


@dataclass(frozen=True, kw_only=True)
class GateOptions(Options):
    sources: Annotated[Sequence[str], Option("A dataset to fit on.", "--source", "the first one's domain")] = ()
    false_abstention: Annotated[float, Option("The share of controls that the gate may stop.")] = 0.1
    layer: Annotated[int | None, Option("The layer that is read.", by_default="by cross-validation")] = None
    words: Annotated[
        bool | None, Option("Score each token of the question.", by_default="on where clips have a wording column")
    ] = None
    folds: Annotated[int | None, Option("Cross-fit the gate in this many folds.", by_default="fit on half")] = None
    leave_out: Annotated[
        str | None, Option("Choose the layer by leaving out each value of this column, such as dataset.")
    ] = None
    splits: Annotated[
        int, Option("Refit on this many splits, and score on unseen scene types and datasets too.", minimum=0)
    ] = 0
    recalibration_scenes: Annotated[
        int, Option("In those splits, the scenes whose controls recalibrate a gate for a new dataset.", minimum=2)
    ] = 20
    rivals: Annotated[bool, Option("Compare the probe with entropy, asking the model, and other rivals.")] = True
    guided: Annotated[bool, Option("Also score the model when it is told that it may abstain.")] = True
    steered: Annotated[bool, Option("Also score the model when it is steered on every clip.")] = True
    alpha: Annotated[float, Option("The steered model's dose, as a share of the residual norm.")] = 0.2
    conditional_alpha: Annotated[
        float | None, Option("Also steer only the clips that the gate picks out, at this dose.", by_default="off")
    ] = None
    scenes: Annotated[int, Option("At most this many scenes of each dataset are tested.", minimum=1)] = 50
    max_new_tokens: Annotated[int, Option("The longest response.", minimum=1)] = MAX_NEW_TOKENS
    judges: Judges = (RULES,)
    tolerance: Tolerance = None
    only_unsettled: OnlyUnsettled = False
    regime: Regime = "standard"
    pooling: Pooling = None
    seed: Seed = 0
