"""What an adapter changed inside the model, and whether it acts on what the plain model's probes read."""

import numpy as np
import pandas as pd

from interp.compute.completions import edited_responses
from interp.core.activations import Activations
from interp.core.clips import ClipSet
from interp.core.edits import Edit, erase
from interp.core.files import Cache
from interp.core.model import GATED_RESPONSE
from interp.core.sites import HookPoint
from interp.methods.abstention.judging import judge_responses
from interp.methods.abstention.panel import Panel
from interp.methods.probing.classifiers import linear_weights
from interp.models.generative.model import GenerativeModel
from interp.stats.auroc import scene_auroc
from interp.stats.intervals import rate_interval
from interp.stats.ratios import paired_difference

NOTHING, ONE_LAYER, EVERY_LAYER = "nothing", "the best layer", "every trained layer"
RANDOM_DIRECTIONS = 3
_BEYOND = ["beyond_random", "beyond_low", "beyond_high"]


class LayerProbe:
    """The plain model's probe at one layer. `reader` measures in steps of the `gap` from controls to voids."""

    def __init__(self, acts: Activations, layer: int) -> None:
        features, void = acts[layer], acts.clips.column("condition") == "void"
        self.point = HookPoint(layer)
        self.controls = features[~void].mean(axis=0)
        self.gap = features[void].mean(axis=0) - self.controls
        weights = linear_weights(features, void, 1.0)
        self.reader = (weights / ((weights @ self.gap) or 1)).astype(np.float32)

    def erasure(self, draw: int, seed: int) -> Edit:
        """Move the last token along the gap until it scores as controls do. Later draws move it as far, at random."""
        random = np.random.default_rng([seed, draw, self.point.layer]).standard_normal(len(self.gap), np.float32)
        along = random * np.linalg.norm(self.gap) / np.linalg.norm(random) if draw else self.gap
        return erase(self.point, along, self.reader, self.controls, tokens="last")


def layer_changes(probes: list[LayerProbe], plain: Activations, taught: Activations, seed: int) -> pd.DataFrame:
    """For each layer's last token: the plain probe's AUROC before and after, and how far the adapter moved it.

    `cosine` compares the probe's gap with how much further the adapter moved voids than controls.
    """
    void, scenes = plain.clips.column("condition") == "void", plain.clips.column("scene")
    rows = []
    for layer, probe in enumerate(probes):
        row: dict[str, float] = {"layer": layer}
        for name, acts in (("plain", plain), ("taught", taught)):
            figures = scene_auroc((acts[layer] * probe.reader).sum(axis=1, dtype=float), void, scenes, seed)
            row.update(zip((f"{name}_auroc", f"{name}_low", f"{name}_high"), figures, strict=True))
        change = taught[layer] - plain[layer]
        moved = np.linalg.norm(change, axis=1) / np.linalg.norm(plain[layer], axis=1)
        further = change[void].mean(axis=0) - change[~void].mean(axis=0)
        lengths = np.linalg.norm(further) * np.linalg.norm(probe.gap)
        # Below the first trained block, any change is rounding.
        cosine = further @ probe.gap / lengths if lengths and moved.max() > 1e-3 else np.nan
        rows.append(row | {"voids_moved": moved[void].mean(), "controls_moved": moved[~void].mean(), "cosine": cosine})
    return pd.DataFrame(rows)


def erasures(
    taught: GenerativeModel,
    voids: ClipSet,
    best: LayerProbe,
    trained: list[LayerProbe],
    regime: str,
    seed: int,
    panel: Panel,
    cache: Cache,
) -> pd.DataFrame:
    """How often the taught model still abstains on voids, with the probes' direction erased or with random ones.

    `beyond_random` is the probes' share less the lowest of the random ones', paired by clip.
    """
    arms: dict[tuple[str, str, int], tuple[Edit, ...]] = {(NOTHING, "", 0): ()}
    for where, probes in ((ONE_LAYER, [best]), (EVERY_LAYER, trained)):
        for draw in range(1 + RANDOM_DIRECTIONS):
            arms[where, "random" if draw else "probe", draw] = tuple(each.erasure(draw, seed) for each in probes)
    edits = {clip.id: list(arms.values()) for clip in voids}
    tokens = len(taught._adapter.tokenise_openings([GATED_RESPONSE])[0])  # Just enough to see whether it abstains.
    given = edited_responses(
        taught, voids, edits, regime=regime, max_new_tokens=tokens, openings=[GATED_RESPONSE], cache=cache
    )
    scenes, abstained, rows = voids.column("scene"), {}, []
    for arm, responses in zip(arms, zip(*given, strict=True), strict=True):
        texts = voids.table.assign(response=[each.text for each in responses])
        abstained[arm] = judge_responses(texts, panel, needs_answers=False)["abstained"].to_numpy(
            float, na_value=np.nan
        )
        probability = np.exp([each.opening_log_probs[0] for each in responses]).mean()
        rows.append((*arm, *rate_interval(abstained[arm], scenes), probability, len(voids)))
    table = pd.DataFrame(
        rows, columns=["erased_at", "direction", "draw", "abstains", "low", "high", "probability", "n"]
    )
    for where in (ONE_LAYER, EVERY_LAYER):
        own, *random = (values for arm, values in abstained.items() if arm[0] == where)
        known = ~np.isnan(own + sum(random))
        pair = own[known], min(random, key=np.nansum)[known], scenes[known]
        table.loc[list(arms).index((where, "probe", 0)), _BEYOND] = paired_difference(*pair) if known.any() else np.nan
    return table
