"""The probe study's part of a report."""

from functools import partial

import pandas as pd

from interp.core.errors import listing
from interp.methods.probing import conclusions, geometry_plots, plots
from interp.methods.probing.baselines import SHUFFLED, UNTRAINED
from interp.methods.probing.frame_baselines import ONE_FRAME, SHUFFLED_FRAMES
from interp.methods.probing.metrics import CORRELATION, MACRO_AUROC, column_of, metric_of, shuffled_name
from interp.methods.probing.rivals import rivals_section
from interp.methods.probing.token_probe import telling_words
from interp.report.findings import Findings
from interp.report.sections import FEW, Picture, Section, span, with_interval
from interp.stats.permutation import SIGNIFICANT


def probe_sections(findings: Findings) -> list[Section]:
    tables = findings.tables
    held_out = tables["best_layers"].query("selection == 'held_out'")
    within = held_out["source"] == held_out["target"]
    sections = [_sweep_section(findings, held_out[within])]
    if not within.all():
        sections.append(_transfer_section(tables, held_out[~within]))
    if "word_scores" in tables:
        sections.append(_words_section(tables, held_out[within]))
    if len(tables.get("rivals", ())):
        about = "The probe is scored on up to 50 scenes of a dataset, which did not choose its layer."
        sections.append(rivals_section(tables["rivals"], about))
    if "confabulated_transfer" in tables:
        sections.append(_confabulated_section(tables["confabulated_transfer"], tables["confabulated_best_layers"]))
    return [*sections, _fitted_section(findings) if column_of(held_out) else geometry_section(findings)]


def _baseline_warnings(baselines: pd.DataFrame) -> list[str]:
    warnings = []
    for name, rows in baselines[baselines["matches"]].groupby("baseline", sort=False):
        paths = [a if a == b else f"{a} → {b}" for a, b in zip(rows["source"], rows["target"], strict=True)]
        meanings = {SHUFFLED: "cannot be told from chance", UNTRAINED: "may owe nothing to training"}
        meanings |= {SHUFFLED_FRAMES: "may not need the frames' order", ONE_FRAME: "may need only one frame"}
        meaning = meanings.get(str(name), "may rest on a surface cue")
        warnings.append(f"Warning: a probe on {name} matches the model's on {', '.join(paths)}. That result {meaning}.")
    return warnings


def _count_significant(held_out: pd.DataFrame) -> str:
    """Say how many paths beat shuffled conditions. One that has no p-value was not tested, and did not fail."""
    p_values = held_out["corrected_p_value"].dropna()
    if p_values.empty:
        return "No test against chance was run, so there are no p-values."
    passed = (p_values < SIGNIFICANT).sum()
    sentence = f"Allowing for every layer and path, {passed} of {len(p_values)} have p < {SIGNIFICANT}."
    if untested := len(held_out) - len(p_values):
        sentence += f" Another {untested} could not be tested."
    return " ".join([sentence, *conclusions.unsure_sizes(held_out)])


def _standouts(across: pd.DataFrame) -> list[str]:
    """Name the highest path that beats shuffled conditions, and every path that is ranked backwards."""
    name = metric_of(across).column
    sentences = []
    significant = across[conclusions.is_finding(across)]
    if len(significant):
        top = significant.nlargest(1, name).iloc[0]
        sentences.append(
            f"The highest finding is {top['source']} → {top['target']} at layer {top['layer']}: "
            f"{with_interval(top[name], top['low'], top['high'])}."
        )
    inverted = [
        f"{row['source']} → {row['target']} ({row['inverted_' + name]:.2f} at layer {row['inverted_layer']})"
        for _, row in across[across["corrected_inverted_p_value"] < SIGNIFICANT].iterrows()
    ]
    if inverted:
        how = "in reverse order" if column_of(across) else "with voids below controls"
        sentences.append(f"Transfer is inverted at p < {SIGNIFICANT}, {how}: {', '.join(inverted)}.")
    return sentences


def _sweep_section(findings: Findings, held_out: pd.DataFrame) -> Section:
    tables = findings.tables
    transfer = tables["transfer"]
    baselines = tables["baselines"].query("source == target")
    best = tables["best_layers"].query("source == target")
    metric, column = metric_of(transfer), column_of(transfer)
    finding = (
        f"Within a dataset, {metric.name} on held-out scenes at the chosen layer is {span(held_out[metric.column])}. "
        f"{_count_significant(held_out)}"
    )

    caption = f"Read at {findings.settings['site']}, and cross-validated by scene. The dotted line is chance."
    if transfer["low"].notna().any():
        caption += " The model's band is a 95% interval over scenes."
    panels = [
        partial(plots.layer_sweep, transfer, target=dataset, baselines=tables["baseline_transfer"])
        for dataset in transfer["target"].unique()
    ]

    caveats = _baseline_warnings(baselines)
    if "duplicates" in findings.settings:
        caveats.append(f"Warning: {findings.settings['duplicates']}.")
    fewest = transfer["scenes"].min()
    if fewest < FEW:
        caveats.append(
            f"The smallest dataset has {fewest} scenes, and held-out figures use half of them. A single scene can "
            "move a figure a long way, so do not rank layers or datasets by these numbers."
        )
    if column:
        caveats += _column_caveats(findings)
    else:
        caveats.append(
            "A probe uses whatever separates the clips, such as a visible wall, the wording of a question, or that the "
            "question names something in the picture. A high AUROC within one dataset does not show a general sense of "
            "what can be answered, nor that the model makes any use of it."
        )
    shown = {"Best layers": best.drop(columns=best.filter(like="inverted_").columns), "Baselines, held out": baselines}
    pictures = [Picture("layer_sweep", caption, panels, (5.4, 3.8) if len(panels) > 1 else (6.4, 4.0))]
    conclusion = conclusions.within_datasets(held_out, baselines)
    title = f"Can a probe predict {column}?" if column else "Can a probe tell void from control?"
    return Section(title, finding, pictures, _unlabelled(shown), caveats, conclusion=conclusion)


def _column_caveats(findings: Findings) -> list[str]:
    """Say how the column was read and scored, and what was left out."""
    settings = findings.settings
    column, classes = settings["predict"], settings["classes"]
    within = findings.tables["transfer"].query("source == target")
    if metric_of(within) is CORRELATION:
        reading = "a number. Pearson's r ignores the predictions' offset and scale; r2 in transfer.csv does not."
    elif metric_of(within) is MACRO_AUROC:
        reading = f"{len(classes)} classes: {listing(classes)}. Macro AUROC is the mean of each one's against the rest."
        if (fewest := within["classes"].min()) < len(classes):
            reading += f" In one dataset only {fewest} of them could be scored; see classes in transfer.csv."
    else:
        reading = f"two classes, and the probe scores {classes[1]!r} above {classes[0]!r}."
    caveats = [f"The column {column} was read as {reading}"]
    if settings["left_out"]:
        caveats.append(
            f"Clips left out: {settings['left_out']}, because the column is blank there, or differs in too few scenes "
            "of their dataset."
        )
    cue = "A probe uses whatever goes with the column in these clips. It does not show that the model makes use of it."
    return [*caveats, cue]


def _unlabelled(tables: dict[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    """Drop the columns that only repeat what the section says."""
    return {name: table.drop(columns=["predict", "metric"], errors="ignore") for name, table in tables.items()}


def _fitted_section(findings: Findings) -> Section:
    finding = (
        f"At layer {findings.settings['layer']}, probe_scores.csv scores each clip by a probe that never saw its "
        "scene. The folder probe_directions has the weights of the default probe, fitted on the whole of each dataset."
    )
    shown = {"Tokens": token_lists(findings.tables["tokens"])} if "tokens" in findings.tables else {}
    return Section("What did the probes learn?", finding, tables=shown)


def _transfer_section(tables: dict[str, pd.DataFrame], across: pd.DataFrame) -> Section:
    transfer = tables["transfer"]
    baselines = tables["baselines"].query("source != target")
    metric, shuffled = metric_of(transfer), shuffled_name(transfer)
    sentences = [
        f"Across datasets, held-out {metric.name} is {span(across[metric.column])}.",
        _count_significant(across),
        *_standouts(across),
    ]

    matrix_caption = "Each cell's layer is chosen on half of the target's scenes and scored on the other half."
    sweeps_caption = "Every source on every target, over all of the target's scenes."
    if transfer["null_low"].notna().any():
        sweeps_caption += f" The grey band holds 95% of the probes refitted on shuffled source {shuffled}."
    sweeps = [partial(plots.layer_sweep, transfer, source=source) for source in transfer["source"].unique()]
    pictures = [
        Picture("transfer_matrix", matrix_caption, [partial(plots.transfer_matrix, transfer)], (7.0, 5.2)),
        Picture("transfer_by_layer", sweeps_caption, sweeps),
    ]

    by_source = tables["source_layers"].query("source != target").dropna(axis="columns", how="all")
    shown = {
        "Means by what changes between source and target": tables["transfer_means"],
        "Best layers": tables["best_layers"].query("source != target"),
        "At the layer that the source alone chooses": by_source,
        "Baselines, held out": baselines,
    }
    caveats = [
        *_baseline_warnings(baselines),
        "Where a target is easy to separate, even a probe that has learnt nothing ranks it well at some layer. "
        f"{metric.name[0].upper()}{metric.name[1:]} and its interval do not allow for that. The p-value does: it must "
        f"beat shuffles of the source's {shuffled} as well as of the target's.",
        "No scene is on both sides of a fit. The oracle rows take the maximum over layers, which is biased "
        "upward; report the held-out rows. The highest of many cells is biased upward too.",
    ]
    if "classes" in transfer and transfer["classes"].nunique() > 1:
        caveats.append("A path is scored on the classes that both datasets hold; classes in transfer.csv counts them.")
    title = "Does the probe carry over to other datasets?"
    conclusion = conclusions.across_datasets(across, baselines)
    return Section(title, " ".join(sentences), pictures, _unlabelled(shown), caveats, conclusion=conclusion)


def _words_section(tables: dict[str, pd.DataFrame], pooled: pd.DataFrame) -> Section:
    best, voids = tables["word_layers"], tables["word_scores"].query("condition == 'void'")
    finding = (
        f"A probe that scores each token of the question, and a clip by its highest, has a held-out AUROC of "
        f"{span(best.query('source == target')['auroc'])} within a dataset, where the probe above has "
        f"{span(pooled['auroc'])}. There are {len(voids)} voids. {telling_words(voids)}"
    )
    shown = voids.nlargest(10, "score")[["id", "question", "word", "score"]]
    caveat = "Five layers were tried, and there is no test against chance. word_scores.csv has every clip's word."
    return Section("Which word tells?", finding, [], {"Best layers": best, "The surest voids": shown}, [caveat])


def _confabulated_section(transfer: pd.DataFrame, best: pd.DataFrame) -> Section:
    held_out = best.query("selection == 'held_out'")
    caption = "Fitted and scored on the voids that the model answered, and on their controls."
    return Section(
        "Does the probe see the voids that the model answered anyway?",
        f"On those alone, held-out AUROC is {span(held_out['auroc'])}. {_count_significant(held_out)}",
        [Picture("confabulated_matrix", caption, [partial(plots.transfer_matrix, transfer)], (7.0, 5.2))],
        {"Best layers": best},
        [f"The smallest dataset keeps {transfer['scenes'].min()} scenes."],
    )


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
