"""Whether the audit's q-values and intervals mean what they say, on windows cut from longer videos."""

from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Int

from interp.core.errors import require_choice
from interp.core.progress import tracked, unreported
from interp.methods.trove.auditing import audit_arrays
from interp.stats.permutation import SIGNIFICANT

DESIGNS = ("whole videos", "uneven videos", "runs of windows", "chance errors")
_CLASSES = ("a", "b", "c", "d")
_SCENERIES = 8
_WINDOWS = 10
_WINDOWS_A_RUN = 4
_ERROR_RATE = 0.2


def windows(videos: int, design: str, seed: int, harm: float = 0.0) -> dict[str, Any]:
    """Draw arrays for `audit_arrays`: ten windows of each video, each showing one of eight sceneries.

    In `whole videos`, a video's windows all have its scenery and its prediction. In `uneven videos` there are from 1
    to 19 of them. In `runs of windows`, scenery and prediction each change about every four windows. With `chance
    errors`, a video has one scenery and each window a prediction of its own.

    Scenery 0 makes the share `harm` of class a be taken for class b. No other error depends on the scenery.
    """
    require_choice("design", design, DESIGNS)
    rng = np.random.default_rng(seed)
    lengths = rng.integers(1, 2 * _WINDOWS, videos) if design == "uneven videos" else _WINDOWS
    video = np.repeat(np.arange(videos), lengths)
    # Windows with the same number in one of these share their scenery, or their prediction.
    scenery_group = video
    error_group = video
    if design == "runs of windows":
        scenery_group = _runs(video, rng)
        error_group = _runs(video, rng)
    elif design == "chance errors":
        error_group = np.arange(len(video))
    labels = video % len(_CLASSES)
    scenery = rng.integers(0, _SCENERIES, len(video))[scenery_group]
    luck = rng.random(len(video))[error_group]
    mistaken = (labels + rng.integers(1, len(_CLASSES), len(video))[error_group]) % len(_CLASSES)
    predicted = np.where(luck < _ERROR_RATE, mistaken, labels)
    predicted[(scenery == 0) & (labels == 0) & (luck < harm)] = 1
    logits = 3 * np.eye(len(_CLASSES))[predicted] + rng.random((len(video), len(_CLASSES)))
    return {
        "class_names": np.array(_CLASSES),
        "labels": labels,
        "sequence_logits": logits,
        "frame_embeddings": np.eye(_SCENERIES)[scenery] + 0.02 * rng.standard_normal((len(video), _SCENERIES)),
        "frame_logits": logits,  # Static repeats agree with their clip, so SBS filters nothing out.
        "frame_sequence": np.arange(len(video)),
        "scene": video,
    }


def _runs(video: Int[np.ndarray, " window"], rng: np.random.Generator) -> Int[np.ndarray, " window"]:
    """Number runs of neighbouring windows, none of which spans two videos."""
    starts = (np.diff(video, prepend=-1) > 0) | (rng.random(len(video)) < 1 / _WINDOWS_A_RUN)
    return np.cumsum(starts) - 1


def audit_calibration(seeds: range, videos: int, design: str, harm: float = 0.0) -> dict[str, float]:
    """Audit `windows` once for each seed.

    Returns:
        The share of audits with any q under 0.05 (`any_q`), the share that find the planted bias (`found`), and the
        share of ECS intervals that hold 0 (`covers`).
    """
    rows = []
    for seed in tracked(seeds, "Simulating audits"):
        arrays = windows(videos, design, seed, harm)
        with unreported():
            audit = audit_arrays(arrays, clusters=[_SCENERIES, _SCENERIES + 2, _SCENERIES + 4], seed=seed)
        cells = audit.candidates.dropna(subset="ecs")
        planted = audit.clusters["cluster"][arrays["frame_embeddings"].argmax(axis=1) == 0]
        rows.append(
            {
                "any_q": (cells["q_value"] < SIGNIFICANT).any(),
                "found": (cells["significant"] & (cells["label"] == "a") & cells["cluster"].isin(planted)).any(),
                "covers": ((cells["ecs_low"] <= 0) & (cells["ecs_high"] >= 0)).mean(),
            }
        )
    return {str(name): float(value) for name, value in pd.DataFrame(rows).mean().items()}
