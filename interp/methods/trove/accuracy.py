"""A model's accuracy on each class, from the videos and from single frames."""

import pandas as pd

from interp.stats.intervals import rate_interval
from interp.stats.ratios import paired_difference

ALL_CLASSES = "all classes"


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
