"""The testbed study: train models with a planted bias, audit each as any other model, and score what is found."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np

from interp.core.digests import digest, file_digest, source_digest
from interp.core.files import publish
from interp.core.progress import tracked
from interp.core.sharing import CLIENT, Share, on_workers
from validation.testbed.gates import MIN_GAP
from validation.testbed.steps import Result, discovery, mitigation, null_audit, task_gate
from validation.testbed.videos import FEATURES, Configuration, FrameEncoder

STRENGTHS = (0.7, 0.8, 0.9, 0.95)
LENGTHS = (2, 3, 5, 10)
# Results are kept under a digest of these files, so a change to any of them starts the study afresh.
_DECISIVE_CODE = ("methods/trove/*.py", "models/classifiers/tuning.py")


def grid(seed: int) -> list[Configuration]:
    """List all 240 configurations, shuffled so that any first part of the list is a fair sample."""
    configs = [
        Configuration(feature, strength, length, shown, seed)
        for feature, strength, length in product(FEATURES, STRENGTHS, LENGTHS)
        for shown in range(1, length + 1)
    ]
    return [configs[index] for index in np.random.default_rng(seed).permutation(len(configs))]


def run_testbed(
    out: Path, models: int, mitigated: int, nulls: int, seed: int, encoder: FrameEncoder = "taught"
) -> dict[str, list[Result]]:
    """Go through the grid, at most twice, until `models` pass both gates.

    Each result is a file in `out`, so a run resumes, for as long as the code that decides results is unchanged.
    """
    featureless = [Configuration(FEATURES[0], strength=0.0, length=length, shown=0, seed=seed) for length in LENGTHS]
    tasks = run_step(out, task_gate, _on(encoder, featureless), "Checking the task")
    temporal_lengths = {task["length"] for task in tasks if task["advantage"] >= MIN_GAP}
    configs = [config for config in _on(encoder, [*grid(seed), *grid(seed + 1)]) if config.length in temporal_lengths]
    tried: list[Result] = []
    passed: list[Configuration] = []
    while len(passed) < models and len(tried) < len(configs):
        # No more at once than are still needed, so that the same ones are tried with any number of workers.
        still_needed = models - len(passed)
        wave = configs[len(tried) :][:still_needed]
        tried += run_step(out, discovery, wave, f"Auditing biased models ({len(passed)} of {models} have passed)")
        passed = [config for config, result in zip(configs, tried, strict=False) if result["harmed"]]
    return {
        "tasks": tasks,
        "discovery": tried,
        "mitigation": run_step(out, mitigation, passed[:mitigated], "Mitigating"),
        "null": run_step(out, null_audit, _on(encoder, _unbiased(nulls, seed)), "Auditing unbiased models"),
    }


def run_share(out: Path, nulls: int, seed: int, share: Share, encoder: FrameEncoder = "taught") -> None:
    """Run one job's part of the first pass through the grid, which `run_testbed` then finds done."""
    configs = share.of(_on(encoder, grid(seed)))
    results = run_step(out, discovery, configs, "Auditing biased models")
    passed = [config for config, result in zip(configs, results, strict=True) if result["harmed"]]
    run_step(out, mitigation, passed, "Mitigating")
    run_step(out, null_audit, share.of(_on(encoder, _unbiased(nulls, seed))), "Auditing unbiased models")


def _on(encoder: FrameEncoder, configs: Sequence[Configuration]) -> list[Configuration]:
    return [replace(config, encoder=encoder) for config in configs]


def _unbiased(count: int, seed: int) -> list[Configuration]:
    """List `count` configurations whose feature says nothing about the class, and half as many with no feature."""
    unrelated = list(dict.fromkeys(replace(config, strength=0.0) for config in grid(seed)))[:count]
    featureless = [
        Configuration("none", strength=0.0, length=LENGTHS[k % len(LENGTHS)], shown=0, seed=seed + k)
        for k in range(count // 2)
    ]
    return unrelated + featureless


def run_step(
    out: Path, step: Callable[[Configuration], Result], configs: Sequence[Configuration], description: str
) -> list[Result]:
    """Run a step on each configuration that has no result in `out` yet, and read all their results."""
    code = digest([source_digest(*_DECISIVE_CODE), *map(file_digest, sorted(Path(__file__).parent.glob("*.py")))])
    folder = out.absolute() / code[:12] / step.__name__
    paths = {config: folder / _file_name(config) for config in configs}
    missing = [(step, config, path) for config, path in paths.items() if not path.exists()]
    if CLIENT.get() is not None:
        on_workers(description, _run_and_save, missing)
    else:
        for task in tracked(missing, description):
            _run_and_save(*task)
    return [json.loads(path.read_text()) for path in paths.values()]


def _file_name(config: Configuration) -> str:
    return "-".join(map(str, config.as_json().values())) + ".json"


def _run_and_save(step: Callable[[Configuration], Result], config: Configuration, path: Path) -> None:
    publish(path, json.dumps(config.as_json() | step(config)))
