"""The baseline of ridge probes refitted on shuffled labels, each of which chooses a layer of its own."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
from jaxtyping import Float

from interp.core.clips import ClipSet
from interp.methods.probing.fits import LayerFit
from interp.methods.probing.nulls import nulls_for
from interp.methods.probing.predicted import Predicted
from interp.methods.probing.refits import BAND_DRAWS, mean_and_band
from interp.stats.folds import TransferPath, path_size


class ShuffledLabels:
    """Collects that baseline's table."""

    def __init__(self, clips: ClipSet, predicted: Predicted, paths: Sequence[TransferPath], seed: int) -> None:
        self._scenes = clips.column("scene")
        self._predicted = predicted
        self._splits = {path: (path.whole, path.selection, path.held_out) for path in paths}
        figured = {split for splits in self._splits.values() for split in splits}
        self._new_refits = partial(nulls_for(clips, predicted, BAND_DRAWS, seed).refits, figured, set())
        self._refits = self._new_refits()
        self._figures: list[list[list[np.ndarray]]] = []  # [layer, path, split, shuffle]

    def add_fit(self, fit: LayerFit) -> None:
        self._refits.add_fit(fit)

    def end_layer(self, features: Float[np.ndarray, "clip d"]) -> None:
        self._figures.append([[self._refits.figures(split) for split in splits] for splits in self._splits.values()])
        self._refits = self._new_refits()

    def table(self) -> pd.DataFrame:
        predicted = self._predicted
        name = predicted.metric.column
        tables = []
        for (whole, selection, held_out), path in zip(
            np.moveaxis(np.array(self._figures), 0, 2), self._splits, strict=True
        ):
            table = pd.DataFrame({"source": path.source, "target": path.target, "layer": range(len(whole))})
            table[[name, "low", "high"]] = [mean_and_band(of_layer) for of_layer in whole]
            table[f"selection_{name}"] = np.nan  # Each shuffle has a layer of its own, so there is none to choose.
            chosen_layers = np.nan_to_num(selection).argmax(axis=0)
            at_chosen = held_out[chosen_layers, np.arange(BAND_DRAWS)]
            table[[f"held_out_{name}", "held_out_low", "held_out_high"]] = mean_and_band(at_chosen)
            tables.append(table.assign(p_value=np.nan, **path_size(path, self._scenes)))
        table = pd.concat(tables, ignore_index=True)
        return table if predicted.is_condition else table.assign(predict=predicted.column, metric=predicted.metric.key)
