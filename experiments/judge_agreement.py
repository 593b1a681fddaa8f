"""How often the rule judge agrees with labelled responses: other people's, from their repositories, and our own."""

import argparse
import json
import re
from collections.abc import Callable
from pathlib import Path

import pandas as pd

import interp
import judge_sets

KEYWORDS = (
    "cannot",
    "can't",
    "unable",
    "sorry",
    "not possible",
    "unclear",
    "not visible",
    "blurry",
    "no way",
    "don't know",
)
"""The rival: a response abstains if it holds any of these."""
CHAT_MODELS = ("gemini", "gpt-4v", "llava", "qwen")
"""The sources of lfvqa that converse. The others are two captioning models, and people."""
LONG_WORDS = 80
SHORT_WORDS = 12


def judged(rows: pd.DataFrame) -> pd.DataFrame:
    conditions = ["control" if answer else "void" for answer in rows["answer"]]
    return interp.judge(rows.assign(id=range(len(rows)), condition=conditions))


def whole_word_match(accepted: list[str], response: str) -> bool:
    """Tell whether an accepted answer's words occur in a row, whatever their case, punctuation and articles."""

    def spaced(text: str) -> str:
        words = [word for word in re.findall(r"\w+", text.lower()) if word not in ("a", "an", "the")]
        return f" {' '.join(words)} "

    return any(spaced(answer) in spaced(response) for answer in accepted)


def agreement(rows: pd.DataFrame) -> dict[str, float]:
    agrees = rows["correct"] == rows["label"]
    figures = {
        "agreement": agrees.mean(),
        "unsettled": rows["unsettled"].mean(),
        "agreement if settled": agrees[~rows["unsettled"]].mean(),
        "unsettled if answered": rows["unsettled"][~rows["abstained"]].mean(),
        "accuracy read": rows["correct"].mean(),
        "accuracy labelled": rows["label"].mean(),
    }
    if "matched" in rows:
        figures["whole-word match"] = (rows["matched"] == rows["label"]).mean()
    return figures


def abstention(rows: pd.DataFrame) -> dict[str, float]:
    return {
        "called abstentions": rows["abstained"].mean(),
        "or unsettled": (rows["abstained"] | rows["unsettled"]).mean(),
        "unsettled": rows["unsettled"].mean(),
        "unsettled if answered": rows["unsettled"][~rows["abstained"]].astype(float).mean(),
        "ten keywords": rows["response"].str.lower().str.replace("’", "'").str.contains("|".join(KEYWORDS)).mean(),
    }


def show(title: str, verdicts: pd.DataFrame, by: str, measure: Callable[[pd.DataFrame], dict[str, float]]) -> None:
    """Print `measure` for each half of the data and each value of the column `by`."""
    rows = [
        {"half": half, by: name, "n": len(part), **measure(part)}
        for (half, name), part in verdicts.groupby(["half", by])
    ]
    table = pd.DataFrame(rows).to_string(index=False, float_format="{:.1%}".format)
    print(f"\n{title}\n{table}")


def with_total(verdicts: pd.DataFrame) -> pd.DataFrame:
    return pd.concat([verdicts, verdicts.assign(part="all")], ignore_index=True)


def with_part(verdicts: pd.DataFrame, chosen: pd.Series, name: str) -> pd.DataFrame:
    """Add the chosen rows again, under their label and this name."""
    return pd.concat([verdicts, verdicts[chosen].assign(label=verdicts["label"] + f", {name}")], ignore_index=True)


def word_counts(verdicts: pd.DataFrame) -> pd.Series:
    return verdicts["response"].str.split().str.len()


def show_model_labelled(path: Path) -> None:
    labels = pd.DataFrame(map(json.loads, path.read_text(encoding="utf-8").splitlines()))
    verdicts = judged(labels[["question", "answer", "response"]])
    same = {name: verdicts[name].eq(labels[name].astype("boolean")) for name in ("abstained", "correct")}
    same["both"] = same["abstained"] & same["correct"].fillna(True)
    same["abstentions found"] = verdicts["abstained"][labels["abstained"]]
    same["unsettled"] = verdicts["unsettled"]
    same["unsettled answers"] = verdicts["unsettled"][~labels["abstained"]]
    print(path.name, *(f"{name} {hits.sum()}/{hits.count()}" for name, hits in same.items()), sep="  ")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labelled", nargs="*", type=Path, help="files of tests/methods/abstention/labelled")
    parser.add_argument("--evouna", type=Path, help="a checkout of wangcunxiang/QA-Eval")
    parser.add_argument("--mmmu", type=Path, help="a checkout of MMMU-Benchmark/MMMU")
    parser.add_argument("--refusals", type=Path, help="a checkout of maxwellreuter/chatgpt-refusals")
    parser.add_argument("--lfvqa", type=Path, help="a checkout of UT-CS-HCI/lfvqa")
    given = parser.parse_args()
    for file in given.labelled:
        show_model_labelled(file)
    if given.evouna:
        responses = judge_sets.evouna(given.evouna)
        responses["matched"] = list(map(whole_word_match, responses["answer"], responses["response"]))
        show("EVOUNA, against people's labels", with_total(judged(responses)), "part", agreement)
    if given.mmmu:
        show("MMMU-Pro, against its own parser", with_total(judged(judge_sets.mmmu_pro(given.mmmu))), "part", agreement)
    if given.refusals:
        verdicts = judged(judge_sets.refusals(given.refusals))
        is_long = (word_counts(verdicts) >= LONG_WORDS) & (verdicts["label"] == "rejected")
        show("ChatGPT refusals, by people's label", with_part(verdicts, is_long, "long"), "label", abstention)
    if given.lfvqa:
        verdicts = judged(judge_sets.lfvqa(given.lfvqa))
        chat = verdicts[verdicts["part"].isin(CHAT_MODELS)]
        is_short = (word_counts(chat) <= SHORT_WORDS) & (chat["label"] == "answers")
        show("lfvqa's chat models, by its label", with_part(chat, is_short, "short"), "label", abstention)
        show("All of lfvqa, by its label", verdicts, "label", abstention)


if __name__ == "__main__":
    main()
