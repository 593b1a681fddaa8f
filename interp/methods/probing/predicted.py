"""What a probe predicts: the condition, or any column read as classes or as a number."""

import re
import warnings
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from jaxtyping import Bool, Shaped

from interp.core.activations import Activations
from interp.core.clips import CONDITIONS, ClipSet
from interp.core.duplicates import with_duplicates_together
from interp.core.errors import InterpError, InterpWarning, listing, require_choice
from interp.core.names import composed
from interp.core.wordings import is_ordinary
from interp.methods.probing.metrics import AUROC, CORRELATION, MACRO_AUROC, Metric
from interp.stats.folds import TransferPath, plan_paths, require_probeable, scenes_with_contrast

_KINDS = ("classes", "number")
# As R, pandas, spreadsheets and databases write an empty cell.
_BLANKS = ("NA", "N/A", "n/a", "#N/A", "<NA>", "nan", "NaN", "null", "NULL")


@dataclass(frozen=True, eq=False)
class Predicted:
    """A column's value for each clip: its place in `classes`, or a number where there are no classes."""

    column: str
    values: Shaped[np.ndarray, " clip"]
    classes: tuple[str, ...] = ()

    @property
    def is_condition(self) -> bool:
        return self.column == "condition"

    @property
    def kind(self) -> str:
        return "classes" if self.classes else "number"

    @property
    def metric(self) -> Metric:
        return {0: CORRELATION, 2: AUROC}.get(len(self.classes), MACRO_AUROC)

    @property
    def probed_classes(self) -> tuple[str, ...]:
        """The class that each probe scores high. Two classes need one probe, and so does a number, which has none."""
        return self.classes[1:] if len(self.classes) == 2 else self.classes or ("",)

    @cached_property
    def labels(self) -> Shaped[np.ndarray, "probe clip"]:
        """What each probe is fitted to: whether a clip is of its class, or the number."""
        if not self.classes:
            return self.values[None]
        return np.array([self.values == self.classes.index(name) for name in self.probed_classes])

    def paths(self, clips: ClipSet, folds: int, seed: int, leave_out: str | None) -> list[TransferPath]:
        """Plan every path, or raise if the folds of `leave_out` would leave nothing to compare."""
        paths = plan_paths(clips, folds, seed, leave_out, self.values)
        if leave_out and not self.is_condition:
            in_groups = pd.Series(self.values).groupby([clips.column("dataset"), clips.column(leave_out)])
            if in_groups.nunique().max() == 1:
                raise InterpError(
                    f"each {leave_out} has only one value of {self.column!r}, so a fold would hold no two values to "
                    "compare; drop leave_out, or name another column"
                )
        return paths


def probed(acts: Activations, predict: str | None, predict_as: str | None) -> tuple[Activations, Predicted]:
    """Return the activations that can be probed, with duplicates in one scene, and what is predicted of them."""
    acts = with_duplicates_together(acts)
    keep, predicted = read_column(acts.clips, predict, predict_as)
    return (acts if keep.all() else acts._subset(keep)), predicted


def read_column(
    clips: ClipSet, predict: str | None, predict_as: str | None
) -> tuple[Bool[np.ndarray, " clip"], Predicted]:
    """Return which clips can be probed, and their values. Blank cells and datasets with no contrast are left out."""
    if predict_as is not None:
        require_choice("predict_as", predict_as, _KINDS)
        if predict is None:
            raise InterpError(f"predict_as is {predict_as!r}, but no column is named; give one as predict")
    if predict is None or (predict == "condition" and predict_as != "number"):
        if not any(clips.column("condition")):
            raise InterpError(
                f"clip {clips[0].id!r} has no condition; set it to 'control' or 'void', or name another column to "
                "predict, as in --predict label"
            )
        keep = ~is_ordinary(clips)  # They are never voids, so their wording alone would tell the condition.
        require_probeable(clips[keep])
        void = clips.column("condition")[keep] == "void"
        return keep, Predicted("condition", void.astype(int), CONDITIONS)

    texts = [composed(str(text).strip()) for text in clips.column(predict).tolist()]
    cells, is_number = _cells(predict, ["" if text in _BLANKS else text for text in texts], predict_as)
    keep = _usable(clips, predict, cells, is_number)
    if is_number:
        return keep, Predicted(predict, cells[keep].to_numpy(float))
    codes, names = pd.factorize(cells[keep], sort=True)
    return keep, Predicted(predict, codes, tuple(each if isinstance(each, str) else f"{each:.15g}" for each in names))


def _cells(column: str, texts: list[str], predict_as: str | None) -> tuple[pd.Series, bool]:
    """Return the cells as numbers or as names, with NaN for a blank, and whether they are to be taken as a number."""
    if not any(texts):
        raise InterpError(f"the column {column!r} is blank in every clip; fill it in, or predict another")
    numbers = _numbers(texts)
    words = sorted({text for text, number in zip(texts, numbers, strict=True) if text and np.isnan(number)})
    distinct = numbers.dropna().unique()
    if predict_as is None and column == "label" and (distinct % 1 == 0).all():
        predict_as = "classes"
    if words:
        if predict_as == "number" or (predict_as is None and len(distinct) > len(words)):
            raise InterpError(
                f"the column {column!r} holds {listing(words, 3)} where numbers were expected; "
                "write plain numbers or leave those cells blank, or say that it holds classes, with --predict-as "
                "classes (predict_as in Python and study files)"
            )
        return _names(column, texts), False
    if predict_as is None and len(distinct) > 2 and (distinct % 1 == 0).all():
        raise InterpError(
            f"the column {column!r} holds {len(distinct)} whole numbers, which may be class ids or amounts; say which, "
            "with --predict-as classes or --predict-as number (predict_as in Python and study files)"
        )
    return numbers, predict_as == "number" or (predict_as is None and len(distinct) > 2)


def _numbers(texts: list[str]) -> pd.Series:
    """Read each cell as a finite number, or NaN. Commas are decimal if some cell shows that they part no thousands."""
    decimal_comma = any(
        re.fullmatch(r"[+-]?\d+,\d+", text) and not re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}", text) for text in texts
    )
    if decimal_comma and not any("." in text for text in texts):
        texts = [text.replace(",", ".") for text in texts]
    numbers = pd.to_numeric(pd.Series(texts, dtype=object), errors="coerce").astype(float)
    return numbers.where(np.isfinite(numbers))


def _names(column: str, texts: list[str]) -> pd.Series:
    """Give one spelling to the names that differ only in their capitals."""
    spelling = {text.casefold(): text for text in sorted(set(texts))}
    if respelt := sorted(set(texts) - set(spelling.values())):
        _warn(f"capitals are ignored in the column {column!r}, so {listing(respelt, 3)} join classes spelt otherwise")
    return pd.Series([spelling[text.casefold()] or None for text in texts], dtype=object)


def _usable(clips: ClipSet, column: str, cells: pd.Series, is_number: bool) -> Bool[np.ndarray, " clip"]:
    filled = cells.notna().to_numpy()
    if cells.nunique() == 1:
        raise InterpError(
            f"the column {column!r} has only the value {listing(cells.dropna().unique())}; a probe needs two or more"
        )
    scenes, datasets = clips.column("scene"), clips.column("dataset")
    codes, _ = pd.factorize(cells)
    unusable, lone = [], set()
    for name in clips.datasets:
        rows = filled & (datasets == name)
        scenes_of_value = pd.Series(scenes[rows]).groupby(cells[rows].to_numpy()).nunique()
        classes_recur = is_number or (scenes_of_value > 1).sum() >= 2
        if not (classes_recur and scenes_with_contrast(scenes[rows], codes[rows]) >= 2):
            unusable.append(name)
        elif not is_number:
            lone |= set(scenes_of_value.index[scenes_of_value == 1])
    if len(unusable) == len(clips.datasets):
        need = "to vary over three scenes or more" if is_number else "two classes that are each in two scenes or more"
        raise InterpError(
            f"no dataset can be probed for {column!r}: probes are fitted within a dataset, where the column needs "
            f"{need}. Add scenes, or give the clips one dataset name"
        )
    if not filled.all():
        _warn(f"{(~filled).sum()} of {len(clips)} clips have no value of {column!r}, so they are left out")
    if unusable:
        _warn(f"{column!r} differs in too few scenes of {listing(unusable)}, so those clips are left out")
    if lone:
        _warn(f"the classes {listing(sorted(lone), 4)} are in only one scene of a dataset, and have no AUROC within it")
    return filled & ~np.isin(datasets, unusable)


def _warn(message: str) -> None:
    warnings.warn(message, InterpWarning, stacklevel=7)
