"""Finding the clips that show a discovered bias."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from interp.core.classes import label_numbers
from interp.core.clips import ClipSet
from interp.core.errors import InterpError
from interp.core.files import Cache
from interp.core.model import Model
from interp.core.seen import remembered, require_unseen
from interp.methods.trove.audit import Audit, AuditInputs
from interp.methods.trove.clusters import nearest_centroids, unit_rows
from interp.methods.trove.evidence import top_k_correct
from interp.methods.trove.recording import AuditRecording, FrameRecording
from interp.methods.trove.tuned_prompts import clip_marks
from interp.stats.intervals import rate_interval


class Route(NamedTuple):
    """Some clusters that count as one feature, and the names of the classes that they harm."""

    clusters: Sequence[int]
    harmed: Sequence[str]


class Routing:
    """Which of some routes each clip touches. A frame belongs to the cluster with the nearest centroid.

    A clip has `taken` the route with most of its frames, or -1. `groups` are masks over the clips, for all routes.
    """

    def __init__(
        self, recording: FrameRecording, centroids: Float[np.ndarray, "cluster d"], routes: Sequence[Route], top_k: int
    ) -> None:
        clips, classes = recording.inputs.clips, recording.inputs.classes
        self.recording = recording
        self.scenes = clips.column("scene")
        self.labelled = clips.column("label") != ""
        self._top_k = top_k
        self._labels = np.full(len(clips), -1)
        if self.labelled.any():
            self._labels[self.labelled] = label_numbers(clips[self.labelled], classes)

        nearest, _ = nearest_centroids(unit_rows(recording.frame_embeddings()), centroids)
        frames = np.stack([np.bincount(recording.frame_clip, np.isin(nearest, each.clusters)) for each in routes])
        self.touches = frames > 0
        self.taken = np.where(self.touches.any(axis=0), frames.argmax(axis=0), -1)
        self.harmed = self.touches & [
            np.isin(self._labels, [*map(classes.names.index, each.harmed)]) for each in routes
        ]
        self.groups = {
            "harmed": np.any(self.harmed, axis=0),
            "in_cluster": self.taken >= 0,
            "overall": np.ones(len(clips), bool),
        }

    def correct(self, logits: Float[np.ndarray, "clip label"]) -> Bool[np.ndarray, " clip"]:
        """Say which clips these logits get right. It means nothing for a clip without a label."""
        return top_k_correct(logits, self._labels, self._top_k)

    def rate(self, hits: Bool[np.ndarray, " clip"], among: Bool[np.ndarray, " clip"]) -> tuple[float, float, float]:
        """Return the share of hits among some clips, and its 95% interval over scenes."""
        return rate_interval(hits[among].astype(float), self.scenes[among])


def held_out_routing(
    model: Model, audit: Audit, held_out: ClipSet, biases: Sequence[int] | None, cache: Cache
) -> tuple[AuditRecording, list[int], Routing]:
    """Treat some biases as one feature. Give the audited clips' recording, its clusters, and the routing of others."""
    inputs, chosen = audited_inputs(model, audit), chosen_biases(audit, biases)
    audited, others = (AuditRecording(model, each, cache) for each in (inputs, replace(inputs, clips=held_out)))
    require_unseen("the audit", held_out, clip_marks(others), remembered(clip_marks(audited)))
    clusters = chosen["cluster"].tolist()
    route = Route(clusters, chosen["label"].tolist())
    routing = Routing(others, audit._clustering.centroids, [route], audit._settings.top_k)
    if not routing.touches.any():
        raise InterpError("no held-out clip has a frame in the cluster, so nothing would change; add clips")
    return audited, clusters, routing


def audited_inputs(model: Model, audit: Audit) -> AuditInputs:
    """Return the clips and classes of an audit, having checked that it is of this model."""
    if audit._inputs is None:
        raise InterpError("this audit is of arrays or of questions; use interp.find_static_biases on labelled clips")
    given, audited = model.identity, audit.model
    if (given.weights, given.frames, given.resolution) != (audited.weights, audited.frames, audited.resolution):
        raise InterpError(f"the audit is of {audited}, not {given}; pass the model that was audited")
    return audit._inputs


def chosen_biases(audit: Audit, rows: Sequence[int] | None) -> pd.DataFrame:
    """Give these rows of `audit.biases`, or with None the first that is significant."""
    biases = audit.biases
    if rows is None:
        if not biases["significant"].any():
            way_on = " Audit more scenes, or name a lead's row, as in biases=[0]." if len(biases) else ""
            raise InterpError(f"there is no significant bias to act on. {audit.summary}{way_on}")
        return biases.query("significant").head(1)
    if len(rows) == 0 or not set(rows) <= set(biases.index):
        raise InterpError(f"biases is {list(rows)}; give row numbers of audit.biases, which has {len(biases)} rows")
    return biases.loc[list(rows)]
