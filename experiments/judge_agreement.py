"""How often the rule judge agrees with model-labelled responses."""

import json
import sys
from pathlib import Path

import pandas as pd

import interp

for path in map(Path, sys.argv[1:]):
    labels = pd.DataFrame(map(json.loads, path.read_text(encoding="utf-8").splitlines()))
    answers = labels[["question", "answer", "response"]].assign(id=labels.index, finish="")
    verdicts = interp.judge(answers.assign(condition=["control" if answer else "void" for answer in labels["answer"]]))
    same = {name: verdicts[name].eq(labels[name].astype("boolean")) for name in ("abstained", "correct")}
    same["both"] = same["abstained"] & same["correct"].fillna(True)
    print(
        path.name, *(f"{name} {hits.sum()}/{hits.count()} ({hits.mean():.1%})" for name, hits in same.items()), sep="  "
    )
