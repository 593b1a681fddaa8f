"""The steering study: directions from some datasets, pushed onto the clips of others."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from interp.analysis.directions import mean_differences
from interp.analysis.doses import summarise_doses
from interp.compute.record import record
from interp.core.clips import ClipSet, require_both_conditions, shuffled_scenes
from interp.core.errors import InterpError, require_at_least
from interp.core.model import Model
from interp.studies.dose import doses, steered_responses
from interp.studies.findings import Findings
from interp.studies.probing import choose_layer


@dataclass(frozen=True)
class SteeringPlan:
    """Empty `sources` or `targets` mean every dataset. `pairs` caps the scenes steered in each target."""

    sources: Sequence[str] = ()
    targets: Sequence[str] = ()
    layer: int | None = None
    alphas: Sequence[float] | None = None
    unit: str = "relative"
    pairs: int = 50
    random_directions: int = 3
    max_new_tokens: int = 16
    regime: str = "standard"
    pooling: str | None = None
    seed: int = 0


def steering_study(model: Model, clips: ClipSet, plan: SteeringPlan, cache: str | Path | None) -> Findings:
    """A direction never comes from a scene that it is used on."""
    layer, alphas = choose_layer(model.identity, plan.layer), doses(plan.alphas, plan.unit)
    require_at_least("pairs", plan.pairs, 1)
    sources = clips.where(dataset=plan.sources or clips.datasets)
    targets = clips.where(dataset=plan.targets or clips.datasets)
    require_both_conditions(sources)
    steered = [_steered_clips(targets.where(dataset=name), sources, plan) for name in targets.datasets]
    acts = record(model, sources, pooling=plan.pooling, regime=plan.regime, cache=cache)
    parts = []
    for target in steered:
        others = acts.where(scene=sorted(set(sources.column("scene")) - set(target.column("scene"))))
        directions = list(mean_differences(others, layer).values())
        settings = plan.unit, plan.random_directions, plan.regime, plan.max_new_tokens, plan.seed
        parts.append(steered_responses(model, target, directions, alphas, *settings, cache))
    responses = pd.concat(parts, ignore_index=True)
    resolved = {"sources": sources.datasets, "targets": targets.datasets, "layer": layer, "alphas": alphas}
    tables = {"dose_response": summarise_doses(responses, plan.seed), "steered_responses": responses}
    return Findings("steer", model.identity, asdict(plan) | resolved | {"pooling": acts.site.pooling}, tables)


def _steered_clips(target: ClipSet, sources: ClipSet, plan: SteeringPlan) -> ClipSet:
    """Where a source shares scenes with the target, at most half are steered, and the rest give the direction."""
    scenes = shuffled_scenes(target.column("scene"), target.column("condition"), np.random.default_rng(plan.seed))
    count = min(plan.pairs, len(scenes) // 2 if set(scenes) & set(sources.column("scene")) else len(scenes))
    chosen = [scenes[step * len(scenes) // count] for step in range(count)]
    remaining = {(clip.dataset, clip.condition) for clip in sources if clip.scene not in chosen}
    if not chosen or len(remaining) < 2 * len(sources.datasets):
        raise InterpError(
            f"dataset {target.datasets[0]!r} has too few scenes to steer some and take directions from the others; "
            "add scenes, or name a source that shares none with it"
        )
    return target.where(scene=chosen)
