"""The result of an audit, and the steps that lead to it: calibrate, cluster, score."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, UInt8

from interp.compute.kept_frames import kept_sample
from interp.core import display
from interp.core.arguments import public
from interp.core.classes import Classes
from interp.core.clips import ClipSet
from interp.core.errors import InterpError, require_at_least
from interp.core.identity import ModelIdentity
from interp.methods.trove.clusters import Clustering, find_clusters, k_sweep
from interp.methods.trove.evidence import Evidence, accuracy_table, fit_temperature, top_k_correct
from interp.methods.trove.scores import MIN_ECS, TOO_RARE_OR_COMMON, score_clusters
from interp.stats.permutation import SIGNIFICANT

_BIASES_SHOWN = 5
_COLUMNS_SHOWN = ["label", "mistaken_for", "cluster", "ecs", "sbs", "n_with", "n_without", "q_value", "significant"]


@dataclass(frozen=True, kw_only=True)
class AuditSettings:
    """The options that apply to any audit, of a model or of arrays."""

    top_k: int = 1
    temperature: float | None = None
    clusters: Sequence[int] | None = None
    prevalence_filter: bool = False
    seed: int = 0

    def check(self, classes: int) -> None:
        require_at_least("seed", self.seed, 0)
        if self.clusters:
            require_at_least("clusters", min(self.clusters), 2)
        if not 1 <= self.top_k < classes:
            raise InterpError(f"top_k is {self.top_k}; with {classes} classes it must be from 1 to {classes - 1}")
        if self.temperature is not None and not 0 < self.temperature < math.inf:
            raise InterpError(f"temperature is {self.temperature}; it must be a positive number")


@dataclass(frozen=True, eq=False)
class AuditInputs:
    """The clips and classes that a model was audited on, and where its frames were read.

    `layer` is None where the model's embeddings were clustered.
    """

    clips: ClipSet
    classes: Classes
    layer: int | None
    pooling: str


@dataclass(frozen=True, eq=False)
class Audit:
    """What TRoVe found in one model. `interp.find_static_biases` and `interp.audit_arrays` make one.

    Attributes:
        model: The identity of the model that was audited.
        candidates: A row for every class and cluster that meet, with the `reason` that it is not a bias, if any.
        clusters: A row for every frame: its clip's number (`sequence`), its `position` in that clip, its `cluster`,
            and its cosine `similarity` with the cluster's centroid.
        sequences: A row for every clip: its `label`, its `prediction`, whether that is `correct`, and its `scene`.
        silhouettes: A row for every number of clusters `k` that was tried.
        temperature: What the logits were divided by before the softmax.
    """

    model: ModelIdentity
    candidates: pd.DataFrame
    clusters: pd.DataFrame
    sequences: pd.DataFrame
    silhouettes: pd.DataFrame
    temperature: float
    _class_names: tuple[str, ...]
    _calibrated: bool
    _settings: AuditSettings
    _clustering: Clustering
    _chance: float
    _clips: ClipSet | None  # None for an audit of arrays.
    _inputs: AuditInputs | None  # None for that, and for one of questions.
    _still_logits: Float[np.ndarray, "frame label"]
    _still_correct: Bool[np.ndarray, " frame"]

    def __repr__(self) -> str:
        return f"Audit({self.model.name}: {self.summary})"

    def _repr_html_(self) -> str:
        """Show the summary and the first biases, each with its most typical frames."""
        heading = display.heading(f"{self.model.name}: {self.summary}")
        shown = self.biases.head(_BIASES_SHOWN)
        if shown.empty:
            return heading
        clusters = shown["cluster"].unique().tolist() if self._clips else []
        frames = display.strips((f"cluster {cluster}", self.typical_frames(cluster)) for cluster in clusters)
        return heading + display.table(shown[_COLUMNS_SHOWN]) + frames

    @property
    def biases(self) -> pd.DataFrame:
        """The candidates with ECS above 0.1 and SBS above chance, best first. Those not `significant` are leads."""
        return self.candidates[self.candidates["reason"] == ""].drop(columns="reason").reset_index(drop=True)

    @property
    def accuracy(self) -> pd.DataFrame:
        """A row for all classes, and then one for each: its accuracy on the videos, and on one `still` frame of each.

        `motion_gain` is the first minus the second, and says how much the model needs motion at all.
        """
        still = pd.Series(self._still_correct).groupby(self.clusters["sequence"].to_numpy()).mean()
        return accuracy_table(self.sequences.assign(still=still))

    @property
    def confusion(self) -> pd.DataFrame:
        """A row for each `label` and `prediction` that occur together, with the number of such `clips`."""
        return self.sequences.groupby(["label", "prediction"]).size().reset_index(name="clips")

    @property
    def summary(self) -> str:
        """The result in a sentence or two."""
        correct = self.sequences["correct"]
        top_k = self._settings.top_k
        if correct.all():
            errors = "errors" if top_k == 1 else f"top-{top_k} errors"
            return f"No bias found: the model makes no {errors} on these {len(correct)} clips, so none need a cause."
        sample = f"{len(correct)} clips"
        scenes = self.sequences["scene"].nunique()
        if scenes < len(correct):
            sample += f" from {_counted(scenes, 'scene', 'scenes')}"
        return f"{self._headline()}. Top-{top_k} accuracy is {correct.mean():.1%} on {sample}."

    def _headline(self) -> str:
        biases = self.biases
        if biases.empty:
            thresholds = f"both ECS above {MIN_ECS} and SBS above chance"
            if (self.candidates["reason"] == TOO_RARE_OR_COMMON).any():
                return f"No bias found: the prevalence filter dropped every cluster that has {thresholds}"
            return f"No bias found: no cluster has {thresholds}"
        significant = int(biases["significant"].sum())
        leads = len(biases) - significant
        found = _counted(significant, "static bias", "static biases") if significant else "No bias"
        headline = f"{found} found at q < {SIGNIFICANT}"
        if leads:
            headline += f", and {_counted(leads, 'lead', 'leads')} with too little evidence"
        return headline

    def typical_frames(
        self, cluster: int, *, count: int = 6, mispredicted_label: str | None = None
    ) -> list[UInt8[np.ndarray, "_ _ 3"]]:
        """Find the frames that are nearest to a cluster's centroid, at most one from each clip.

        Args:
            cluster: A value of the `cluster` column.
            count: The most frames to return.
            mispredicted_label: Take frames only from the clips of this class that the model got wrong.

        Returns:
            RGB frames, the nearest first.
        """
        if self._clips is None:
            raise InterpError("this audit was made from arrays, which hold no frames")
        rows = self.clusters[self.clusters["cluster"] == cluster]
        if mispredicted_label is not None:
            wrong = (self.sequences["label"] == mispredicted_label) & ~self.sequences["correct"]
            rows = rows[wrong.to_numpy()[rows["sequence"]]]
        nearest = rows.sort_values("similarity", ascending=False, kind="stable").drop_duplicates("sequence")[:count]
        videos = [self._clips[clip].video for clip in nearest["sequence"]]
        return [
            kept_sample(video, self.model.frames).pixels[position]
            for video, position in zip(videos, nearest["position"], strict=True)
            if video
        ]


def _counted(count: int, singular: str, plural: str) -> str:
    return f"{count} {singular if count == 1 else plural}"


def run_audit(
    evidence: Evidence,
    settings: AuditSettings,
    model: ModelIdentity,
    inputs: AuditInputs | None,
    clips: ClipSet | None = None,
) -> Audit:
    """Fit the temperature, cluster the frames, and score every class in every cluster."""
    classes = evidence.clip_logits.shape[1]
    clips = inputs.clips if inputs else clips
    settings.check(classes)
    if settings.temperature is None:
        temperature, calibrated = fit_temperature(evidence.clip_logits, evidence.right)
    else:
        temperature = settings.temperature
        calibrated = True
    clustering = find_clusters(evidence.frame_embeddings, settings.clusters or k_sweep(classes), settings.seed)
    candidates = score_clusters(
        evidence,
        clustering.assignment,
        temperature=temperature,
        top_k=settings.top_k,
        prevalence_filter=settings.prevalence_filter,
        seed=settings.seed,
    )
    return Audit(
        model=model,
        candidates=candidates,
        clusters=_frame_table(evidence, clustering),
        sequences=_clip_table(evidence, settings.top_k, clips),
        silhouettes=pd.DataFrame(clustering.silhouettes.items(), columns=["k", "silhouette"]),
        temperature=temperature,
        _class_names=evidence.class_names,
        _calibrated=calibrated,
        _settings=settings,
        _clustering=clustering,
        _chance=float(evidence.chance.mean()),
        _clips=clips,
        _inputs=inputs,
        _still_logits=evidence.frame_logits,
        _still_correct=top_k_correct(evidence.frame_logits, evidence.right[evidence.frame_clip], settings.top_k),
    )


def _frame_table(evidence: Evidence, clustering: Clustering) -> pd.DataFrame:
    frames = pd.DataFrame({"sequence": evidence.frame_clip, "cluster": clustering.assignment})
    frames.insert(0, "frame", frames.index)
    return frames.assign(position=frames.groupby("sequence").cumcount(), similarity=clustering.similarity)


def _clip_table(evidence: Evidence, top_k: int, clips: ClipSet | None) -> pd.DataFrame:
    names = np.array(evidence.class_names)
    numbers = np.arange(len(evidence.labels))
    return pd.DataFrame(
        {
            "sequence": numbers,
            "id": clips.column("id") if clips else numbers.astype(str),
            "label": names[evidence.labels],
            "prediction": np.array(evidence.predicted_names, str),
            "correct": top_k_correct(evidence.clip_logits, evidence.right, top_k),
            "scene": numbers.astype(str) if evidence.scenes is None else evidence.scenes,
        }
    )


@public
def compare_audits(audits: Sequence[Audit] | Mapping[str, Audit]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Compare the audits of several models on the same clips.

    Args:
        audits: Two or more audits. Pass `{name: audit}` to name them, or where two models have the same name.

    Returns:
        Two tables. The first has each model's accuracy and bias counts. The second has each class's best ECS + SBS in
        each model. There, `harmed_in_all` marks the classes that have a bias or a lead in every model, and
        `significant_in_all` those that have a significant bias in every model.
    """
    named = dict(audits) if isinstance(audits, Mapping) else {audit.model.name: audit for audit in audits}
    if len(named) < 2 or len(named) < len(audits):
        raise InterpError("a comparison needs two or more audits with different names; pass {name: audit}")
    if len({tuple(sorted(audit.sequences["label"])) for audit in named.values()}) > 1:
        raise InterpError("the audits cover different clips, so their counts cannot be compared; use one clip set")
    by_model = pd.DataFrame(
        {
            "model": name,
            "accuracy": audit.sequences["correct"].mean(),
            "biases": len(audit.biases),
            "significant": int(audit.biases["significant"].sum()),
            "classes_harmed": audit.biases["label"].nunique(),
        }
        for name, audit in named.items()
    )
    best = pd.DataFrame({name: audit.biases.groupby("label")["score"].max() for name, audit in named.items()})
    by_class = best.assign(harmed_in_all=best.notna().all(axis=1)).rename_axis("label").reset_index()
    significant_labels = [set(audit.biases.query("significant")["label"]) for audit in named.values()]
    by_class["significant_in_all"] = by_class["label"].isin(set.intersection(*significant_labels))
    order = ["significant_in_all", "harmed_in_all"]
    return by_model, by_class.sort_values(order, ascending=False, kind="stable", ignore_index=True)
