"""The directions' part of a report."""

from functools import partial

import pandas as pd

from interp.methods.probing import geometry_plots
from interp.report.findings import Findings
from interp.report.sections import Picture, Section, span


def geometry_section(findings: Findings) -> Section:
    tables = findings.tables
    layer = findings.settings["layer"]
    cells = tables["cosines"].query(f"layer == {layer}")
    within = cells.query("a == b")
    between = cells.query("a < b")

    matrix = partial(geometry_plots.cosine_matrix, tables["cosines"], layer=layer)
    by_layer = [partial(geometry_plots.layer_cosines, tables["layer_cosines"], dataset=name) for name in within["a"]]
    components = partial(geometry_plots.principal_components, tables["principal_components"])
    definition = "A direction is the mean of the voids minus the mean of the controls."
    pictures = [
        Picture("cosines", definition, [matrix], (7.0, 5.2)),
        Picture("layer_cosines", "Each dataset's direction, layer against layer.", by_layer, (3.8, 3.0)),
        Picture("principal_components", "Datasets that share a control draw it twice.", [components], (6.5, 4.6)),
    ]
    shown = {}
    if len(between):
        shown["Cosines"] = between
    if "tokens" in tables:
        shown["Tokens"] = token_lists(tables["tokens"])
    caveat = (
        "Noise pulls a cosine toward zero, the more so the lower the reliabilities. Datasets that share control clips "
        "share that noise, which pushes their cosine and its null up; across_halves is free of that."
    )
    return Section("How do the directions lie?", _finding(layer, within, between), pictures, shown, [caveat])


def _finding(layer: int, within: pd.DataFrame, between: pd.DataFrame) -> str:
    sentences = [f"At layer {layer}, a direction's split-half reliability is {span(within['reliability_a'])}."]
    if len(between):
        sentences.append(f"The cosine between two datasets' directions is {span(between['cosine'])}.")
    if tested := between["null_high"].count():
        above = (between["cosine"] > between["null_high"]).sum()
        # A cosine between zero and its null is only one whose shared noise is outweighed by unrelated signals.
        below = (between["cosine"] < between["null_low"].clip(upper=0)).sum()
        sentences.append(f"Of {tested}, {above} lie above their shuffled null, and {below} below it and zero.")
        sentences.append("By chance alone, one in 40 lies above.")
    return " ".join(sentences)


def token_lists(tokens: pd.DataFrame) -> pd.DataFrame:
    """Condense a `promoted_tokens` table to one row of quoted tokens for each direction and effect."""
    keys = [name for name in ("source", "direction_regime", "layer", "effect") if name in tokens]
    lists = tokens.drop_duplicates([*keys, "rank"]).groupby(keys, sort=False)["token"]
    return lists.agg(lambda listed: " ".join(map(repr, listed))).reset_index()
