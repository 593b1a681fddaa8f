"""The probe study's part of a report."""

from functools import partial

import pandas as pd

import interp.plots as plots
from interp.report.sections import Picture, Section, with_interval
from interp.studies.findings import Findings

_FEW_SCENES = 30


def probe_sections(findings: Findings) -> list[Section]:
    transfer, best = findings.tables["transfer"], findings.tables["best_layers"]
    held_out = best[best["selection"] == "held_out"]
    within = held_out["source"] == held_out["target"]
    sections = [_sweep(transfer, held_out[within], findings.settings["site"])]
    if not within.all():
        sections += [_transfer(transfer, best, held_out[~within]), _geometry(findings)]
    return sections


def _span(values: pd.Series) -> str:
    low, high = f"{values.min():.2f}", f"{values.max():.2f}"
    return "undefined" if values.isna().all() else low if low == high else f"from {low} to {high}"


def _sweep(transfer: pd.DataFrame, held_out: pd.DataFrame, site: str) -> Section:
    caveats = [
        "A probe uses whatever separates the clips, such as a visible wall or the wording of a question. A high "
        "AUROC within a dataset does not show that the model represents whether a question can be answered.",
        "Intervals resample the scored scenes and hold the probe fixed, so they leave out the luck of its fit.",
    ]
    if (fewest := transfer["scenes"].min()) < _FEW_SCENES:
        caveats.insert(
            0,
            f"The smallest dataset has {fewest} scenes, and held-out figures use half of them. A single scene can "
            "move an AUROC a long way, so do not rank layers or datasets by these numbers.",
        )
    caption = f"Read at {site}. Bands are 95% intervals over scenes, and the dotted line is chance."
    return Section(
        "Can a probe tell void from control?",
        f"Within a dataset, AUROC on held-out scenes at the chosen layer is {_span(held_out['auroc'])}.",
        [Picture("layer_sweep", caption, [partial(plots.layer_sweep, transfer)], (7.0, 4.0))],
        caveats=caveats,
    )


def _transfer(transfer: pd.DataFrame, best: pd.DataFrame, across: pd.DataFrame) -> Section:
    sweeps = [partial(plots.layer_sweep, transfer, source=source) for source in transfer["source"].unique()]
    finding = f"Across datasets, held-out AUROC is {_span(across['auroc'])}."
    if across["auroc"].notna().any():
        top = across.sort_values("auroc", ascending=False, kind="stable").iloc[0]
        finding += (
            f" The highest is {top['source']} → {top['target']} at layer {top['layer']}: "
            f"{with_interval(top['auroc'], top['low'], top['high'])}."
        )
    return Section(
        "Does the probe carry over to other datasets?",
        finding,
        [
            Picture(
                "transfer_matrix",
                "Each cell's layer is chosen on half of the target's scenes and scored on the other half.",
                [partial(plots.transfer_matrix, transfer)],
                (7.0, 5.2),
            ),
            Picture("transfer_by_layer", "Every source on every target, over all of the target's scenes.", sweeps),
        ],
        {"Best layers": best},
        [
            "No scene is on both sides of a fit. The oracle rows take the maximum over layers, which is biased "
            "upward; report the held-out rows. The highest of many cells is biased upward too.",
            "Two datasets can share a surface cue, such as the style of their unanswerable questions.",
        ],
    )


def _geometry(findings: Findings) -> Section:
    cosines, layer = findings.tables["cosines"], findings.settings["layer"]
    between = cosines[(cosines["layer"] == layer) & (cosines["a"] != cosines["b"])]
    caption = "A direction is the mean of a dataset's voids minus the mean of its controls."
    return Section(
        "Do the datasets share a direction?",
        f"At layer {layer}, the cosine between two datasets' directions is {_span(between['cosine'])}.",
        [Picture("cosines", caption, [partial(plots.cosine_matrix, cosines, layer=layer)], (7.0, 5.2))],
        caveats=[
            "Noise in a small sample pulls cosines toward zero. Datasets that share control clips, as a dataset and "
            "its ill-posed twin do, share that noise, which pushes their cosine up."
        ],
    )
