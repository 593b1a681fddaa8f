"""The testbed study: train models with a planted bias, audit each as any other model, and score what is found."""

import json
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import asdict, astuple, replace
from functools import lru_cache, partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from interp.core.digests import digest, file_digest
from interp.core.files import publish
from interp.core.model import Model
from interp.core.progress import tracked
from interp.core.sharing import CLIENT, Share, on_workers
from interp.models.loading import load
from interp.studies.biases import Observed, find_static_biases
from interp.studies.mitigation import mitigate, project_out
from interp.testbed.gates import MIN_GAP, harmed_class, temporal_advantage
from interp.testbed.network import train_network
from interp.testbed.retrieval import precisions, trove_rankings
from interp.testbed.sequences import DIRECTIONS, FEATURES, Configuration, Sequences, draw_sequences, with_bystander
from interp.trove.audit import SIGNIFICANT, Audit
from interp.trove.baselines import baseline_rankings

STRENGTHS, LENGTHS = (0.7, 0.8, 0.9, 0.95), (2, 3, 5, 10)
_TRAINING, _VALIDATION, _HELD_OUT = 1500, 2000, 2000
Result = dict[str, Any]


def grid(seed: int) -> list[Configuration]:
    """All 240 configurations, shuffled so that any first part of the list is a fair sample."""
    configs = [
        Configuration(feature, strength, length, shown, seed)
        for feature, strength, length in product(FEATURES, STRENGTHS, LENGTHS)
        for shown in range(1, length + 1)
    ]
    return [configs[index] for index in np.random.default_rng(seed).permutation(len(configs))]


def run_testbed(out: Path, models: int, mitigated: int, nulls: int, seed: int) -> dict[str, list[Result]]:
    """Go through the grid, at most twice, until `models` pass both gates.

    Each result is a file in `out`, so a run resumes, for as long as the code that decides results is unchanged.
    """
    lengths = [Configuration(FEATURES[0], 0.0, length, 0, seed) for length in LENGTHS]
    tasks = _results(out, task_gate, lengths, "Checking the task")
    temporal = {task["length"] for task in tasks if task["advantage"] >= MIN_GAP}
    configs = [config for config in [*grid(seed), *grid(seed + 1)] if config.length in temporal]
    tried: list[Result] = []
    passed: list[Configuration] = []
    # No more at once than are still needed, so that the same ones are tried with any number of workers.
    while wave := configs[len(tried) : len(tried) + models - len(passed)]:
        tried += _results(out, discovery, wave, f"Auditing biased models ({len(passed)} of {models} have passed)")
        passed = [config for config, result in zip(configs, tried, strict=False) if result["harmed"]]
    return {
        "tasks": tasks,
        "discovery": tried,
        "mitigation": _results(out, mitigation, passed[:mitigated], "Mitigating"),
        "null": _results(out, null_audit, _unbiased(nulls, seed), "Auditing unbiased models"),
    }


def run_share(out: Path, nulls: int, seed: int, share: Share) -> None:
    """One job's part of the first pass through the grid, which `run_testbed` then finds done."""
    configs = share.of(grid(seed))
    results = _results(out, discovery, configs, "Auditing biased models")
    _results(out, mitigation, [c for c, result in zip(configs, results, strict=True) if result["harmed"]], "Mitigating")
    _results(out, null_audit, share.of(_unbiased(nulls, seed)), "Auditing unbiased models")


def _unbiased(count: int, seed: int) -> list[Configuration]:
    unrelated = list(dict.fromkeys(replace(config, strength=0.0) for config in grid(seed)))[:count]
    return unrelated + [Configuration("none", 0.0, LENGTHS[k % len(LENGTHS)], 0, seed + k) for k in range(count // 2)]


def _results(
    out: Path, step: Callable[[Configuration], Result], configs: Sequence[Configuration], description: str
) -> list[Result]:
    folder = out.absolute() / _code_digest() / step.__name__
    paths = {config: folder / ("-".join(map(str, astuple(config))) + ".json") for config in configs}
    missing = [(step, config, path) for config, path in paths.items() if not path.exists()]
    if CLIENT.get() is not None:
        on_workers(description, _keep, missing)
    else:
        for task in tracked(missing, description):
            _keep(*task)
    return [json.loads(path.read_text()) for path in paths.values()]


def _keep(step: Callable[[Configuration], Result], config: Configuration, path: Path) -> None:
    publish(path, json.dumps(asdict(config) | step(config)))


def task_gate(config: Configuration) -> Result:
    draw = partial(_draw, config)
    return {"advantage": temporal_advantage(draw("training", _TRAINING), draw("validation", _VALIDATION), config.seed)}


def discovery(config: Configuration) -> Result:
    network, validation = _trained(config)
    harmed = harmed_class(network, validation)
    if harmed is None:
        return {"harmed": None}
    model, shows = load(network, batch_size=512), validation.shows_feature.ravel()
    with tempfile.TemporaryDirectory() as cache:
        audit = _audit(model, validation, cache)
        assert audit._subject is not None
        observed = Observed(model, audit._subject, audit._subject.clips, cache)
        embeddings, label = observed.sequences.output("embedding"), list(DIRECTIONS).index(harmed)
        rankings = trove_rankings(audit, harmed)
        rankings |= baseline_rankings(observed.evidence(), embeddings, label, audit.temperature, config.seed)
        beside = trove_rankings(_audit(model, with_bystander(validation, _rng(config, "bystander")), cache), harmed)
    rankings |= {f"{method}, with a bystander": ranking for method, ranking in beside.items()}
    return {"harmed": harmed, "methods": {name: precisions(ranking, shows) for name, ranking in rankings.items()}}


def mitigation(config: Configuration) -> Result:
    """Acts on every bias that the audit reports for the harmed class."""
    network, validation = _trained(config)
    model, harmed = load(network, batch_size=512), harmed_class(network, validation)
    unseen = _draw(config, "held out", _HELD_OUT).without(validation, _draw(config, "training", _TRAINING))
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
    """The feature is absent, or is there and tells nothing about the class."""
    network, validation = _trained(config)
    with tempfile.TemporaryDirectory() as cache:
        audit = _audit(load(network, batch_size=512), validation, cache)
    significant = audit.biases[audit.biases["q_value"] < SIGNIFICANT]
    purity = np.bincount(audit.clusters["cluster"], validation.shows_feature.ravel()) / np.bincount(
        audit.clusters["cluster"]
    )
    counts = {"biases": len(audit.biases), "significant": len(significant)}
    correct, carriers = audit.sequences["correct"].to_numpy(), validation.shows_feature.any(axis=1)
    accuracy = {
        "accuracy_with": correct[carriers].mean() if carriers.any() else np.nan,
        "accuracy_without": correct[~carriers].mean(),
    }
    return counts | accuracy | {"on_feature": int((purity[significant["cluster"]] > 0.5).sum())}


@lru_cache
def _code_digest() -> str:
    package = Path(__file__).parents[1]
    patterns = ("testbed/*.py", "trove/*.py", "studies/testbed.py", "studies/mitigation.py", "models/tuning.py")
    return digest([file_digest(path) for pattern in patterns for path in sorted(package.glob(pattern))])[:12]


def _rng(config: Configuration, purpose: str) -> np.random.Generator:
    return np.random.default_rng(int(digest([astuple(config), purpose]), 16))


def _draw(config: Configuration, purpose: str, count: int) -> Sequences:
    return draw_sequences(config, count, _rng(config, purpose))


def _trained(config: Configuration) -> tuple[Any, Sequences]:
    training = _draw(config, "training", _TRAINING)
    network = train_network(training.pixels, training.labels, int(_rng(config, "weights").integers(2**31)))
    return network, _draw(config, "validation", _VALIDATION)


def _audit(model: Model, sequences: Sequences, cache: str) -> Audit:
    return find_static_biases(model, sequences.clips("validation"), classes=list(DIRECTIONS), cache=cache)
