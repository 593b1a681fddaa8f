"""What is measured on one configuration of the testbed."""

import tempfile
from typing import Any

import numpy as np

from interp.core.digests import digest
from interp.core.model import Model
from interp.methods.trove.audit import Audit
from interp.methods.trove.auditing import audit_arrays, find_static_biases
from interp.methods.trove.evidence import checked_evidence
from interp.methods.trove.mitigation import mitigate, project_out
from interp.models.loading import load
from validation.testbed.arrays import audited_arrays
from validation.testbed.baselines import baseline_rankings
from validation.testbed.bystander import share_changed_by_paint, share_clustered, triangle_frames, with_bystander
from validation.testbed.gates import harmed_class, temporal_advantage
from validation.testbed.network import MotionNetwork, train_network
from validation.testbed.retrieval import precisions, trove_rankings
from validation.testbed.videos import DIRECTIONS, SOUTH, Configuration, Videos, draw_videos

# The number of videos drawn for each purpose. A purpose's name also seeds its draw.
_VIDEOS = {"training": 1500, "validation": 2000, "held out": 2000}
_BATCH = 512
Result = dict[str, Any]


def task_gate(config: Configuration) -> Result:
    """Measure whether the task needs more than one frame."""
    training, validation = _draw(config, "training"), _draw(config, "validation")
    return {"advantage": temporal_advantage(training, validation, config.seed, config.encoder)}


def discovery(config: Configuration) -> Result:
    """Train a model and, if the feature harms a class, score how well each method finds the feature's frames."""
    network = _train(config)
    validation = _draw(config, "validation")
    harmed = harmed_class(network, validation)
    if harmed is None:
        return {"harmed": None}
    label = list(DIRECTIONS).index(harmed)
    frames = network.encode_frames(validation.pixels)
    arrays = audited_arrays(network, frames, validation.labels)
    audit = audit_arrays(arrays)
    evidence = checked_evidence(tuple(DIRECTIONS), arrays)
    rankings = trove_rankings(audit, harmed) | baseline_rankings(
        evidence, embeddings=network(frames).numpy(), label=label, temperature=audit.temperature, seed=config.seed
    )
    triangle = triangle_frames(validation, _rng(config, "bystander"))
    bystander_audit = audit_arrays(with_bystander(arrays, triangle))
    for method, ranking in trove_rankings(bystander_audit, harmed).items():
        rankings[f"{method}, with a bystander"] = ranking
    shows_feature = validation.shows_feature.ravel()
    scores = {method: precisions(ranking, shows_feature) for method, ranking in rankings.items()}
    wrong = evidence.predictions != validation.labels
    has_feature = validation.shows_feature.any(axis=1)
    mistakes = evidence.predictions[wrong & has_feature & (validation.labels == label)]
    checks = {
        "accuracy_without": 1 - wrong[~has_feature].mean(),
        "errors_to_south": (mistakes == SOUTH).mean(),
        "bystander_clustered": share_clustered(bystander_audit, triangle),
        "changed_by_paint": share_changed_by_paint(network, validation, frames, triangle),
    }
    return {"harmed": harmed, "methods": scores, "checks": checks}


def mitigation(config: Configuration) -> Result:
    """Tune prompts for, and project out, every bias that the audit reports for the harmed class."""
    network = _train(config)
    validation = _draw(config, "validation")
    harmed = harmed_class(network, validation)
    model = load(network, batch_size=_BATCH)
    unseen = _draw(config, "held out").without(validation, _draw(config, "training"))
    with tempfile.TemporaryDirectory() as cache:
        audit = _audit(model, validation, cache)
        rows = audit.biases.index[audit.biases["label"] == harmed].tolist()
        if not rows:
            return {"tuning": [], "projection": []}
        clips = unseen.clips("held-out")
        tuning = mitigate(model, audit, clips, biases=rows, cache=cache)
        projection = project_out(model, audit, clips, biases=rows, cache=cache)
    return {"tuning": tuning.to_dict("records"), "projection": projection.to_dict("records")}


def null_audit(config: Configuration) -> Result:
    """Audit a model whose feature is absent, or is there and tells nothing about the class."""
    network = _train(config)
    validation = _draw(config, "validation")
    audit = audit_arrays(audited_arrays(network, network.encode_frames(validation.pixels), validation.labels))
    significant = audit.biases.query("significant")
    assignment = audit.clusters["cluster"]
    feature_share = np.bincount(assignment, weights=validation.shows_feature.ravel()) / np.bincount(assignment)
    correct = audit.sequences["correct"].to_numpy()
    has_feature = validation.shows_feature.any(axis=1)
    return {
        "biases": len(audit.biases),
        "significant": len(significant),
        "accuracy_with": correct[has_feature].mean() if has_feature.any() else np.nan,
        "accuracy_without": correct[~has_feature].mean(),
        "on_feature": int((feature_share[significant["cluster"]] > 0.5).sum()),
    }


def _rng(config: Configuration, purpose: str) -> np.random.Generator:
    return np.random.default_rng(int(digest([list(config.as_json().values()), purpose]), 16))


def _draw(config: Configuration, purpose: str) -> Videos:
    return draw_videos(config, _VIDEOS[purpose], _rng(config, purpose))


def _train(config: Configuration) -> MotionNetwork:
    training = _draw(config, "training")
    seed = int(_rng(config, "weights").integers(2**31))
    return train_network(training.pixels, training.labels, seed, config.encoder)


def _audit(model: Model, videos: Videos, cache: str) -> Audit:
    return find_static_biases(model, videos.clips("validation"), classes=list(DIRECTIONS), cache=cache)
