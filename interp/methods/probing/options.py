"""The options of the probe study."""

from dataclasses import dataclass
from typing import Annotated

from interp.core.options import MAX_NEW_TOKENS, Component, Option, Options, Regime, Seed, Tower
from interp.methods.abstention.options import RULES, Judges, OnlyUnsettled


@dataclass(frozen=True, kw_only=True)
class ProbeOptions(Options):
    predict: Annotated[str | None, Option("The column to predict.", by_default="the condition")] = None
    predict_as: Annotated[str | None, Option("classes or number, where that column holds whole numbers.")] = None
    layer: Annotated[
        int | None, Option("Where directions and clips' scores are taken.", by_default="55% of the depth")
    ] = None
    classifier: Annotated[str, Option("logistic, centroid, cosine, or a scikit-learn class's name.")] = "logistic"
    c: Annotated[float, Option("The inverse of the logistic or ridge probe's L2 penalty.")] = 1.0
    folds: Annotated[int, Option("The most folds of a cross-validation by scene.", minimum=2)] = 5
    leave_out: Annotated[str | None, Option("Hold out each value of this column, such as scene_type.")] = None
    draws: Annotated[int, Option("Resamplings for an interval, and shuffles for a p-value.", minimum=0)] = 1000
    confabulated: Annotated[
        bool, Option("Ask about the voids too, and probe those that were answered.", needs_model=True)
    ] = False
    max_new_tokens: Annotated[int, Option("The longest response, for the confabulated voids.", minimum=1)] = (
        MAX_NEW_TOKENS
    )
    judges: Judges = (RULES,)
    only_unsettled: OnlyUnsettled = False
    tokens: Annotated[bool, Option("List the tokens that each direction promotes.", needs_model=True)] = False
    words: Annotated[
        bool, Option("Also probe each token of the question, and show which word tells.", needs_model=True)
    ] = False
    rivals: Annotated[bool, Option("Compare the probe with entropy, asking the model, and other rivals.")] = True
    untrained: Annotated[
        bool, Option("Also probe the same model with freshly initialised weights, as a baseline.", needs_model=True)
    ] = False
    each_frame: Annotated[
        bool, Option("Also probe shuffled frames, and each frame alone, as baselines.", needs_model=True)
    ] = False
    regime: Regime = "standard"
    pooling: Annotated[
        str | None, Option("last, class_token, or a token group's mean, as in frame:0_mean.", needs_model=True)
    ] = None
    component: Component = "residual"
    tower: Tower = None
    seed: Seed = 0
