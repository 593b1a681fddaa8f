"""The few frames from which a cluster is named, and those that they are compared with."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from interp.compute.kept_frames import kept_sample
from interp.core.clips import Clip, ClipSet
from interp.core.digests import digest
from interp.core.errors import InterpError
from interp.core.frames import Frames, Video
from interp.methods.trove.audit import Audit

# Whether each of a cluster's sampled frames, in turn, checks the name. The others choose it.
_CHECKS = (True, False, True, False, True, True, False, True, False, True, True, False, True)
# An AUROC of 1 on fewer than five scenes a side has an interval that reaches below 0.6.
_FEWEST_CHECKING = 5
_FEWEST_CHOOSING = 3
_FEWEST_SCENES = _FEWEST_CHECKING + _FEWEST_CHOOSING
_NEIGHBOURS_SHARE = 0.4


@dataclass(frozen=True)
class _Still:
    """A video that shows only the frame at `position`, of the `frames` that were sampled from another."""

    video: Video
    frames: int | None
    position: int

    def fingerprint(self) -> str:
        return digest(["still", self.video.fingerprint(), self.frames, self.position])

    def sample(self, count: int | None) -> Frames:
        pixels = kept_sample(self.video, self.frames).pixels
        count = count or len(pixels)
        return Frames(pixels[[self.position] * count], tuple(map(float, range(count))), float(count), count)


def still_clips(audit: Audit, rows: pd.DataFrame, question: str = "") -> ClipSet:
    """Make a clip of each row of `audit.clusters`, which shows that frame to a model of any frame count."""
    if audit._inputs is None:
        raise InterpError("this audit was made from arrays, which hold no frames to name; audit a model on clips")
    stills = []
    for sequence, position in zip(rows["sequence"].tolist(), rows["position"].tolist(), strict=True):
        clip = audit._inputs.clips[sequence]
        assert clip.video is not None
        stills.append(
            Clip(f"{clip.id}#{position}", _Still(clip.video, audit.model.frames, position), question=question)
        )
    return ClipSet(stills)


def shuffled_frames(audit: Audit, seed: int) -> pd.DataFrame:
    """List every frame with its clip's label and scene. Samples are taken from the top, so clusters share frames."""
    frames = audit.clusters.join(audit.sequences[["id", "label", "scene"]], on="sequence")
    return frames.sort_values(["id", "position"]).sample(frac=1, random_state=np.random.default_rng(seed))


def sample_frames(audit: Audit, frames: pd.DataFrame, cluster: int) -> pd.DataFrame:
    """Take some of the `shuffled_frames` that are `inside` a cluster, and a partner for each from outside it.

    No scene is both among the rows that `checks` marks and among the rest. The classes take turns, and a partner is of
    the same class where there is one, so that what sets the two groups apart is not the action.
    """
    inside = frames[frames["cluster"] == cluster].drop_duplicates("scene")
    turns = inside.groupby("label").cumcount().to_numpy()
    inside = inside.iloc[np.argsort(turns, kind="stable")[: len(_CHECKS)]]
    inside = inside.assign(inside=True, checks=_CHECKS[: len(inside)])

    outside = frames[~frames["cluster"].isin(_neighbourhood(audit, cluster))].drop_duplicates(["scene", "label"])
    sample = [inside]
    for label, checks in zip(inside["label"], inside["checks"], strict=True):
        free = outside[~outside["scene"].isin(inside["scene"][inside["checks"] != checks])]
        same_class = free[free["label"] == label]
        partner = (free if same_class.empty else same_class).head(1)
        sample.append(partner.assign(inside=False, checks=checks))
        outside = outside[~outside["scene"].isin(partner["scene"])]
    return pd.concat(sample)


def _neighbourhood(audit: Audit, cluster: int) -> list[int]:
    """List a cluster and those nearest to it, as far as these hold a minority of the other frames.

    k-means often cuts one feature into several clusters, and no true name would tell those apart.
    """
    centroids = audit._clustering.centroids
    sizes = np.bincount(audit.clusters["cluster"], minlength=len(centroids))
    sizes[cluster] = 0
    nearest_first = np.argsort(-centroids @ centroids[cluster], kind="stable")
    return [cluster, *nearest_first[sizes[nearest_first].cumsum() <= _NEIGHBOURS_SHARE * sizes.sum()].tolist()]


def shortage(sample: pd.DataFrame) -> str:
    """Say why a sample is too small to choose and check a name, or nothing if it is not."""
    scenes = int(sample["inside"].sum())
    if scenes < _FEWEST_SCENES:
        return f"too few scenes: the cluster lies in {scenes}, and choosing and checking a name takes {_FEWEST_SCENES}"
    partners = sample["checks"][~sample["inside"]]
    if partners.sum() < _FEWEST_CHECKING or (~partners).sum() < _FEWEST_CHOOSING:
        return "too few scenes have frames unlike the cluster's to compare it with"
    return ""
