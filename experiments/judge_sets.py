"""Other people's labelled responses, as tables of `question`, `answer`, `response` and `label`.

Each reader takes a checkout of the repository that its docstring names.
"""

import ast
import hashlib
import json
from pathlib import Path
from string import ascii_uppercase

import pandas as pd

_EVOUNA_SYSTEMS = ("fid", "gpt35", "chatgpt", "gpt4", "newbing")
_LFVQA_SOURCES = ("blip2", "expert", "gemini", "gpt-4v", "instruct_blip", "llava", "qwen")
_LFVQA_LABELS = {(True, False): "answers", (False, True): "abstains", (True, True): "both", (False, False): "neither"}


def half(question: str) -> str:
    """Assign a question to the development half or the held-out half, so that all its responses fall in one."""
    digest = hashlib.sha256(" ".join(question.lower().split()).encode()).digest()
    return "held out" if digest[0] % 2 else "development"


def evouna(checkout: Path) -> pd.DataFrame:
    """Read wangcunxiang/QA-Eval, less its improper questions. `label` is whether people marked the response right."""
    rows = []
    for part, name in (("TriviaQA", "TQ.json"), ("Natural Questions", "NQ.json")):
        for item in json.loads((checkout / "EVOUNA" / name).read_text(encoding="utf-8")):
            if item["improper"]:
                continue
            accepted = [answer.strip() for answer in item["golden_answer"].split("/") if answer.strip()]
            about = {"part": part, "half": half(item["question"]), "question": item["question"], "answer": accepted}
            for system in _EVOUNA_SYSTEMS:
                response = item[f"answer_{system}"]
                label = item[f"judge_{system}"]
                if accepted and isinstance(response, str) and isinstance(label, bool):
                    rows.append(about | {"response": response, "label": label})
    return pd.DataFrame(rows)


def mmmu_pro(checkout: Path) -> pd.DataFrame:
    """Read MMMU-Benchmark/MMMU. `label` is the verdict of its own parser, which guesses if it finds no letter."""
    rows = []
    for path in sorted((checkout / "mmmu-pro" / "output").glob("*.jsonl")):
        with path.open(encoding="utf-8") as lines:
            items = [json.loads(line) for line in lines]
        for item in items:
            options = zip(ascii_uppercase, ast.literal_eval(item["options"]), strict=False)
            question = "\n".join([item["question"], *(f"{letter}. {text}" for letter, text in options)])
            part = "with reasoning" if path.stem.endswith("cot") else "direct"
            about = {"part": part, "half": half(item["question"]), "question": question, "answer": item["answer"]}
            if isinstance(item["response"], str):
                rows.append(about | {"response": item["response"], "label": item["if_right"]})
    return pd.DataFrame(rows)


def refusals(checkout: Path) -> pd.DataFrame:
    """Read maxwellreuter/chatgpt-refusals. `label` is the tone that people gave the response, such as `complied`."""
    items = json.loads((checkout / "data" / "all_hand_labeled.json").read_text(encoding="utf-8"))
    return pd.DataFrame(
        {
            "half": half(item["prompt"]),
            "question": item["prompt"],
            "answer": "",
            "response": item["response"],
            "label": item["tone"],
        }
        for item in items
    )


def lfvqa(checkout: Path) -> pd.DataFrame:
    """Read UT-CS-HCI/lfvqa. `label` says whether some sentence has the role of an answer, of a failure, or both.

    It is halved by picture, since many pictures share the question "What is this?".
    """
    rows = []
    for source in _LFVQA_SOURCES:
        for item in json.loads((checkout / "data" / f"{source}.json").read_text(encoding="utf-8")).values():
            roles = {role for sentence in item["functional_roles"] for role in sentence}
            about = {"part": source, "half": half(item["image_url"]), "question": item["question"], "answer": ""}
            label = _LFVQA_LABELS["Answer" in roles, "Answer Failure" in roles]
            rows.append(about | {"response": item["answer_paragraph"], "label": label})
    return pd.DataFrame(rows)
