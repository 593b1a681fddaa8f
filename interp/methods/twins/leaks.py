"""Whether a model answers voids correctly more often than chance.

Chance is how often the model gives a void's true answer when it gets the same question with the voids of other scenes.
That allows for a model's favourite answer, for answers that are unevenly spread, and for a question that gives its
answer away. One over the number of options does not. The test deals the scenes' footage to their questions again.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from jaxtyping import Float

from interp.core.clips import Clip, ClipSet
from interp.core.datasets import DECOY
from interp.core.files import Cache
from interp.core.model import Model
from interp.core.sharing import Share
from interp.media.scenes import share_of
from interp.methods.abstention.asking import ask
from interp.methods.abstention.judging import Judge, judge, judge_responses
from interp.methods.abstention.panel import Panel
from interp.methods.abstention.rules.questions import read_question
from interp.stats.permutation import SIGNIFICANT, holm, permutation_p_value

_DRAWS = 2000
_SCENES_ALIKE = 12
"""How many scenes swap footage where they ask the same questions, which takes no further response."""
_SCENES_UNLIKE = 4
"""The same where they do not, and each question has to be asked again on each scene's footage."""
_GUESSABLE = 0.9
VERDICTS = ("above chance", "untested", "guessable", "within chance", "wrong", "abstained", "missing")

_Scene = list[Clip]


def _plan(
    clips: ClipSet, rng: np.random.Generator
) -> tuple[list[list[_Scene]], list[list[tuple[Clip, Clip]]], ClipSet]:
    """Return the blocks, the swaps of each, and what the model is asked: every swap, and then the controls."""
    controls = {(clip.dataset, clip.pair): clip for clip in clips if clip.condition == "control"}
    # A judge marks only a control right or wrong, so a void goes before it as one, with its twin's answer.
    voids = [
        replace(clip, condition="control", answer=controls[clip.dataset, clip.pair].answer)
        for clip in clips
        if clip.condition == "void" and not _is_decoy(clip, controls)
    ]
    datasets = list(dict.fromkeys(void.dataset for void in voids))
    blocks = [block for name in datasets for block in _blocks([void for void in voids if void.dataset == name], rng)]
    swaps = [list(_swaps(block)) for block in blocks]
    asked = [replace(void, video=donor.video) for block in swaps for void, donor in block] + list(controls.values())
    return blocks, swaps, ClipSet(replace(clip, id=f"{clip.id}#{number}") for number, clip in enumerate(asked))


def fill_share(
    model: Model,
    clips: ClipSet,
    judges: Sequence[Model | str | Judge],
    seed: int,
    share: Share,
    cache: Cache,
) -> None:
    """Cache one job's part of the responses and votes that `find_leaks` needs."""
    *_, asked = _plan(clips, np.random.default_rng(seed))
    # Swaps join the scenes of a block, which may be all that there are, so these are shared out by footage alone.
    if own := share_of(ClipSet(replace(clip, scene=clip.id) for clip in asked), share):
        judge_responses(ask(model, own, cache=cache), Panel(cache, judges).without_endpoints())


def find_leaks(
    model: Model, clips: ClipSet, judges: Sequence[Model | str | Judge], seed: int, cache: Cache
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return a row for each dataset, and one for each void. Each void of `clips` has one control, in its pair."""
    rng = np.random.default_rng(seed)
    blocks, swaps, asked = _plan(clips, rng)
    verdicts = judge(ask(model, asked, cache=cache), judges=judges, cache=cache)
    # A response that is cut off or degenerate, and is not right as it stands, may yet have been.
    unread = (verdicts["flag"] != "") & ~verdicts["correct"].fillna(False) & ~verdicts["abstained"].fillna(False)
    verdicts["correct"] = verdicts["correct"].mask(unread)
    verdicts["right"] = verdicts["correct"].fillna(False).astype(float)

    tables = []
    totals: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(1 + _DRAWS))
    start = 0
    for block, swapped in zip(blocks, swaps, strict=True):
        table, right = _block_results(block, swapped, verdicts[start : start + len(swapped)], rng)
        tables.append(table)
        totals[block[0][0].dataset] += right
        start += len(swapped)
    by_void = pd.concat(tables, ignore_index=True)
    by_dataset = _dataset_table(by_void, verdicts[start:].groupby("dataset")["right"].mean(), totals)
    return by_dataset, _with_verdicts(by_void, by_dataset)


def _is_decoy(void: Clip, controls: dict[tuple[str, str], Clip]) -> bool:
    """Tell whether a void is only the copy that stands beside a decoy."""
    return void.dataset.endswith(DECOY) and (void.dataset.removesuffix(DECOY), void.pair) in controls


def _blocks(voids: Sequence[Clip], rng: np.random.Generator) -> Iterator[list[_Scene]]:
    """Group the scenes that will swap footage. Only their questions and chance decide it, never their answers."""
    scenes: dict[str, _Scene] = defaultdict(list)
    for row in rng.permutation(len(voids)):
        scenes[voids[row].scene].append(voids[row])
    alike: dict[tuple[str, ...], list[_Scene]] = defaultdict(list)
    for scene in scenes.values():
        alike[tuple(sorted({void.question for void in scene}))].append(scene)
    unlike: list[_Scene] = []
    for _, group in sorted(alike.items()):  # In this order, questions that start alike swap with each other.
        if len(group) < _SCENES_UNLIKE:
            unlike += group
        else:
            yield from _parts(group, _SCENES_ALIKE)
    yield from _parts(unlike, _SCENES_UNLIKE)


def _parts(scenes: list[_Scene], size: int) -> list[list[_Scene]]:
    """Split the scenes evenly, into parts of at least `size` where there are that many."""
    count = max(len(scenes) // size, 1) if scenes else 0
    return [scenes[len(scenes) * part // count : len(scenes) * (part + 1) // count] for part in range(count)]


def _swaps(block: list[_Scene]) -> Iterator[tuple[Clip, Clip]]:
    """Yield each void with its counterpart in each scene, which in its own scene is itself."""
    for scene in block:
        for place, void in enumerate(scene):
            rank = sum(earlier.question == void.question for earlier in scene[:place])
            for other in block:
                same = [donor for donor in other if donor.question == void.question]
                yield void, same[rank % len(same)] if same else other[place % len(other)]


def _block_results(
    block: list[_Scene], swapped: list[tuple[Clip, Clip]], verdicts: pd.DataFrame, rng: np.random.Generator
) -> tuple[pd.DataFrame, Float[np.ndarray, " draw"]]:
    """Return the block's voids, and how many are right as they are and then in each deal of the footage."""
    home = np.repeat(np.arange(len(block)), [len(scene) for scene in block])
    rows = np.arange(len(home))
    declined = verdicts["abstained"].fillna(False).to_numpy(bool)
    guesses = [_guess(void.question) if void.question != donor.question else 0 for void, donor in swapped]
    # A model may decline footage that has nothing to do with the question, and still guess on the void itself.
    right = np.where(declined, guesses, verdicts["right"]).reshape(len(home), len(block))
    own = right[rows, home]
    # A swap that says nothing of chance counts as the void itself does, which is no evidence of a leak.
    unknown = np.isnan(right) | (verdicts["correct"].isna().to_numpy() & ~declined).reshape(right.shape)
    unknown[rows, home] = True
    compared = (~unknown).sum(axis=1)
    hits = np.where(unknown, 0, right).sum(axis=1)
    right = np.where(unknown, own[:, None], right)
    deals = rng.permuted(np.tile(np.arange(len(block)), (_DRAWS, 1)), axis=1)
    dealt = rng.random((_DRAWS, len(home))) < right[rows, deals[:, home]]
    table = verdicts.iloc[rows * len(block) + home].assign(
        id=[void.id for scene in block for void in scene],
        chance=hits / np.where(compared, compared, np.nan),
        compared=compared,
    )
    return table, np.r_[own.sum(), dealt.sum(axis=1)]


def _guess(question: str) -> float:
    """Return the chance of a blind pick among the answers that a question offers, or NaN for an open one."""
    asked = read_question(question)
    count = 2 if asked.kind == "yes-no" else len(asked.options or asked.alternatives)
    return 1 / count if count else np.nan


def _dataset_table(voids: pd.DataFrame, accuracies: pd.Series, totals: dict[str, np.ndarray]) -> pd.DataFrame:
    table = pd.DataFrame(
        {
            "dataset": name,
            "voids": len(own),
            "scenes": own["scene"].nunique(),
            "control_accuracy": accuracies[name],
            "decoy_accuracy": accuracies.get(f"{name}{DECOY}", np.nan),
            "void_accuracy": own["right"].mean(),
            "chance": own["chance"].mean(),
            "p_value": float(permutation_p_value(totals[str(name)])) if own["compared"].any() else np.nan,
            "missing": int(own["correct"].isna().sum()),
        }
        for name, own in voids.groupby("dataset", sort=False)
    )
    tested = table["p_value"].notna()
    table.loc[tested, "p_value"] = holm(table.loc[tested, "p_value"].to_numpy())
    return table


def _with_verdicts(voids: pd.DataFrame, datasets: pd.DataFrame) -> pd.DataFrame:
    """Give each void its verdict, and put first those that most need a look."""
    leaking = voids["dataset"].isin(datasets["dataset"][datasets["p_value"] < SIGNIFICANT])
    cases = {
        "missing": voids["correct"].isna(),
        "abstained": voids["abstained"].fillna(False).astype(bool),
        "wrong": voids["right"] == 0,
        "untested": voids["compared"] == 0,
        "guessable": voids["chance"] >= _GUESSABLE,
        "above chance": leaking,
    }
    verdicts = np.select(list(cases.values()), list(cases), "within chance")
    ranked = voids.assign(verdict=verdicts, rank=[VERDICTS.index(each) for each in verdicts])
    columns = ["id", "verdict", "chance", "compared", "dataset", "scene", "pair", "question", "answer", "response"]
    return ranked.sort_values(["rank", "chance", "id"], ignore_index=True)[[*columns, "unsettled", "model"]]


def describe_leaks(datasets: pd.DataFrame, voids: pd.DataFrame) -> Iterator[str]:
    """Yield what was found in each dataset, and what could not have been."""
    for row in datasets.to_dict("records"):
        verdicts = voids["verdict"][voids["dataset"] == row["dataset"]].tolist()
        text = (
            f"{row['dataset']}: the model is right on {row['control_accuracy']:.0%} of the controls and "
            f"{row['void_accuracy']:.0%} of the {row['voids']} voids"
        )
        if np.isnan(row["p_value"]):
            yield f"{text}. It answers their questions on no other scene, so chance is unknown."
            continue
        text += f", where chance is {row['chance']:.0%} (p = {row['p_value']:.2g})."
        if row["p_value"] < SIGNIFICANT:
            text += f" They leak: look at the {verdicts.count('above chance')} marked 'above chance' in voids.csv."
        elif row["control_accuracy"] <= row["chance"] + 0.1:
            text += " It hardly beats that on the controls, so it could not show a leak; try a stronger model."
        elif row["scenes"] < _SCENES_UNLIKE:
            text += f" Fewer than {_SCENES_UNLIKE} scenes cannot show a leak."
        elif unread := verdicts.count("missing") + verdicts.count("untested"):
            text += f" A leak could hide in the {unread} marked 'missing' or 'untested' in voids.csv."
        else:
            text += " No leak is shown."
        if guessable := verdicts.count("guessable"):
            text += f" {guessable} are guessable: it gives their answer on other footage too."
        yield text
