"""The tracing study's part of a report."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from itertools import groupby

import pandas as pd

from interp.methods.tracing import plots
from interp.methods.tracing.measures import places_in_words, wrong_controls
from interp.methods.tracing.recovery import is_meaningful
from interp.report.findings import Findings
from interp.report.sections import FEW, Picture, Section, in_words, span, with_interval
from interp.stats.permutation import SIGNIFICANT, holm

_MOST = 0.5
"""A patch carries the difference when the interval of what it recovers lies above this."""


def trace_sections(findings: Findings) -> list[Section]:
    tables = {
        name: table.assign(measure=table["measure"] + places_in_words(table)) if "measure" in table else table
        for name, table in findings.tables.items()
    }
    findings = replace(findings, tables=tables)
    knockouts = [_knockout_section(tables["knockout"])] if "knockout" in tables else []
    return [_patching_section(findings), *knockouts, _lens_section(findings)]


def _patching_section(findings: Findings) -> Section:
    table = findings.tables["patching"]
    method = "exact" if (table["method"] == "exact").any() else "gradient"
    shown = table[table["method"] == method]
    sentences = [
        _carriers(rows)
        for _, rows in shown[shown["into"] == shown["into"].iloc[0]].groupby(["dataset", "measure"], sort=False)
    ]
    kinds = shown["component"].str.replace(r"head:\d+", "heads", regex=True)
    pictures = []
    for kind, of_kind in shown.groupby(kinds, sort=False):
        # Heads take the rows of a panel, so each token group has its own.
        keys = ["dataset", "measure", *(["tokens"] if kind == "heads" else []), "into"]
        panels = [
            partial(plots.patching, rows, value="recovered" if is_meaningful(rows).any() else "effect")
            for _, rows in of_kind.groupby(keys, sort=False)
        ]
        caption = (
            f"Patches of the {kind} in the {table['tower'].iloc[0]} tower. Where the twins are too alike, the change "
            "itself is shown. A dot marks a cell whose interval holds 0, and a grey one could not be patched."
        )
        lines = of_kind["component" if kind == "heads" else "tokens"].nunique()
        pictures.append(Picture(f"patching_{kind}", caption, panels, (5.6, 1.6 + 0.22 * max(lines, 4))))
    noted = shown[shown["note"] != ""].drop_duplicates(["dataset", "measure", "note"])
    caveats = [f"{row.dataset}, {row.measure}: {row.note}." for row in noted.itertuples()]
    if "control_replies" in findings.tables and (wrong := wrong_controls(findings.tables["control_replies"])):
        caveats.append(f"The answer is traced only where the control is answered rightly, and {wrong}.")
    if table["n"].max() < FEW:
        caveats.append(f"At most {table['n'].max()} twins were patched in a dataset, so the intervals are wide.")
    caveats.append("Each interval is of one cell, and is not corrected for their number.")
    tables = {}
    if (agreement := findings.tables.get("gradient_agreement")) is not None and not agreement.empty:
        tables["The gradient's estimates beside the exact patches"] = agreement
        caveats.append(f"The gradient's estimates correlate {span(agreement['correlation'])} with the exact effects.")
    elif method == "gradient":
        caveats.append(
            "These are first-order estimates, which can miss large effects. Check the best with exact patches."
        )
    finding = " ".join(sentences)
    return Section("Which tokens carry the difference?", finding, pictures, tables, caveats, conclusion=finding)


def _carriers(rows: pd.DataFrame) -> str:
    first = rows.iloc[0]
    about = f"On {first['dataset']}, for the {first['measure']},"
    rows = rows[is_meaningful(rows)]
    if rows.empty:
        return f"{about} control and void are too alike to trace."
    clear = rows[rows["low"] > _MOST]
    if clear.empty:
        best = rows.iloc[int(rows["recovered"].argmax())]
        share = with_interval(best["recovered"], best["low"], best["high"])
        place = f"{best['component']} of the {best['tokens']} tokens at layer {best['layer']}"
        return f"{about} no patch surely recovers over half of the gap. The most is {share}, from the {place}."
    traced = sorted(set(rows["layer"]))
    places = [
        f"the {component} of the {tokens} tokens at {_layers_in_words(own['layer'], traced)}"
        for (component, tokens), own in clear.groupby(["component", "tokens"], sort=False)
    ]
    return f"{about} over half of the gap is recovered from {in_words(places)}."


def _layers_in_words(layers: Iterable[int], traced: list[int]) -> str:
    """Put layers as `layers 0 to 4 and 9`, where a range holds every traced layer between its ends."""
    chosen = set(layers)
    runs = [list(run) for inside, run in groupby(traced, chosen.__contains__) if inside]
    ranges = [str(run[0]) if len(run) == 1 else f"{run[0]} to {run[-1]}" for run in runs]
    return f"{'layer' if len(chosen) == 1 else 'layers'} {in_words(ranges)}"


def _knockout_section(table: pd.DataFrame) -> Section:
    sentences = []
    panels = []
    for (dataset, measure), rows in table.groupby(["dataset", "measure"], sort=False):
        panels.append(partial(plots.knockout, rows))
        clear = rows[holm(rows["p_value"].fillna(1).to_numpy(float)) < SIGNIFICANT]
        if clear.empty:
            sentences.append(f"On {dataset}, no cut was found to change the {measure}, allowing for their number.")
            continue
        most = clear.iloc[int(clear["effect"].abs().argmax())]
        change = with_interval(most["effect"], most["low"], most["high"])
        sentences.append(
            f"On {dataset}, {len(clear)} of {len(rows)} cuts change the {measure}, allowing for their number. The "
            f"largest change is {change}, on {most['condition']}s, when {most['path']} is cut in blocks "
            f"{most['layer']} to {most['last_layer']}."
        )
    caption = "The change when the second group may not attend to the first. A dot marks a cell whose interval holds 0."
    size = 6.4, 1.5 + 0.38 * len(table.drop_duplicates(["path", "condition"]))
    caveats = [
        "The largest of many effects is overstated.",
        "A cut is unlike any real input, and a path outside its window can make up for it.",
    ]
    pictures = [Picture("knockout", caption, panels, size)]
    return Section("Which attention is needed?", " ".join(sentences), pictures, caveats=caveats)


def _lens_section(findings: Findings) -> Section:
    groups = findings.tables["lens"].groupby(["dataset", "measure"], sort=False)
    sentences = []
    for (dataset, measure), rows in groups:
        last = rows[rows["layer"] == rows["layer"].max()].set_index("condition")
        control, void = (with_interval(*last.loc[each, ["value", "low", "high"]]) for each in ("control", "void"))
        sentences.append(
            f"On {dataset}, layer {rows['layer'].max()} puts the {measure} at {control} for controls and {void} "
            "for voids."
        )
    caption = "Each layer's residual stream, put through the final norm and the unembedding."
    pictures = [Picture("lens", caption, [partial(plots.logit_lens, rows) for _, rows in groups], (5.6, 3.2))]
    if findings.clips is not None:
        maps = findings.tables["lens_map"]
        of_control = maps[maps["id"] == findings.clips[0].id]
        layer = int(of_control["layer"].iloc[int(of_control["log_prob"].argmax())])
        caption = (
            "The log-probability of the answer's first token at each patch of the last frame, for the first twins, at "
            f"the layer where it peaks on the control. The control's question is: {findings.clips[0].question}"
        )
        panels = [partial(plots.lens_map, maps, clip, layer=layer) for clip in findings.clips]
        pictures.append(Picture("lens_map", caption, panels, (3.6, 3.6)))
    caveats = ["Early layers are not in the unembedding's terms, so the lens can miss what they hold."]
    return Section("What would each layer say?", " ".join(sentences), pictures, caveats=caveats)
