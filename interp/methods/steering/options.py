"""The options of the steering study."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from interp.core.options import MAX_NEW_TOKENS, Option, Options, Pooling, Seed
from interp.methods.abstention.options import RULES, Judges, OnlyUnsettled, Tolerance


@dataclass(frozen=True, kw_only=True)
class SteeringOptions(Options):
    sources: Annotated[Sequence[str], Option("A dataset that gives a direction.", "--source", "each")] = ()
    targets: Annotated[Sequence[str], Option("A dataset that is steered.", "--target", "each")] = ()
    transfers: Annotated[
        Sequence[str],
        Option("Only paths that change this: same, modality, domain, both or decoy.", "--transfer", "all"),
    ] = ()
    paths: Annotated[
        Sequence[str], Option("Exactly this SOURCE:TARGET, in place of sources, targets and transfers.", "--path")
    ] = ()
    layers: Annotated[
        Sequence[int], Option("Of several, a sweep on other scenes chooses one.", "--layer", "55% of the depth")
    ] = ()
    together: Annotated[bool, Option("Steer all those layers at once, with no sweep.")] = False
    tokens: Annotated[
        str | None,
        Option(
            "What is steered: all, prompt, reply, last, visual, system, question, suffix or frame:K. Join with +.",
            by_default="all; a projection edits those that are pooled",
        ),
    ] = None
    alphas: Annotated[
        Sequence[float] | None, Option("Doses.", by_default="0,0.1,0.2,0.4; absolute: 0,2,5,10", form="commas")
    ] = None
    unit: Annotated[str, Option("relative (to the residual norm) or absolute.")] = "relative"
    leace: Annotated[bool, Option("Also erase the condition by LEACE, beside the projection.")] = False
    scenes: Annotated[int, Option("At most this many scenes of each target are steered.", minimum=1)] = 50
    random_directions: Annotated[int, Option("Random directions beside each real one; 10 allow a test.", minimum=0)] = 3
    max_new_tokens: Annotated[int, Option("The longest response; 0 measures only the margin.", minimum=0)] = (
        MAX_NEW_TOKENS
    )
    regimes: Annotated[Sequence[str], Option("A regime of inference.", "--regime", "standard")] = ("standard",)
    direction_regimes: Annotated[
        Sequence[str], Option("A regime that directions come from.", "--direction-regime", "each regime of inference")
    ] = ()
    judges: Judges = (RULES,)
    tolerance: Tolerance = None
    only_unsettled: OnlyUnsettled = False
    pooling: Pooling = None
    seed: Seed = 0
