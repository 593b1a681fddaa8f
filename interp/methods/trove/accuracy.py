"""A model's accuracy on each class, from the videos and from single frames."""

import pandas as pd

from interp.stats.intervals import difference_interval, effective_trials, rate_interval
from interp.stats.ratios import scene_mean

ALL_CLASSES = "all classes"


def accuracy_table(clips: pd.DataFrame) -> pd.DataFrame:
    """Summarise clips that have a `label`, a `scene`, `correct`, and the share of `still` frames that are correct."""
    rows = []
    for label, own in [(ALL_CLASSES, clips), *clips.groupby("label")]:
        scenes = own["scene"].to_numpy(str)
        video, still = (own[column].to_numpy(float) for column in ("correct", "still"))
        gain, low, high = scene_mean(video - still, scenes)
        if high - low < 1e-9:  # Scenes that are all alike say nothing of how far others may differ.
            trials = effective_trials(own["scene"].value_counts().to_numpy())
            ends = difference_interval(video.mean(keepdims=True), trials, still.mean(keepdims=True), trials)
            low, high = (end.item() for end in ends)
        rows.append(
            {"label": label, "clips": len(own)}
            | dict(zip(("accuracy", "low", "high"), rate_interval(video, scenes), strict=True))
            | dict(zip(("still", "still_low", "still_high"), rate_interval(still, scenes), strict=True))
            | {"motion_gain": gain, "gain_low": max(low, -1.0), "gain_high": min(high, 1.0)}
        )
    return pd.DataFrame(rows)
