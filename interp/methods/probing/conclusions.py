"""What the probe study found and did not find, in plain sentences."""

import pandas as pd

from interp.core.errors import listing
from interp.methods.probing.baselines import SHUFFLED
from interp.methods.probing.metrics import column_of, metric_of
from interp.report.sections import in_words, span, with_interval
from interp.stats.permutation import SIGNIFICANT

_MOST_PATHS = 4


def within_datasets(held_out: pd.DataFrame, baselines: pd.DataFrame) -> str:
    """Conclude from the rows of `best_layers` and `matching_baselines` whose source is their target."""
    clear, matched, chance = _sorted_paths(held_out, baselines)
    metric, column = metric_of(held_out), column_of(held_out)
    claim = f"predict {column}" if column else "tell the questions that cannot be answered from those that can"
    sentences = []
    if len(clear):
        sentences.append(
            f"In {in_words(clear['target'])}, the model's activations {claim}: on held-out scenes, "
            f"{'a' if column else 'a linear'} probe's {metric.name} is {span(clear[metric.column])}. "
            f"{_best_baseline(clear, baselines)}"
        )
    if len(matched):
        sentences.append(
            f"In {in_words(matched['target'])}, a probe beats chance but a baseline does as well, so it may read no "
            "more than a surface cue."
        )
    if len(chance):
        sentences.append(f"In {in_words(chance['target'])}, no probe was shown to beat chance on held-out scenes.")
    return " ".join(sentences)


def across_datasets(held_out: pd.DataFrame, baselines: pd.DataFrame) -> str:
    """Conclude from the rows whose source is not their target."""
    clear, matched, chance = _sorted_paths(held_out, baselines)
    tested = len(clear) + len(matched) + len(chance)
    if not tested:
        return ""
    if clear.empty:
        return "No probe was found to carry over to another dataset better than chance and any baselines."
    best_first = clear.sort_values(metric_of(held_out).column, ascending=False, kind="stable")
    paths = listing(best_first["source"] + " → " + best_first["target"], _MOST_PATHS)
    return (
        f"Allowing for the number of paths, a probe carries over to another dataset on {len(clear)} of {tested}: "
        f"{paths}. {_best_baseline(clear, baselines)}"
    )


def is_finding(held_out: pd.DataFrame) -> pd.Series:
    """Mark the paths that pass their test, and whose held-out interval lies above chance."""
    return (held_out["corrected_p_value"] < SIGNIFICANT) & (held_out["low"] > metric_of(held_out).chance)


def unsure_sizes(held_out: pd.DataFrame) -> list[str]:
    """Explain a small p-value that stands beside an interval which holds chance."""
    metric = metric_of(held_out)
    unsure = held_out[(held_out["p_value"] < SIGNIFICANT) & ~(held_out["low"] > metric.chance)]
    if unsure.empty:
        return []
    cases = [
        f"{row['target'] if row['source'] == row['target'] else row['source'] + ' → ' + row['target']} has "
        f"p = {row['p_value']:.2g} and {with_interval(row[metric.column], row['low'], row['high'])}"
        for _, row in unsure.head(_MOST_PATHS).iterrows()
    ]
    more = f", and {len(unsure) - _MOST_PATHS} more are alike" if len(unsure) > _MOST_PATHS else ""
    return [
        f"A small p-value can stand beside an interval that holds chance: {in_words(cases)}{more}. The p-value asks "
        "whether any layer ranks better than chance, and it gains from comparing the clips of one scene. The interval "
        "is of the one layer that was chosen, and compares clips of all scenes. Such a path may hold a signal, but "
        "does not count as a finding."
    ]


def _sorted_paths(held_out: pd.DataFrame, baselines: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Sort the tested paths into findings clear of every baseline, findings that one matches, and the rest."""
    tested = held_out.dropna(subset=["p_value", metric_of(held_out).column])
    found = is_finding(tested)
    matched = _on_paths(tested, baselines[baselines["matches"]])
    return tested[found & ~matched], tested[found & matched], tested[~found]


def _on_paths(rows: pd.DataFrame, paths: pd.DataFrame) -> pd.Series:
    wanted = set(zip(paths["source"], paths["target"], strict=True))
    return pd.Series([path in wanted for path in zip(rows["source"], rows["target"], strict=True)], rows.index, bool)


def _best_baseline(paths: pd.DataFrame, baselines: pd.DataFrame) -> str:
    name = metric_of(paths).column
    rivals = baselines[_on_paths(baselines, paths) & (baselines["baseline"] != SHUFFLED)].dropna(subset=name)
    if rivals.empty:
        return "No baseline could be run to rule out a surface cue."
    best = rivals.nlargest(1, name).iloc[0]
    return f"The best baseline, {best['baseline']}, reaches {best[name]:.2f}."
