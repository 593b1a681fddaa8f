"""What the steering study found and did not find, in plain sentences."""

import pandas as pd

from interp.methods.steering.summaries import FEWEST_RANDOM_DIRECTIONS
from interp.report.findings import Findings
from interp.report.sections import in_words
from interp.stats.permutation import SIGNIFICANT, holm

_PATH = ["source", "target", "direction_regime", "regime"]
_TREATMENTS = {"projection": "with it projected out", "erasure": "with it erased"}
_MOST_ADDED_DEGENERATE = 0.1


def conclusion(findings: Findings) -> str:
    controls = findings.tables["dose_response"].query("condition == 'control' and direction == 'void'")
    sentences = [_against_random(controls, findings.settings["random_directions"]), _damage(controls)]
    sentences += [_in_words(findings.tables, condition) for condition in ("control", "void")]
    return " ".join(filter(None, sentences))


def _is_broken(controls: pd.DataFrame) -> pd.Series:
    """Mark the doses at which text loops, or under half as many controls get a right answer or an abstention."""
    doses = controls.assign(sound=controls["accuracy"] + controls["abstention"])
    measures = doses[["sound", "degenerate"]]
    plain = measures.where(doses["alpha"] == 0, axis=0).groupby([doses[key] for key in _PATH]).transform("first")
    return (doses["sound"] < plain["sound"] / 2) | (doses["degenerate"] > plain["degenerate"] + _MOST_ADDED_DEGENERATE)


def _against_random(controls: pd.DataFrame, count: int) -> str:
    """Name the doses that pass their test, allowing for the number of doses and paths, and leave the text whole."""
    dosed = controls[controls["alpha"] > 0]
    tested = dosed.dropna(subset="p_value")
    if dosed["shift"].isna().all():
        return ""
    if tested.empty:
        return (
            f"Steering was not tested against random directions: that takes {FEWEST_RANDOM_DIRECTIONS} of them, "
            f"where {count} were run, and two scenes."
        )
    passes = ~_is_broken(controls)[tested.index] & (holm(tested["p_value"].to_numpy(float)) < SIGNIFICANT)
    effect = f"the abstention margin of controls more than random directions do ({count} tried)"
    if not passes.any():
        return f"No dose was found to raise {effect} and leave the text whole."
    return f"Allowing for the number of doses and paths, steering raises {effect} at {_doses(passes, tested)}."


def _damage(controls: pd.DataFrame) -> str:
    if len(controls) and controls["degenerate"].isna().all():
        return "No text was generated, so nothing shows whether the model still works at these doses."
    broken = _is_broken(controls)
    return f"Steering breaks the model's answers at {_doses(broken, controls)}." if broken.any() else ""


def _doses(marked: pd.Series, rows: pd.DataFrame) -> str:
    by_dose = marked.groupby(rows["alpha"]).agg(["sum", "size"]).itertuples()
    return in_words(
        f"α = {alpha:g}" + (f" (on {paths} of {total} paths)" if paths < total else "")
        for alpha, paths, total in by_dose
        if paths
    )


def _in_words(tables: dict[str, pd.DataFrame], condition: str) -> str:
    """Give the highest rate of judged abstention with no steering, and under each kind of it that was run."""

    def highest(name: str, doses: str, direction: str = "void") -> float:
        rows = tables[name].query(f"condition == '{condition}' and direction == '{direction}' and {doses}")
        return rows["abstention"].max()

    pushed = f"with the direction {'added' if condition == 'control' else 'subtracted'}"
    rates = {"unsteered": highest("dose_response", "alpha == 0"), pushed: highest("dose_response", "alpha > 0")}
    rates |= {words: highest(name, "alpha > 0") for name, words in _TREATMENTS.items() if name in tables}
    rates["under random directions"] = highest("dose_response", "alpha > 0", "random")
    known = {words: rate for words, rate in rates.items() if pd.notna(rate)}
    if not known:
        return ""
    if not any(known.values()):
        return f"On {condition}s the model never abstains in words, steered or not."
    shares = in_words(f"{rate:.0%} {words}" for words, rate in known.items())
    return f"The share of {condition}s on which it abstains in words is at most {shares}."
