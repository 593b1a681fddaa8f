"""The arrays that an audit is computed from, and the accuracies and the temperature that they give."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import scipy
from jaxtyping import Bool, Float, Int, Shaped
from scipy.special import softmax

from interp.core.classes import require_class_names
from interp.core.errors import InterpError
from interp.media.arrays import as_text
from interp.stats.intervals import rate_interval
from interp.stats.ratios import paired_difference

# The keys of a user's .npz file, where a clip is called a sequence.
ARRAY_NAMES = ("class_names", "labels", "sequence_logits", "frame_embeddings", "frame_logits", "frame_sequence")
ALL_CLASSES = "all classes"
# The temperature is sought within this factor of the logits' spread.
_SEARCH_FACTOR = 1e3


@dataclass(frozen=True, eq=False)
class Choices:
    """The options of multiple-choice questions, which then are the columns of the logits. `texts` ends in empty ones.

    `swapped(frames, assignment)` puts the questions of some frames to static repeats from other scenes. It gives the
    logits with a frame of the same cluster, and with one of another.
    """

    texts: Shaped[np.ndarray, "clip label"]
    right: Int[np.ndarray, " clip"]
    swapped: Callable[[np.ndarray, np.ndarray], Float[np.ndarray, "2 row label"]]


@dataclass(frozen=True, eq=False)
class Evidence:
    """A model's logits on each clip, and its embedding and logits on the static repeat of each frame.

    `frame_clip` is the number of each frame's clip. Clips with the same name in `scenes` are not independent. With no
    `scenes`, each is a scene of its own.
    """

    class_names: tuple[str, ...]
    labels: Int[np.ndarray, " clip"]
    clip_logits: Float[np.ndarray, "clip label"]
    frame_embeddings: Float[np.ndarray, "frame d"]
    frame_logits: Float[np.ndarray, "frame label"]
    frame_clip: Int[np.ndarray, " frame"]
    scenes: Shaped[np.ndarray, " clip"] | None = None
    choices: Choices | None = None

    @property
    def right(self) -> Int[np.ndarray, " clip"]:
        """The column of each clip's true answer."""
        return self.choices.right if self.choices else self.labels

    @cached_property
    def predicted_names(self) -> pd.Categorical:
        if self.choices:
            return pd.Categorical(self.choices.texts[np.arange(len(self.labels)), self.predictions])
        return pd.Categorical(np.array(self.class_names)[self.predictions], list(self.class_names))

    @cached_property
    def chance(self) -> Float[np.ndarray, " clip"]:
        return 1 / np.isfinite(self.clip_logits).sum(axis=1)

    @cached_property
    def predictions(self) -> Int[np.ndarray, " clip"]:
        return self.clip_logits.argmax(axis=1)

    @cached_property
    def scene_numbers(self) -> Int[np.ndarray, " clip"]:
        if self.scenes is None:
            return np.arange(len(self.labels))
        return np.unique(self.scenes, return_inverse=True)[1]


def top_k_correct(
    logits: Float[np.ndarray, "clip label"], labels: Int[np.ndarray, " clip"], top_k: int
) -> Bool[np.ndarray, " clip"]:
    """Say whether the true class is among the k highest. A tie goes to the earlier class, as it does for argmax."""
    true_logit = logits[np.arange(len(labels)), labels][:, None]
    earlier = np.arange(logits.shape[1]) < labels[:, None]
    ahead = (logits > true_logit) | ((logits == true_logit) & earlier)
    return ahead.sum(axis=1) < top_k


def checked_evidence(class_names: tuple[str, ...], arrays: dict[str, Shaped[np.ndarray, "..."]]) -> Evidence:
    """Turn a user's arrays into evidence. An error names the array and the row that is at fault."""
    require_class_names(class_names)
    _require_shapes_and_finite_numbers(arrays, len(class_names))
    labels = _checked_indices("labels", arrays["labels"], len(class_names), "class list")
    frame_clip = _checked_indices("frame_sequence", arrays["frame_sequence"], len(labels), "clips")
    frame_counts = np.bincount(frame_clip, minlength=len(labels))
    if not frame_counts.all():
        raise InterpError(f"clip {frame_counts.argmin()} has no frame in 'frame_sequence'; add its frames or drop it")
    return Evidence(
        class_names=class_names,
        labels=labels,
        clip_logits=_at_least_float32(arrays["sequence_logits"]),
        frame_embeddings=_at_least_float32(arrays["frame_embeddings"]),
        frame_logits=_at_least_float32(arrays["frame_logits"]),
        frame_clip=frame_clip,
        scenes=_checked_scenes(arrays["scene"], len(labels)) if "scene" in arrays else None,
    )


def _require_shapes_and_finite_numbers(arrays: dict[str, Shaped[np.ndarray, "..."]], classes: int) -> None:
    clips = arrays["labels"].size
    frames = arrays["frame_sequence"].size
    embeddings = arrays["frame_embeddings"]
    width = embeddings.shape[1] if embeddings.ndim > 1 else 1
    shapes = {
        "labels": (clips,),
        "frame_sequence": (frames,),
        "sequence_logits": (clips, classes),
        "frame_logits": (frames, classes),
        "frame_embeddings": (frames, width),
    }
    for name, shape in shapes.items():
        array = arrays[name]
        if array.shape != shape or array.size == 0 or array.dtype.kind not in "fiu":
            raise InterpError(
                f"{name!r} is {array.dtype} {array.shape}; with {clips} clips, {frames} frames and "
                f"{classes} classes it must be numbers of shape {shape}"
            )
        finite = np.isfinite(array).reshape(len(array), -1).all(axis=1)
        if not finite.all():
            raise InterpError(f"{name!r} holds NaN or infinity in row {finite.argmin()}; drop or recompute that row")


def _checked_indices(name: str, values: Shaped[np.ndarray, " row"], limit: int, into: str) -> Int[np.ndarray, " row"]:
    valid = np.isin(values, np.arange(limit))
    if not valid.all():
        row = valid.argmin()
        raise InterpError(
            f"{name!r} holds {values[row]} in row {row}, which is outside the {into}; "
            f"use whole numbers from 0 to {limit - 1}"
        )
    return values.astype(np.int64)


def _at_least_float32(values: Shaped[np.ndarray, "row column"]) -> Float[np.ndarray, "row column"]:
    return values.astype(np.promote_types(values.dtype, np.float32), copy=False)


def _checked_scenes(scenes: Shaped[np.ndarray, "..."], clips: int) -> Shaped[np.ndarray, " clip"]:
    if scenes.shape != (clips,):
        raise InterpError(f"'scene' has shape {scenes.shape}; it must name the scene of each of {clips} clips")
    names = np.array([name.strip() for name in as_text(scenes)])
    empty = pd.isna(scenes) | (names == "")
    if empty.any():
        raise InterpError(f"'scene' is empty in row {empty.argmax()}; give a clip that stands alone a scene of its own")
    return names


def accuracy_table(clips: pd.DataFrame) -> pd.DataFrame:
    """Summarise clips that have a `label`, a `scene`, `correct`, and the share of `still` frames that are correct."""
    rows = []
    for label, own in [(ALL_CLASSES, clips), *clips.groupby("label")]:
        scenes = own["scene"].to_numpy(str)
        video, still = (own[column].to_numpy(float) for column in ("correct", "still"))
        rows.append(
            {"label": label, "clips": len(own)}
            | dict(zip(("accuracy", "low", "high"), rate_interval(video, scenes), strict=True))
            | dict(zip(("still", "still_low", "still_high"), rate_interval(still, scenes), strict=True))
            | dict(zip(("motion_gain", "gain_low", "gain_high"), paired_difference(video, still, scenes), strict=True))
        )
    return pd.DataFrame(rows)


def fit_temperature(logits: Float[np.ndarray, "clip label"], labels: Int[np.ndarray, " clip"]) -> tuple[float, bool]:
    """Find the T that maximises the likelihood of softmax(logits / T), and say whether there is one.

    There is none for a model that is always right (T falls to 0) or no better than chance (T grows without end).
    The logits are then left as they are, with T = 1.
    """
    true_logit = logits[np.arange(len(labels)), labels][:, None]
    margins = logits.astype(np.float64) - true_logit
    finite = np.isfinite(margins)  # A question may have fewer options than another.
    scale = margins[finite].std() or 1.0
    counted = np.where(finite, margins, 0)

    def slope(log_temperature: float) -> float:
        """Differentiate the loss with respect to 1 / T. It is convex in 1 / T, so there is at most one root."""
        return float((softmax(margins / np.exp(log_temperature), axis=1) * counted).sum())

    coldest = np.log(scale / _SEARCH_FACTOR)
    hottest = np.log(scale * _SEARCH_FACTOR)
    if not slope(coldest) > 0 > slope(hottest):
        return 1.0, False
    return float(np.exp(scipy.optimize.brentq(slope, coldest, hottest, xtol=1e-7))), True
