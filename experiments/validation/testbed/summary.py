"""The testbed's results as tables."""

from typing import Any

import pandas as pd

from interp.core.errors import InterpError


def summarise(results: dict[str, list[dict[str, Any]]]) -> dict[str, pd.DataFrame]:
    """Tabulate what `run_testbed` returns, as means over models in percent. `projection` sums counts over models."""
    return {
        "task_gate": 100 * pd.DataFrame(results["tasks"]).set_index("length")[["advantage"]],
        **_discovery_tables(results["discovery"]),
        **_mitigation_tables(results["mitigation"]),
        **_null_tables(results["null"]),
    }


def _discovery_tables(results: list[dict[str, Any]]) -> dict[str, Any]:
    passed = [result for result in results if result["harmed"]]
    if not passed:
        raise InterpError("no model passed both gates, so there is nothing to summarise; ask for more models")
    scores = pd.DataFrame(
        {"feature": result["feature"], "method": method, **precisions}
        for result in passed
        for method, precisions in result["methods"].items()
    )
    return {
        "model_gate": pd.DataFrame(results).groupby("feature")["harmed"].agg(tried="size", passed="count"),
        "discovery": scores.drop(columns="feature").groupby("method", sort=False).mean(),
        "checks": 100 * pd.DataFrame(result["checks"] for result in passed).agg(["mean", "min", "max"]),
        **_bystander_tables(passed),
        "p_at_10_by_feature": scores.pivot_table(values="P@10", index="method", columns="feature", sort=False),
    }


def _bystander_tables(passed: list[dict[str, Any]]) -> dict[str, Any]:
    """Score only the models in which the triangle got a cluster of its own, since only there is it a rival."""
    own = [result["methods"] for result in passed if result["checks"]["bystander_clustered"] > 0.5]
    if not own:
        return {}
    scores = pd.concat(pd.DataFrame(methods).filter(like="bystander").T for methods in own)
    return {"bystander_in_own_cluster": scores.groupby(level=0, sort=False).mean().assign(models=len(own))}


def _mitigation_tables(results: list[dict[str, Any]]) -> dict[str, Any]:
    tuning = pd.DataFrame({"model": model, **row} for model, result in enumerate(results) for row in result["tuning"])
    if tuning.empty:
        return {}
    accuracy = 100 * tuning.pivot_table(values="accuracy", index="method", columns="group", sort=False)
    accuracy["models"] = tuning["model"].nunique()
    by_model = tuning.pivot(index="model", columns=["method", "group"], values="accuracy")
    gains = 100 * (by_model["routed"] - by_model["none"])
    projection = pd.DataFrame(row for result in results for row in result["projection"])
    by_draw = projection.groupby(["group", "direction", "draw"])[["n", "errors", "fixed", "broken"]].sum()
    return {
        "tuning": accuracy,
        "routed_gain": gains.agg(["mean", "sem"]),
        "projection": by_draw.groupby(["group", "direction"]).mean(),
    }


def _null_tables(results: list[dict[str, Any]]) -> dict[str, pd.DataFrame]:
    if not results:
        return {}
    nulls = pd.DataFrame(results)
    kind = (nulls["shown"] > 0).map({True: "feature unrelated to the class", False: "no feature"}).rename("null")
    reporting = (nulls[["biases", "significant", "on_feature"]] > 0).add_prefix("any_").assign(models=1)
    accuracy = 100 * nulls[["accuracy_with", "accuracy_without"]].groupby(kind).mean()
    return {"null": reporting.groupby(kind).sum().join(accuracy)}
