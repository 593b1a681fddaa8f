"""Workloads with no model, on made-up arrays of the papers' sizes."""

import io
import os
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import faiss
import numpy as np
import pandas as pd
from harness import Workload, close
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from study_workloads import Ran, run

import interp
from interp.core.identity import ModelIdentity
from interp.core.model import Generates
from interp.core.sites import Site
from interp.methods.trove.clusters import k_sweep
from interp.stats.folds import plan_paths
from interp.stats.logistic import fit_logistic

PAIRS = {"occlusion": 202, "chaotic": 500, "occlusion_ill_posed": 202, "chaotic_ill_posed": 500}
D_MODEL = 4096
# The variance of the k-th principal component falls as k ** -slope. The first is what SmolVLM2-256M shows on our clips.
MEASURED_SLOPE, FLAT_SLOPE = 2.4, 1.0


def paper_clips(times: int = 1) -> interp.ClipSet:
    return interp.ClipSet(
        interp.Clip(
            f"{name}{n}{side}", dataset=name, scene=f"{name[0]}{n}", condition=side, question=f"{name}{n}{side}"
        )
        for name, count in PAIRS.items()
        for n in range(times * count)
        for side in ("control", "void")
    )


def paper_layer(clips: interp.ClipSet, seed: int, slope: float) -> np.ndarray:
    rng = np.random.default_rng(seed)
    latent = rng.standard_normal((len(clips), D_MODEL), np.float32)
    latent[clips.column("condition") == "void", 5:50] += 0.3
    latent *= np.arange(1, D_MODEL + 1, dtype=np.float32) ** (-slope / 2)
    return latent @ rng.standard_normal((D_MODEL, D_MODEL), np.float32)


def scikit_learn(features: np.ndarray, void: np.ndarray) -> Pipeline:
    """With its defaults, but for enough steps to converge."""
    return make_pipeline(StandardScaler(), LogisticRegression(max_iter=10_000)).fit(features, void)


def probe_fits() -> Iterator[Workload]:
    """One probe for each dataset at each of three layers."""
    clips = paper_clips()
    void, datasets = clips.column("condition") == "void", clips.column("dataset")

    def alike(ours: list[np.ndarray], expected: list[np.ndarray]) -> None:
        assert min(np.corrcoef(a, b)[0, 1] for a, b in zip(ours, expected, strict=True)) > 0.99

    spectra = ("probe fits, 2,808 clips, d = 4096", MEASURED_SLOPE, 6), ("the same, flat spectrum", FLAT_SLOPE, 3)
    for name, slope, target in spectra:
        layers = [paper_layer(clips, seed, slope) for seed in range(3)]
        fits = [(layer[datasets == each], void[datasets == each], layer[::28]) for layer in layers for each in PAIRS]
        yield Workload(
            name,
            target,
            lambda _, fits=fits: [fit_logistic(x, y, 1.0).scores(others) for x, y, others in fits],
            lambda fits=fits: [scikit_learn(x, y).decision_function(others) for x, y, others in fits],
            alike,
        )


def scikit_learn_cells(clips: interp.ClipSet, features: np.ndarray) -> Iterator[list[tuple[np.ndarray, ...]]]:
    """For each source and target, each fold's conditions, scores and scene numbers. No probe is fitted twice."""
    void, scenes, fitted = clips.column("condition") == "void", clips.column("scene"), {}
    for path in plan_paths(clips, 5, 0):
        folds, scene_of = [], np.unique(scenes[path.whole.rows], return_inverse=True)[1]
        for part, training in path.whole.training.items():
            if (key := training.tobytes()) not in fitted:
                fitted[key] = scikit_learn(features[training], void[training])
            inside = path.whole.parts == part
            scored = path.whole.rows[inside]
            folds.append((void[scored], fitted[key].decision_function(features[scored]), scene_of[inside]))
        yield folds


def bootstrapped(folds: list[tuple[np.ndarray, ...]], draws: int = 1000) -> tuple[float, ...]:
    """The folds' mean AUROC and the ends of its interval."""
    count = max(own.max() for _, _, own in folds) + 1
    weights = [np.ones(count), *np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), draws)]
    aurocs = [np.mean([roc_auc_score(y, s, sample_weight=w[own]) for y, s, own in folds]) for w in weights]
    return aurocs[0], *np.percentile(aurocs[1:], [2.5, 97.5])


def transfer() -> Iterator[Workload]:
    """The loop gives only `auroc`, `low` and `high`; ours also chooses a layer and runs a permutation test."""
    clips = paper_clips()
    layers = [paper_layer(clips, 0, MEASURED_SLOPE)]
    acts = interp.Activations(clips, ModelIdentity("made up", "", 1, D_MODEL), Site(), layers.__getitem__)
    yield Workload(
        "the whole transfer matrix, 1,000 draws",
        25,
        lambda _: interp.probe(acts)[["auroc", "low", "high"]].to_numpy(),
        lambda: [bootstrapped(folds) for folds in scikit_learn_cells(clips, layers[0])],
        close(0.03),  # Our cross-validated intervals are wider by design.
    )


def probe_command() -> Iterator[Workload]:
    yield from probed_noise(list(PAIRS))
    yield from probed_noise(["occlusion", "chaotic"])


def probed_noise(datasets: list[str], layers: int = 37, draws: int = 1000) -> Iterator[Workload]:
    """A whole process, with its nulls, directions and report, against a loop that gives only AUROCs and intervals.

    The loop pools a cell's folds, so that a draw is one call. Its time leaves out imports and reading.
    """
    size = 800 // len(datasets)
    names = np.repeat(datasets, size)
    columns = {
        "dataset": names,
        "scene": [f"{name[0]}{row % size // 2}" for row, name in enumerate(names)],
        "condition": np.tile(["control", "void"], 400),
    }
    values = np.random.default_rng(0).standard_normal((layers, len(names), D_MODEL), np.float32)
    clips = interp.read_activations(columns | {"activations": values[:1]}).clips

    def first_layer() -> list[tuple[float, ...]]:
        pooled = (
            tuple(map(np.concatenate, zip(*folds, strict=True))) for folds in scikit_learn_cells(clips, values[0])
        )
        return [bootstrapped([cell], draws) for cell in pooled]

    def alike(ran: Ran, expected: list[tuple[float, ...]]) -> None:
        """scikit-learn stops short of the optimum, and our cross-validated intervals are wider by design."""
        table = pd.read_csv(io.BytesIO(ran.tables["transfer.csv"])).query("layer == 0")
        assert (np.abs(table[["auroc", "low", "high"]].to_numpy() - expected) < [0.03, 0.07, 0.07]).all()

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "noise.npz")
        np.savez(path, activations=values, **columns)
        yield Workload(
            f"`interp probe` on noise, {layers} × 800 × 4,096, in {len(datasets)} datasets",
            25,
            lambda cache: run(["probe", str(path), "--cache", cache]),
            first_layer,
            alike,
            baseline_share=1 / layers,
        )


def audit_arrays(sequences: int, classes: int, d: int) -> dict[str, np.ndarray]:
    """Eight frames a sequence, scattered around their scene, and a model that is often wrong."""
    rng = np.random.default_rng(0)
    labels, frame_sequence = np.arange(sequences) % classes, np.repeat(np.arange(sequences), 8)
    logits = rng.standard_normal((sequences, classes), np.float32)
    logits[np.arange(sequences), labels] += 3
    embeddings = rng.standard_normal((8 * sequences, d), np.float32)
    scenes = rng.standard_normal((3 * classes, d), np.float32)[rng.integers(0, 3 * classes, sequences)]
    embeddings.reshape(sequences, 8, d)[:] += scenes[:, None]
    return {
        "class_names": np.arange(classes).astype(str),
        "labels": labels,
        "sequence_logits": logits,
        "frame_embeddings": embeddings,
        "frame_logits": rng.standard_normal((8 * sequences, classes), np.float32),
        "frame_sequence": frame_sequence,
    }


def trove() -> Iterator[Workload]:
    arrays = audit_arrays(5000, 100, 512)

    def bare_faiss() -> dict[int, float]:
        units, cosines = arrays["frame_embeddings"].copy(), {}
        faiss.normalize_L2(units)
        for k in k_sweep(100):
            kmeans = faiss.Kmeans(units.shape[1], k, spherical=True, min_points_per_centroid=1)
            kmeans.train(units)
            cosines[k] = kmeans.index.search(units, 1)[0].mean()
        return cosines

    def as_tight(audit: interp.Audit, cosines: dict[int, float]) -> None:
        """The two start from other centroids, so only their objectives can be compared."""
        best = audit.silhouettes.set_index("k")["silhouette"].idxmax()
        assert audit.clusters["similarity"].mean() >= 0.97 * cosines[best]

    yield Workload(
        "TRoVe from arrays, 5,000 × 8 frames", 1 / 1.5, lambda _: interp.audit_arrays(arrays), bare_faiss, as_tight
    )


class Noise(Generates):
    """Stands in for a generative model with 37 layers."""

    sites, batch_size, templates, template_version = (Site(),), 64, ("{}",), "1"
    identity = ModelIdentity("noise", "noise", 37, D_MODEL)

    def __init__(self, d_model: int = D_MODEL) -> None:
        self.identity, self._rng = replace(self.identity, d_model=d_model), np.random.default_rng(0)

    def render(self, prompt: object) -> str:
        return repr(prompt)

    def read(self, inputs: list, *_: object) -> dict[str, np.ndarray]:
        return {str(Site()): self._rng.random((len(inputs), 37, self.identity.d_model), np.float32)}


def reading() -> Iterator[Workload]:
    """Each turn reads layers that were not read before, so that their checksums are always verified."""
    with tempfile.TemporaryDirectory() as folder:
        recorded = interp.record(Noise(), paper_clips(), cache=folder)
        for layer, values in enumerate(recorded):
            np.save(Path(folder, f"{layer}.npy"), values)
        os.sync()  # Or the system is still writing all that while the clock runs.
        acts, turns = interp.record(Noise(), paper_clips(), cache=folder), [iter(range(37)), iter(range(37))]
        yield Workload(
            "reading one cached layer",
            1 / 1.5,
            lambda _: acts[next(turns[0])],
            lambda: np.load(Path(folder, f"{next(turns[1])}.npy")),
            np.testing.assert_array_equal,
        )
