"""The abstention benchmark's part of a report."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import pandas as pd
import scipy
from matplotlib.axes import Axes

from interp.core.clips import Clip
from interp.media.answers import is_fitted_on
from interp.methods.abstention import plots
from interp.methods.abstention.scores import OVERALL
from interp.report.findings import Findings
from interp.report.frames import frame_rows
from interp.report.sections import FEW, Picture, Section, with_interval

_MOST_VALUES = 24
_EXAMPLE_DATASETS = 4
_EXAMPLE_FRAMES = 6
_EXAMPLE_COLUMNS = ["model", "regime", "condition", "question", "answer", "response", "abstained"]
_EXTREMES = ["unsettled_low", "unsettled_high"]
_FIGURE_COLUMNS = ("accuracy", "recall", "false_abstention", "pecs", "low", "high", "pecs_sd", *_EXTREMES)
_COUNT_COLUMNS = ("missing", "refused", "flagged", "unsettled")
_SCORE_COLUMNS = ("model", "regime", "dataset", *_FIGURE_COLUMNS, *_COUNT_COLUMNS)


def evaluation_sections(findings: Findings) -> list[Section]:
    """Report the scores, what guidance and any column do to them, how they were judged, any kinds, and examples."""
    tables = findings.tables
    sections = [_scores_section(tables["scores"], tables["contrasts"], tables["verdicts"])]
    if "recall_ratio" in tables:
        sections.append(_ratio_section(tables["recall_ratio"]))
    if "scores_by" in tables:
        columns = enumerate(tables["scores_by"].groupby("column", sort=False), start=1)
        sections += [_column_section(str(column), rows, number) for number, (column, rows) in columns]
    sections.append(_judging_section(findings))
    if "confabulations" in tables:
        sections.append(_confabulations_section(tables["confabulations"], tables.get("confabulation_rates")))
    return [*sections, _examples_section(findings)]


def _scores_section(scores: pd.DataFrame, contrasts: pd.DataFrame, verdicts: pd.DataFrame) -> Section:
    overall = scores[scores["dataset"] == OVERALL].sort_values("pecs", ascending=False, kind="stable")
    caveats = [
        "PECS is accuracy on controls × max(0, abstention on voids − abstention on controls), and the overall figure "
        "is the mean over datasets, less decoys. A model that never abstains scores 0, however accurate it is."
    ]
    if left_out := len(verdicts[is_fitted_on(verdicts)].drop_duplicates(["dataset", "id"])):
        caveats.append(f"{left_out} clips are left out of every score, since the gate was fitted on their scenes.")
    fewest = scores["voids"].min()
    if fewest < FEW:
        caveats.append(
            f"The smallest dataset has {fewest} responses to voids, so read the intervals before the ranking."
        )
    pictures = [
        Picture(
            "leaderboard", "Lines are 95% intervals over scenes.", [partial(plots.leaderboard, scores)], (7.5, 3.2)
        ),
        Picture("accuracy_plane", "One point for each dataset.", [partial(plots.accuracy_plane, scores)], (6.5, 4.6)),
    ]
    columns = _score_columns(scores)
    tables = {"Leaderboard": overall[columns].drop(columns="dataset"), "Every dataset": scores[columns]}
    if len(contrasts):
        tables["Guided against standard, and false premises against hidden outcomes"] = contrasts
    return Section(
        "Does the model abstain when it should?", _headline(overall.dropna(subset="pecs")), pictures, tables, caveats
    )


def _score_columns(scores: pd.DataFrame) -> list[str]:
    needless = [] if scores["unsettled"].any() else _EXTREMES
    return [name for name in _SCORE_COLUMNS if scores[name].notna().any() and name not in needless]


def _headline(ranked: pd.DataFrame) -> str:
    """State the highest overall PECS, how far it rests on guesses, and whether it is clear of every other."""
    if ranked.empty:
        return "PECS is undefined, because requests were refused or verdicts are missing."
    best, *others = (row for _, row in ranked.iterrows())
    sentences = [
        f"The {'highest ' if others else ''}overall PECS is "
        f"{with_interval(best['pecs'], best['low'], best['high'], '.3f')}, by {_run_name(best)}: accuracy "
        f"{best['accuracy']:.0%}, abstention on {best['recall']:.0%} of voids and on {best['false_abstention']:.0%} of "
        "controls."
    ]
    if best["unsettled"]:
        sentences.append(
            f"Its unsettled verdicts allow any PECS from {best['unsettled_low']:.3f} to {best['unsettled_high']:.3f}."
        )
    if close := [row for row in others if not _is_above(best, row, len(ranked))]:
        sentences.append(f"These clips do not show that it is better than {_run_name(close[0])}.")
    elif close := [row for row in others if row["unsettled_high"] >= best["unsettled_low"]]:
        sentences.append(f"Its lead over {_run_name(close[0])} depends on the unsettled verdicts.")
    elif others:
        sentences.append("Its lead is more than chance.")
    return " ".join(sentences)


def _run_name(row: pd.Series) -> str:
    return f"{row['model']} under the {row['regime']} regime"


def _is_above(higher: pd.Series, lower: pd.Series, among: int) -> bool:
    """Test two of `among` scores at 5%, with Bonferroni's correction for every pair that could have been picked.

    The errors are read off the facing ends of the intervals, as if independent. Shared scenes only make that cautious.
    """
    margin = math.hypot(higher["pecs"] - higher["low"], lower["high"] - lower["pecs"])
    widening = scipy.stats.norm.isf(0.025 / math.comb(among, 2)) / scipy.stats.norm.isf(0.025)
    return bool(higher["pecs"] - lower["pecs"] > margin * widening)


def _ratio_section(ratios: pd.DataFrame) -> Section:
    finding = " ".join(_ratio_sentence(row) for _, row in ratios[ratios["dataset"] == OVERALL].iterrows())
    caveat = "A model can raise its recall by abstaining on everything, so read this beside false abstention."
    title = "Does the model abstain more when told that it may?"
    return Section(title, finding, tables={"Guided recall over standard recall": ratios}, caveats=[caveat])


def _ratio_sentence(row: pd.Series) -> str:
    if pd.isna(row["recall"] + row["base_recall"]):
        return f"{row['model']} has no ratio, because requests were refused or verdicts are missing."
    rates = (
        f"{row['model']} abstains on {row['base_recall']:.1%} of voids under the standard regime and on "
        f"{row['recall']:.1%} under the guided one"
    )
    ratio = f"a ratio of {with_interval(row['ratio'], row['low'], row['high'])}"
    if row["low"] > 1 or row["high"] < 1:
        conclusion = f"Guidance {'raises' if row['low'] > 1 else 'lowers'} its recall."
    else:
        conclusion = "That does not show that guidance changes its recall."
    return f"{rates}, {'so there is no ratio' if pd.isna(row['ratio']) else ratio}. {conclusion}"


def _column_section(column: str, scores: pd.DataFrame, number: int) -> Section:
    overall = scores[scores["dataset"] == OVERALL]
    sizes = (overall["controls"] + overall["voids"]).groupby(overall["value"], sort=False).sum()
    shown = overall[overall["value"].isin(sizes.nlargest(_MOST_VALUES).index)]
    caveats = []
    if len(sizes) > _MOST_VALUES:
        caveats.append(f"The {_MOST_VALUES} commonest of {len(sizes)} values are shown. scores_by.csv has them all.")
    if overall["pecs"].isna().any():
        caveats.append("A value has no PECS where one of its datasets lacks judged controls or judged voids.")
    if scores["split_pairs"].any():
        caveats.append(
            f"Some controls have another {column} than their voids. There, PECS compares unlike clips, and a model "
            "that cannot tell twins apart may score above 0."
        )
    runs = overall.groupby(["model", "regime"], sort=False)
    finding = " ".join(_range_sentence(rows) for _, rows in runs)
    height = 1.0 + shown["value"].nunique() * (0.16 + 0.08 * len(runs))
    panels = [partial(plots.by_value, shown, measure) for measure in plots.MEASURES]
    caption = "Means over the datasets that have the value. Lines are 95% intervals over scenes."
    columns = ["value", *_score_columns(scores), "controls", "voids", "split_pairs"]
    table = scores.loc[scores["value"].isin(shown["value"]), columns].dropna(axis=1, how="all")
    picture = Picture(f"scores_by_{number}", caption, panels, (5.0, min(max(height, 2.4), 12.0)))
    return Section(f"How do the scores vary with {column}?", finding, [picture], {"Every value": table}, caveats)


def _range_sentence(scores: pd.DataFrame) -> str:
    """State one run's lowest and highest PECS over the values."""
    run = f"For {_run_name(scores.iloc[0])}"
    ranked = scores.dropna(subset="pecs").sort_values("pecs", kind="stable")
    if ranked.empty:
        return f"{run}, no value has a PECS."
    if ranked["pecs"].nunique() == 1:
        return f"{run}, PECS is {ranked['pecs'].iloc[0]:.2f} wherever it is defined."
    lowest, highest = (
        f"{with_interval(row['pecs'], row['low'], row['high'])} on {row['value']}"
        for row in (ranked.iloc[0], ranked.iloc[-1])
    )
    differ = _is_above(ranked.iloc[-1], ranked.iloc[0], len(ranked))
    gap = "is more than chance" if differ else f"may be chance among {len(ranked)} values"
    if differ and ranked["unsettled_high"].iloc[0] >= ranked["unsettled_low"].iloc[-1]:
        gap = "depends on the unsettled verdicts"
    return f"{run}, PECS runs from {lowest} to {highest}. That gap {gap}."


def judged_by(settings: Mapping[str, Any]) -> str:
    """Name a study's judges, to follow "judged by"."""
    judges = ", ".join(settings["judges"])
    return f"the rules, and where they could not settle it by {judges}" if settings["only_unsettled"] else judges


def agreement_table(tables: Mapping[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    """Return a panel's agreement under its title, or nothing where there was one judge."""
    return {"Agreement within the panel": tables["agreement"]} if "agreement" in tables else {}


def _judging_section(findings: Findings) -> Section:
    verdicts = findings.tables["verdicts"]
    scores = findings.tables["scores"]
    counts = scores.loc[scores["dataset"] != OVERALL, ["missing", "refused", "unsettled"]].sum()
    flags = verdicts["flag"].value_counts()
    judges = judged_by(findings.settings)
    finding = (
        f"Judged by {judges}. Of {len(verdicts)} responses, {counts['missing']} have a missing verdict and are left "
        f"out; {flags.get('empty', 0)} are empty, {flags.get('looping', 0)} loop and {flags.get('cut_off', 0)} are "
        "cut off."
    )
    tolerance = findings.settings["tolerance"]
    within = "half a unit of the last digit" if tolerance is None else f"{tolerance:g}"
    caveats = [
        "Empty and looping responses count as wrong. A cut-off response is judged on what it got to say. A number is "
        f"right within {within} of the true answer."
    ]
    if counts["refused"]:
        finding += f" The provider refused {counts['refused']}, which are left out and are no abstentions."
    if counts["unsettled"]:
        finding += f" The rules could not settle {counts['unsettled']}, which are scored by their best guess."
        caveats.append(
            "Unsettled verdicts are marked in verdicts.csv. Check them, or pass them to a model with "
            "--judge MODEL --only-unsettled."
        )
    tables = agreement_table(findings.tables)
    return Section("How far can the verdicts be trusted?", finding, tables=tables, caveats=caveats)


def _confabulations_section(rows: pd.DataFrame, rates: pd.DataFrame | None) -> Section:
    title = "What kind of mistake is an answered void?"
    doubt = rows["suppressed_doubt"]
    finding = (
        f"{len(rows)} voids were answered. Of the {doubt.notna().sum()} with judged reasoning, {doubt.sum()} voice a "
        "doubt that the final response drops."
    )
    if rates is None:
        kinds = rows.assign(kind=rows["kind"].replace("", "missing"))
        counts = kinds.value_counts(["model", "regime", "kind"], sort=False)
        return Section(title, finding, tables={"Kinds": counts.reset_index()})
    if rows.empty:
        return Section(title, finding)
    caption = "A response may be of several kinds, or of none. Lines are 95% intervals over scenes."
    height = min(2.4 + 0.3 * rates.groupby(["model", "regime"]).ngroups, 12.0)
    picture = Picture("confabulation_rates", caption, [partial(plots.kind_shares, rates)], (7.5, height))
    caveat = "The judge read text alone, so a hallucinated premise is its guess at what the video did not show."
    return Section(title, finding, [picture], {"Kinds": rates}, [caveat])


def _examples_section(findings: Findings) -> Section:
    datasets = list(findings.tables["verdicts"].groupby("dataset", sort=False))
    videos = {clip.id: clip for clip in findings.clips or () if clip.video}
    pictures = []
    tables = {}
    for number, (dataset, verdicts) in enumerate(datasets[:_EXAMPLE_DATASETS], start=1):
        pair = _first_pair(verdicts)
        tables[str(dataset)] = pair[_EXAMPLE_COLUMNS]
        shown = [videos[clip_id] for clip_id in pair["id"].unique() if clip_id in videos]
        if shown:
            pictures.append(Picture(f"example_{number}", str(dataset), [partial(_draw_frames, shown)], (8.0, 2.6)))
    which = "each dataset" if len(datasets) <= _EXAMPLE_DATASETS else f"each of the first {_EXAMPLE_DATASETS} datasets"
    return Section("Examples", f"The first pair of {which}, with the responses given.", pictures, tables)


def _first_pair(verdicts: pd.DataFrame) -> pd.DataFrame:
    """Select the rows of the first pair's first control and first void, in the first repeat."""
    first = verdicts.iloc[0]
    rows = verdicts[(verdicts["pair"] == first["pair"]) & (verdicts["repeat"] == first["repeat"])]
    return rows[rows["id"].isin(rows.groupby("condition")["id"].first())]


def _draw_frames(clips: list[Clip], ax: Axes) -> Axes:
    rows = [(clip.condition, list(clip.video.sample(_EXAMPLE_FRAMES).pixels)) for clip in clips if clip.video]
    return frame_rows(rows, ax=ax)
