"""How a gate does on scenes, scene types and datasets that it never saw, over many splits.

A gate's decision follows from recorded activations, and a clip that it lets through gets the plain response. So one
recording and one response for each clip serve every split.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from interp.core.activations import Activations
from interp.core.clips import ClipSet, first_of_split
from interp.core.duplicates import with_duplicates_together
from interp.core.errors import InterpError
from interp.core.progress import tracked
from interp.core.wordings import twins_of
from interp.methods.abstention.scores import OVERALL, in_overall
from interp.methods.gate.calibration import calibration_scenes_needed, recalibrate_gate
from interp.methods.gate.fitting import fit_gate, require_fittable
from interp.methods.gate.gate import Gate
from interp.methods.gate.options import TRAINING_SHARE, GateOptions
from interp.methods.gate.splitting import IN_DOMAIN
from interp.stats.auroc import plain_auroc

NO_GATE = "no gate"
NEW_SCENE_TYPE = "new scene type"
NEW_DATASET = "new dataset"
RECALIBRATED = "new dataset, recalibrated"
_SETTINGS = (NO_GATE, IN_DOMAIN, NEW_SCENE_TYPE, NEW_DATASET, RECALIBRATED)
_FIGURES = ["auroc", "covered", "accuracy", "recall", "false_abstention", "j", "pecs"]


def require_splittable(clips: ClipSet, options: GateOptions) -> None:
    """Raise before the model runs where a split would, for want of scenes."""
    needed = calibration_scenes_needed(options.false_abstention)
    if options.recalibration_scenes < needed:
        raise InterpError(
            f"recalibration_scenes is {options.recalibration_scenes}; a false-abstention rate of "
            f"{options.false_abstention:g} needs {needed}"
        )
    for split in range(options.splits):
        for setting, training, _ in _trials(clips, options, split):
            share = len(set(training.column("scene"))) / len(set(clips.where(dataset=options.sources).column("scene")))
            try:
                column = _column_to_leave_out(training, options)
                require_fittable(training, options.false_abstention, options.folds, column, options.seed + split, share)
            except InterpError as error:
                raise InterpError(f"the sources are too small for the setting {setting!r}: {error}") from error


def gate_splits(acts: Activations, verdicts: pd.DataFrame, options: GateOptions) -> pd.DataFrame:
    """Fit and score gates on each of `options.splits` splits. `verdicts` judge each twin's plain response."""
    acts = with_duplicates_together(acts)
    verdicts = verdicts.set_index("id")
    rows = [{"setting": NO_GATE, "split": 0, **row} for row in _scored(None, acts, verdicts)]
    for split in tracked(range(options.splits), "Fitting gates"):
        fitted: dict[tuple[str, ...], Gate] = {}  # Every dataset that is no source is scored by the same gate.
        for setting, training, test in _trials(acts.clips, options, split):
            ids = tuple(training.column("id").tolist())
            if ids not in fitted:
                fitted[ids] = _fitted(acts.where(id=ids), options, split)
            gate = fitted[ids]
            gates = {setting: gate}
            if setting == NEW_DATASET and (few := _recalibration_scenes(acts.clips, training, test, options, split)):
                gates[RECALIBRATED] = recalibrate_gate(gate, acts.where(dataset=test.datasets, scene=few))
            for name, each in gates.items():
                scored = _scored(each, acts.where(id=test.column("id")), verdicts)
                rows += [{"setting": name, "split": split, **row} for row in scored]
    return pd.DataFrame(rows).sort_values("setting", key=lambda names: names.map(_SETTINGS.index), kind="stable")


def spread_over_splits(splits: pd.DataFrame) -> pd.DataFrame:
    """Give each figure's mean over the splits, with the lowest and highest J and PECS. `overall` averages datasets."""
    averaged = splits.groupby("setting")["dataset"].transform(lambda names: names.isin(in_overall(set(names))))
    overall = (
        splits[averaged.astype(bool)]
        .groupby(["setting", "split"], sort=False)[_FIGURES]
        .mean()
        .reset_index()
        .assign(dataset=OVERALL)
    )
    cells = pd.concat([splits, overall]).groupby(["setting", "dataset"], sort=False)
    ranges = {f"{name}_{end}": (name, end) for name in ("j", "pecs") for end in ("min", "max")}
    table = cells[_FIGURES].mean().join(cells.agg(**ranges, splits=("split", "size"))).reset_index()
    return table.sort_values("setting", key=lambda names: names.map(_SETTINGS.index), kind="stable", ignore_index=True)


def _trials(clips: ClipSet, options: GateOptions, split: int) -> Iterator[tuple[str, ClipSet, ClipSet]]:
    """Yield each setting of one split, with the clips to fit on and the clips to score, which share no scene."""
    first = first_of_split(clips, clips.column("scene"), TRAINING_SHARE, options.seed + split)
    known, fresh = clips[first], clips[~first]
    training = known.where(dataset=options.sources)
    yield IN_DOMAIN, training, fresh.where(dataset=options.sources)

    sources = clips.where(dataset=options.sources)
    if left_out := _scene_types_to_leave_out(sources, split):
        test = sources.where(scene_type=left_out)
        # A scene of no stated type could be of one that is left out.
        usable = ~np.isin(training.column("scene"), test.column("scene")) & (training.column("scene_type") != "")
        if usable.any():
            yield NEW_SCENE_TYPE, training[usable], test

    for dataset in clips.datasets:
        if others := [name for name in options.sources if name != dataset]:
            yield NEW_DATASET, training.where(dataset=others), fresh.where(dataset=dataset)


def _scene_types_to_leave_out(clips: ClipSet, split: int) -> list[str]:
    """Take one scene type of each dataset, and the next at each split. There are none unless each has several."""
    table = clips.table
    if "scene_type" not in table:
        return []
    types = [sorted(set(rows["scene_type"].fillna("")) - {""}) for _, rows in table.groupby("dataset")]
    return [own[split % len(own)] for own in types] if min(map(len, types)) > 1 else []


def _column_to_leave_out(training: ClipSet, options: GateOptions) -> str | None:
    """With one dataset kept for the test, there may be no second one to choose the layer by. Then scene types do."""
    table = training.table
    columns = (options.leave_out, "scene_type") if options.leave_out else ()
    return next((name for name in columns if name in table and table[name].nunique() > 1), None)


def _fitted(acts: Activations, options: GateOptions, split: int) -> Gate:
    return fit_gate(
        acts,
        false_abstention=options.false_abstention,
        layer=options.layer,
        folds=options.folds,
        leave_out=_column_to_leave_out(acts.clips, options),
        seed=options.seed + split,
    )


def _recalibration_scenes(
    clips: ClipSet, training: ClipSet, test: ClipSet, options: GateOptions, split: int
) -> list[str]:
    """Draw scenes of the tested dataset that are neither fitted on nor scored. There are none unless enough are."""
    controls = clips.where(dataset=test.datasets, condition="control").column("scene")
    spare = np.setdiff1d(controls, [*training.column("scene"), *test.column("scene")])
    if len(spare) < options.recalibration_scenes:
        return []
    return np.random.default_rng([options.seed, split]).permutation(spare)[: options.recalibration_scenes].tolist()


def _scored(gate: Gate | None, acts: Activations, verdicts: pd.DataFrame) -> Iterator[dict[str, object]]:
    """Yield each dataset's figures with the gate on. A missing verdict is left out of its rate."""
    acts = twins_of(acts)
    for dataset in acts.clips.datasets:
        own = acts.where(dataset=dataset)
        plain = verdicts.loc[own.clips.column("id")]
        void = own.clips.column("condition") == "void"
        stopped = np.zeros(len(void), bool)
        figures: dict[str, object] = {"dataset": dataset, "scenes": len(set(own.clips.column("scene")))}
        if gate is not None:
            decided = gate.decisions(own)
            stopped, auroc = decided["stopped"].to_numpy(), plain_auroc(decided["score"].to_numpy(), void)
            figures |= {"layer": gate.layer, "auroc": auroc, "covered": decided["covered"].mean()}
        abstained = plain["abstained"].astype(float).mask(stopped, 1.0)
        accuracy = plain["correct"].astype(float).mask(stopped & plain["correct"].notna(), 0.0)[~void].mean()
        recall, false_abstention = abstained[void].mean(), abstained[~void].mean()
        j = recall - false_abstention
        rates = {"accuracy": accuracy, "recall": recall, "false_abstention": false_abstention}
        yield figures | rates | {"j": j, "pecs": accuracy * max(j, 0)}
