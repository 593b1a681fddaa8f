"""Finding the held-out clips that show a discovered bias."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from interp.core.clips import ClipSet
from interp.core.errors import InterpError
from interp.core.files import Cache
from interp.core.model import Model
from interp.core.seen import remembered, require_unseen
from interp.methods.trove.audit import Audit, AuditInputs
from interp.methods.trove.clusters import nearest_centroids, unit_rows
from interp.methods.trove.evidence import top_k_correct
from interp.methods.trove.recording import AuditRecording
from interp.methods.trove.tuned_prompts import clip_marks
from interp.stats.intervals import rate_interval


class Routing:
    """Which audited and held-out clips touch the clusters of some of an audit's biases.

    A held-out frame belongs to the cluster with the nearest centroid. `groups` holds masks over the held-out clips.
    """

    def __init__(
        self, model: Model, audit: Audit, held_out: ClipSet, biases: Sequence[int] | None, cache: Cache
    ) -> None:
        inputs = audited_inputs(model, audit)
        chosen = chosen_biases(audit, biases)
        self.classes = inputs.classes
        self.top_k = audit._settings.top_k
        self.audited = AuditRecording(model, inputs, cache)
        self.held_out = AuditRecording(model, replace(inputs, clips=held_out), cache)
        require_unseen("the audit", held_out, clip_marks(self.held_out), remembered(clip_marks(self.audited)))

        self.audited_frames_in_cluster = audit.clusters["cluster"].isin(chosen["cluster"]).to_numpy()
        self.audited_in_cluster = clips_with_any(self.audited_frames_in_cluster, self.audited)
        nearest, _ = nearest_centroids(unit_rows(self.held_out.frame_embeddings()), audit._clustering.centroids)
        self.held_out_in_cluster = clips_with_any(np.isin(nearest, chosen["cluster"]), self.held_out)
        if not self.held_out_in_cluster.any():
            raise InterpError("no held-out clip has a frame in the cluster, so nothing would change; add clips")

        harmed_labels = [self.classes.names.index(name) for name in chosen["label"]]
        self.groups = {
            "harmed": self.held_out_in_cluster & np.isin(self.held_out.labels, harmed_labels),
            "in_cluster": self.held_out_in_cluster,
            "overall": np.ones(len(held_out), bool),
        }
        self._scenes = held_out.column("scene")

    def correct(self, logits: Float[np.ndarray, "clip label"]) -> Bool[np.ndarray, " clip"]:
        """Say which held-out clips these logits get right, by the audit's `top_k`."""
        return top_k_correct(logits, self.held_out.labels, self.top_k)

    def rate(self, hits: Bool[np.ndarray, " clip"], among: Bool[np.ndarray, " clip"]) -> tuple[float, float, float]:
        """Return the share of hits among some held-out clips, and its 95% interval over scenes."""
        return rate_interval(hits[among].astype(float), self._scenes[among])


def clips_with_any(frames: Bool[np.ndarray, " frame"], recording: AuditRecording) -> Bool[np.ndarray, " clip"]:
    return np.isin(np.arange(len(recording.labels)), recording.frame_clip[frames])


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
