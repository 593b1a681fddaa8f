"""The verdicts that a testbed model's biases get, beside the truth."""

import tempfile
from dataclasses import replace

import numpy as np
import pandas as pd

from interp.core.classes import Classes
from interp.methods.trove.audit import AuditInputs
from interp.methods.trove.auditing import audit_arrays
from interp.methods.trove.explaining import explain_biases
from interp.methods.trove.verdicts import HARD_SLICE, SHORTCUT
from interp.models.loading import load
from validation.testbed.arrays import audited_arrays
from validation.testbed.gates import harmed_class
from validation.testbed.steps import Result, _draw, _train
from validation.testbed.videos import DIRECTIONS, Configuration


def verdicts(config: Configuration) -> Result:
    """Explain the biases of a model that is unbiased, or whose planted feature harms a class."""
    network = _train(config)
    validation = _draw(config, "validation")
    harmed = harmed_class(network, validation) if config.strength else None
    if config.strength and harmed is None:
        return {"counts": False}
    model = load(network, batch_size=512)
    inputs = AuditInputs(validation.clips("validation"), Classes(tuple(DIRECTIONS), model.templates), None, "all_mean")
    audit = audit_arrays(audited_arrays(network, network.encode_frames(validation.pixels), validation.labels))
    with tempfile.TemporaryDirectory() as cache:
        table = explain_biases(model, replace(audit, model=model.identity, _inputs=inputs), namer=None, cache=cache)
    assignment = audit.clusters["cluster"]
    feature_share = np.bincount(assignment, weights=validation.shows_feature.ravel()) / np.bincount(assignment)
    on_feature = feature_share[table["cluster"]] > 0.5
    is_shortcut = table["verdict"] == SHORTCUT
    return {
        "counts": True,
        "significant bias": bool(table["significant"].any()),
        "shortcut": bool(is_shortcut.any()),
        "shortcut on the feature": bool((is_shortcut & on_feature).any()),
        "and for the harmed class": bool((is_shortcut & on_feature & (table["label"] == harmed)).any()),
        "shortcut elsewhere": bool((is_shortcut & ~on_feature).any()),
        "hard slice": bool((table["verdict"] == HARD_SLICE).any()),
    }


def summarise_verdicts(results: list[Result]) -> pd.DataFrame:
    """Count the models of each kind that have each outcome."""
    table = pd.DataFrame([result for result in results if result["counts"]]).rename(columns={"counts": "models"})
    kinds = np.select([table["strength"] > 0, table["shown"] > 0], ["planted bias", "unrelated feature"], "no feature")
    outcomes = table.loc[:, "models":]
    every_frame = outcomes[(kinds == "planted bias") & (table["shown"] == table["length"])].sum()
    return pd.concat([outcomes.groupby(kinds).sum(), every_frame.to_frame("planted on every frame").T])
