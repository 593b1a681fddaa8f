"""One layer's fitted probes: each clip's held-out score, and the weights as directions."""

from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float

from interp.core.activations import Activations
from interp.core.arguments import public
from interp.core.errors import require_at_least
from interp.methods.probing.classifiers import Fitter, fitter, linear_weights
from interp.methods.probing.direction import Direction
from interp.methods.probing.fits import LayerFit, layer_fits, plan_fits
from interp.methods.probing.predicted import Predicted, probed
from interp.stats.folds import Split


class Probes:
    """The scores of one layer's probes."""

    def __init__(self, predicted: Predicted, fit: Fitter) -> None:
        self._labels = predicted.labels
        self._fit = fit
        self._scores: dict[Split, np.ndarray] = {}

    def add_fit(self, fit: LayerFit) -> None:
        for probe, labels in enumerate(self._labels[:, fit.rows]):
            if (labels != labels[0]).any():
                scores = self._fit(fit.training, labels)(fit.scored)
                for part, columns in fit.columns.items():
                    self.scores(part.split)[probe, part.places] = scores[columns]

    def scores(self, split: Split) -> Float[np.ndarray, "probe scored"]:
        """Return the scores of the split's rows. A class has NaN in a part that had none of it to be fitted on."""
        if split not in self._scores:
            self._scores[split] = np.full((len(self._labels), len(split.rows)), np.nan)
        return self._scores[split]


@public
def probe_scores(
    acts: Activations,
    layer: int | np.integer,
    *,
    predict: str | None = None,
    predict_as: str | None = None,
    classifier: Any = "logistic",
    c: float = 1.0,
    folds: int = 5,
    leave_out: str | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """Score each clip with a probe that never saw its scene. These are the scores behind `probe`'s figure at a layer.

    Args:
        acts: Activations from `interp.record` or `interp.read_activations`.
        layer: The layer to read.
        predict: The column to predict, as in `probe`. By default the condition.
        predict_as: `classes` or `number`, as in `probe`.
        classifier: The kind of probe, as in `probe`.
        c: The inverse of the probe's penalty.
        folds: The most folds of a cross-validation by scene.
        leave_out: A column each of whose values is then a fold.
        seed: Seeds the folds.

    Returns:
        One row for each `source` and clip, and with over two classes for each class that the fold's probe was fitted
        on. It has the clip's `target` dataset, `id`, `scene`, `fold` and true `value`, and the `score`: the predicted
        number, or how much the clip is like the class `score_of`, in log-odds for the default probe. Each fold has a
        probe of its own, so compare scores within a fold.
    """
    require_at_least("folds", folds, 2)
    require_at_least("seed", seed, 0)
    acts, predicted = probed(acts, predict, predict_as)
    probes = Probes(predicted, fitter(classifier, c, seed, number=not predicted.classes))
    paths = predicted.paths(acts.clips, folds, seed, leave_out)
    for fit in layer_fits(plan_fits((path, path.whole) for path in paths), acts[layer]):
        probes.add_fit(fit)
    ids, scenes = acts.clips.column("id"), acts.clips.column("scene")
    values = np.array(predicted.classes)[predicted.values] if predicted.classes else predicted.values
    tables = []
    for path in paths:
        rows = path.whole.rows
        about = {"source": path.source, "target": path.target, "layer": range(len(acts))[layer]}
        clips = {"id": ids[rows], "scene": scenes[rows], "fold": path.whole.parts, "value": values[rows]}
        for name, scores in zip(predicted.probed_classes, probes.scores(path.whole), strict=True):
            tables.append(pd.DataFrame(about | clips | {"score_of": name or predicted.column, "score": scores}))
    return pd.concat(tables).dropna(subset="score").reset_index(drop=True)


@public
def probe_directions(
    acts: Activations,
    layer: int | np.integer,
    *,
    predict: str | None = None,
    predict_as: str | None = None,
    c: float = 1.0,
) -> dict[str, Direction]:
    """Fit the default probe on the whole of each dataset, and give its weights as a direction.

    The weights apply to the activations as they are, unstandardised: `x @ direction.vector * direction.norm` is the
    probe's log-odds, or its predicted number, less a constant.

    Args:
        acts: Activations from `interp.record` or `interp.read_activations`.
        layer: The layer to read, and to steer at.
        predict: The column to predict, as in `probe`. By default the condition.
        predict_as: `classes` or `number`, as in `probe`.
        c: The inverse of the probe's penalty.

    Returns:
        A `Direction` under each dataset's name, which points to voids, to the later of two classes in sorted order, or
        to higher numbers. With over two classes there is one for each, against the rest, under `dataset/class`. Its
        `source` says what it points to. It is zero where the layer tells the probe nothing.
    """
    acts, predicted = probed(acts, predict, predict_as)
    features = acts[layer]
    directions = {}
    for dataset in acts.clips.datasets:
        rows = acts.clips.column("dataset") == dataset
        residual_norm = float(np.linalg.norm(features[rows].astype(np.float64), axis=1).mean())
        scene_digests = acts._subset(rows)._scene_digests
        for name, labels in zip(predicted.probed_classes, predicted.labels[:, rows], strict=True):
            if (labels == labels[0]).all():
                continue
            weights = linear_weights(features[rows], labels, c)
            norm = float(np.linalg.norm(weights))
            directions[f"{dataset}/{name}" if len(predicted.classes) > 2 else dataset] = Direction(
                vector=weights / (norm or 1),
                norm=norm,
                residual_norm=residual_norm,
                layer=range(len(acts))[layer],
                site=acts.site,
                source=f"{dataset}: {predicted.column}" + (f" = {name}" if name else ""),
                model=acts.model,
                mean=features[rows].mean(axis=0, dtype=float).astype(np.float32),
                _scene_digests=scene_digests,
            )
    return directions
