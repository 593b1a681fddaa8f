"""Acting on a discovered bias: prompt tuning, and a causal check. Both are scored on held-out clips."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from interp.compute.record import Recording
from interp.core.arguments import public
from interp.core.clips import ClipSet
from interp.core.edits import Edit, erase, project
from interp.core.errors import InterpError, require_at_least
from interp.core.files import Cache
from interp.core.identity import choose_layer
from interp.core.model import Model
from interp.core.sites import HookPoint, Site
from interp.methods.trove.audit import Audit
from interp.methods.trove.clusters import unit_rows
from interp.methods.trove.prompt_tuning import Tuner, check_tuning
from interp.methods.trove.pull import touching
from interp.methods.trove.recording import AuditRecording
from interp.methods.trove.routing import held_out_routing


@public
def mitigate(
    model: Model,
    audit: Audit,
    held_out: ClipSet,
    *,
    biases: Sequence[int] | None = None,
    steps: int = 300,
    balance: float | None = None,
    seed: int = 0,
    cache: Cache = None,
) -> pd.DataFrame:
    """Tune class prompts (CoOp) on the audited clips that touch a bias's cluster, and score them on other clips.

    Args:
        model: The contrastive model that was audited.
        audit: From `interp.find_static_biases`.
        held_out: Labelled clips that share no frames and no scene with the audited ones.
        biases: Row numbers of `audit.biases`. By default the first that is `significant`, and it is an error if none
            is. Several are treated as one feature. `interp.tune_prompts` gives each cluster prompts of its own, which
            can be saved.
        steps: The number of optimiser steps in each tuning.
        balance: How far to make up for the harmed class, which is usually rare in the cluster. At 0 every clip weighs
            the same in the loss. At 1 every class does, which helps the harmed class more and costs the others more.
            The default is the highest balance whose prompts are no less accurate than the default prompts on the
            clips that they were tuned on.
        seed: Decides the batches in tuning.
        cache: The cache folder, or False for none. By default `INTERP_CACHE`, else `./cache`.

    Returns:
        The held-out `accuracy`, with its 95% interval, for each `method` and `group`. The method `routed` gives the
        tuned prompts to clips with a frame in the clusters, and the default prompts to the rest. Beside it are `none`,
        and `everything`, which tunes on all audited clips and uses the result for all. The groups are `harmed` (the
        harmed classes' clips in the clusters), `in_cluster` and `overall`.
    """
    check_tuning(model, steps, balance)
    audited, clusters, routing = held_out_routing(model, audit, held_out, biases, cache)
    tuner = Tuner(model, audit, audited, steps=steps, balance=balance, seed=seed)
    features, default_logits = map(routing.recording.of_clips.output, ("features", "logits"))
    in_cluster, routed_balance = tuner.tune(touching(audit, clusters))
    anywhere, overall_balance = tuner.tune_on_everything()
    routed_logits = np.where(routing.touches.T, tuner.logits(in_cluster, features), default_logits)
    methods = {
        "none": (default_logits, np.nan),
        "routed": (routed_logits, routed_balance),
        "everything": (tuner.logits(anywhere, features), overall_balance),
    }
    rows = [
        (method, group, *routing.rate(routing.correct(logits), among=members), int(members.sum()), balance_used)
        for method, (logits, balance_used) in methods.items()
        for group, members in routing.groups.items()
    ]
    return pd.DataFrame(rows, columns=["method", "group", "accuracy", "low", "high", "n", "balance"])


@public
def project_out(
    model: Model,
    audit: Audit,
    held_out: ClipSet,
    *,
    biases: Sequence[int] | None = None,
    layer: int | None = None,
    leace: bool = False,
    random_directions: int = 3,
    seed: int = 0,
    cache: Cache = None,
) -> pd.DataFrame:
    """Remove a cluster's direction from the residual stream, and count the errors that go away.

    The direction is the mean of the audited frames inside the clusters minus the mean of those outside. Every token's
    component along it is set to its mean outside the clusters.

    Args:
        model: The model that was audited.
        audit: From `interp.find_static_biases`.
        held_out: Labelled clips that share no frames and no scene with the audited ones.
        biases: Row numbers of `audit.biases`. By default the first that is `significant`, and it is an error if none
            is. Several are treated as one feature.
        layer: Where the direction is found and removed. By default at 55% of the depth.
        leace: Erase the cluster by LEACE instead, so that no linear probe finds it in the audited frames' mean tokens.
        random_directions: How many random directions get the same treatment, as a control.
        seed: Decides the random directions.
        cache: The cache folder, or False for none. By default `INTERP_CACHE`, else `./cache`.

    Returns:
        A row for each direction and `group`: `in_cluster` is the held-out clips with a frame in the clusters, and
        `harmed` is those of the harmed classes. A row gives the `errors` before, how many are `fixed`, how many right
        predictions are `broken`, and `share_fixed` with its 95% interval.
    """
    require_at_least("random_directions", random_directions, 0)
    layer = choose_layer(model.identity, layer)
    audited, clusters, routing = held_out_routing(model, audit, held_out, biases, cache)
    inside = audit.clusters["cluster"].isin(clusters).to_numpy()
    controls = np.random.default_rng(seed).standard_normal((random_directions, model.identity.d_model))
    in_cluster = routing.groups["in_cluster"]
    logits = routing.recording.of_clips.output("logits")
    right_before = routing.correct(logits)
    rows = []
    for draw, removal in enumerate(_removals(model, audited, inside, layer, controls, leace)):
        edited = Recording(model, held_out[in_cluster], cache, classes=audited.inputs.classes, edit=removal)
        logits[in_cluster] = edited.output("logits")
        right_after = routing.correct(logits)
        for group in ("harmed", "in_cluster"):
            members = routing.groups[group]
            errors = members & ~right_before
            share_fixed, low, high = routing.rate(right_after, among=errors)
            rows.append(
                {
                    "direction": "cluster" if draw == 0 else "random",
                    "draw": draw,
                    "layer": layer,
                    "group": group,
                    "errors": int(errors.sum()),
                    "fixed": int((errors & right_after).sum()),
                    "broken": int((members & right_before & ~right_after).sum()),
                    "share_fixed": share_fixed,
                    "low": low,
                    "high": high,
                    "n": int(members.sum()),
                }
            )
    return pd.DataFrame(rows)


def _removals(
    model: Model,
    audited: AuditRecording,
    inside: Bool[np.ndarray, " frame"],
    layer: int,
    controls: Float[np.ndarray, "draw d_model"],
    leace: bool,
) -> list[Edit]:
    """Return the edit that removes the clusters' direction, and then the same along each of the `controls`."""
    residuals = audited.of_repeats.output(str(Site(model.sites[0].tower, "all_mean")), layer)
    mean_outside = residuals[~inside].mean(axis=0, dtype=np.float64)
    difference = residuals[inside].mean(axis=0, dtype=np.float64) - mean_outside
    if np.linalg.norm(difference) <= 1e-6 * np.linalg.norm(mean_outside):
        raise InterpError(f"the cluster does not differ from other frames at layer {layer}; choose another layer")
    vectors = unit_rows(np.vstack([difference, controls]))
    if not leace:
        return [project(HookPoint(layer), vector, level=float(mean_outside @ vector)) for vector in vectors]
    from interp.models.hooks.leace import leace_reader

    reader = leace_reader(residuals, inside, vectors[0])
    # LEACE's own level, the mean of all frames, would leave some of the feature in every frame.
    mean = mean_outside.astype(np.float32)
    return [erase(HookPoint(layer), vector, reader, mean) for vector in vectors]
