"""The time tests: a model's accuracy when the order of the frames, or all but one of them, is taken away."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pandas as pd

from interp.compute.record import Recording
from interp.compute.retimed import (
    BLANK,
    ORIGINAL,
    SHUFFLED,
    STILL,
    TESTS,
    lone_frames,
    require_time,
    retimed,
    without_photos,
)
from interp.compute.workload import COMPLETE, RECORD, Workload
from interp.core.arguments import public
from interp.core.classes import Classes, label_numbers
from interp.core.clips import Clip, ClipSet, scene_marks
from interp.core.draws import at_most_scenes_a_dataset
from interp.core.duplicates import merged_scenes
from interp.core.errors import InterpError, listing
from interp.core.files import Cache
from interp.core.model import Generates, Model
from interp.methods.abstention.asking import ask
from interp.methods.abstention.judging import judge_responses
from interp.methods.abstention.panel import Panel, load_panel
from interp.methods.time import STUDY
from interp.methods.time.options import TimeOptions
from interp.report.findings import Findings
from interp.stats.intervals import rate_interval
from interp.stats.ratios import paired_difference

BEST_FRAME = "best frame"
_ABOUT = ["id", "dataset", "scene", "question", "answer"]


@public
def time_tests(model: Model, clips: ClipSet, *, cache: Cache = None, **options: Any) -> pd.DataFrame:
    """Find a model's accuracy with the frames as they are, reversed, shuffled, as one still, and blank.

    Args:
        model: Any model that sees two frames or more.
        clips: Videos with questions and true answers, or with labels. Voids are passed over.
        cache: The cache folder, or False for none. By default `INTERP_CACHE`, else `./cache`.
        **options: Those of `interp time --help`, such as `classes` or `max_new_tokens`.

    Returns:
        A row for each `dataset` and `test`. `accuracy` has an interval over scenes, and so has its `change` from the
        original, which is paired by clip. `same_response` is the share that did not change, and `commonest` the share
        of clips that have the commonest true answer. `each_frame=True` adds the test `best frame`.
    """
    return time_study(model, clips, STUDY.options_from(options), cache).tables["time_tests"]


@public
def time_items(model: Model, clips: ClipSet, *, cache: Cache = None, **options: Any) -> pd.DataFrame:
    """Say of each clip in which of the time tests the model gets it right.

    Args:
        model: As in `interp.time_tests`, with which this shares its cache.
        clips: Likewise.
        cache: Likewise.
        **options: Likewise.

    Returns:
        A row for each clip, with a column for each test. One that `needs_time` is right as it is, and wrong when
        shuffled, still and blank.
    """
    return time_study(model, clips, STUDY.options_from(options), cache).tables["time_items"]


def time_study(model: Model, clips: ClipSet, options: TimeOptions, cache: Cache, device: str | None = None) -> Findings:
    clips, classes = _scored_clips(model, clips, options)
    identity = model.identity
    clips = without_photos(clips, identity, cache)
    panel = load_panel(options, cache, device)
    tested = _under_every_test(model, clips, options)
    if classes is None:
        responses = _judged(model, tested, options, panel, cache)
    else:
        chosen = Recording(model, tested, cache, classes=classes).output("logits").argmax(axis=1)
        correct = pd.array(chosen == label_numbers(tested, classes), "boolean")
        responses = tested.table.assign(answer=tested.column("label"), response=np.array(classes.names)[chosen])
        responses = responses.assign(correct=correct)
    responses = responses.assign(id=np.tile(clips.column("id"), len(tested) // len(clips)), test=tested.column("test"))
    responses = responses.filter([*_ABOUT, "test", "response", "correct", "abstained", "flag", "unsettled"])
    return Findings(
        study="time",
        title="Does the model use time?",
        model=identity,
        settings=asdict(replace(options, judges=panel.names)),
        tables={"time_tests": _summary(responses), "time_items": _items(responses), "time_responses": responses},
        clips=clips,
        retry=bool(responses["correct"].isna().any()),
    )


def workloads(model: Model, clips: ClipSet, options: TimeOptions) -> list[Workload]:
    clips, classes = _scored_clips(model, clips, options)
    tested = _under_every_test(model, clips, options)
    if classes is None:
        return [Workload(COMPLETE, tested, options.regime, tokens=options.max_new_tokens)]
    return [Workload(RECORD, tested, "standard", classes=classes)]


def _scored_clips(model: Model, clips: ClipSet, options: TimeOptions) -> tuple[ClipSet, Classes | None]:
    """The clips that have a right answer, and the classes of a contrastive model. Any other is asked for a label."""
    require_time(model.identity)
    own = [clip for clip in clips if clip.condition != "void" and clip.video and clip.static_frame is None]
    if not own:
        raise InterpError("every clip is a void, a static repeat or text alone; give videos that have a right answer")
    generates = isinstance(model, Generates)
    by_label = [clip for clip in own if not (generates and clip.question and clip.answer)]
    if lacking := [clip.id for clip in by_label if not clip.label]:
        wanted = "a question and its true answer, or a label" if generates else "a label, for a contrastive model"
        raise InterpError(f"{listing(lacking, 3)}: each clip needs {wanted}")
    clips = merged_scenes(scored := ClipSet(own), scene_marks(scored))
    if options.scenes is not None:
        clips = at_most_scenes_a_dataset(clips, options.scenes, options.seed)
    if not by_label:
        return clips, None
    names = options.classes or sorted({clip.label for clip in by_label})
    classes = Classes(tuple(names), tuple(options.templates or model.templates or ["{}"]))
    if not generates:
        label_numbers(clips, classes)
        return clips, classes
    phrases = np.array(classes.phrases)[label_numbers(ClipSet(by_label), classes)].tolist()
    answer_of = dict(zip((clip.id for clip in by_label), phrases, strict=True))

    def asked(clip: Clip) -> Clip:
        return replace(clip, question=clip.question or classes.question, answer=answer_of[clip.id])

    return ClipSet(asked(clip) if clip.id in answer_of else clip for clip in clips), None


def _under_every_test(model: Model, clips: ClipSet, options: TimeOptions) -> ClipSet:
    """All in one set, so that a job of an array gets every test of its videos, and encodes their frames once."""
    tested = {test: retimed(clips, test, options.seed) for test in TESTS}
    if options.each_frame:
        tested |= {f"frame {at}": own for at, own in enumerate(lone_frames(clips, model.identity))}
    return ClipSet(
        replace(clip, id=f"{clip.id} ({test})", condition="control", pair="", extra={**clip.extra, "test": test})
        for test, own in tested.items()
        for clip in own
    )


def _judged(model: Model, clips: ClipSet, options: TimeOptions, panel: Panel, cache: Cache) -> pd.DataFrame:
    asked = ask(model, clips, regimes=[options.regime], max_new_tokens=options.max_new_tokens, cache=cache)
    return judge_responses(asked, panel)


def _summary(responses: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for dataset, own in responses.groupby("dataset", sort=False):
        original = own[own["test"] == ORIGINAL]
        scenes, before = original["scene"].to_numpy(str), original["correct"].to_numpy(float, na_value=np.nan)
        tests = {test: own[own["test"] == test] for test in TESTS}
        if len(alone := own[~own["test"].isin(TESTS)]):
            tests[BEST_FRAME] = alone[alone["test"] == alone.groupby("test", sort=False)["correct"].sum().idxmax()]
        for test, tested in tests.items():
            after = tested["correct"].to_numpy(float, na_value=np.nan)
            both = ~np.isnan(before + after)
            change = paired_difference(after[both], before[both], scenes[both]) if both.any() else (np.nan,) * 3
            same = (tested["response"].to_numpy() == original["response"].to_numpy())[both]
            rows.append(
                {"dataset": dataset, "test": test}
                | dict(zip(("accuracy", "low", "high"), rate_interval(after, scenes), strict=True))
                | dict(zip(("change", "change_low", "change_high"), change, strict=True) if test != ORIGINAL else ())
                | {"same_response": same.mean() if both.any() else np.nan}
                | {"commonest": original["answer"].value_counts(normalize=True).max()}
                | {"n": int((~np.isnan(after)).sum()), "missing": int(np.isnan(after).sum())}
            )
    first = ["dataset", "test", "accuracy", "low", "high", "change", "change_low", "change_high"]
    return pd.DataFrame(rows)[[*first, "same_response", "commonest", "n", "missing"]]


def _items(responses: pd.DataFrame) -> pd.DataFrame:
    correct = responses.pivot(index="id", columns="test", values="correct")[list(TESTS)]
    items = responses[responses["test"] == ORIGINAL][_ABOUT].join(correct, "id")
    return items.assign(needs_time=right_only_when(items, ORIGINAL, SHUFFLED))


def right_only_when(items: pd.DataFrame, test: str, other: str) -> pd.Series:
    """Mark the clips that are right in this test, and wrong in the other, as a still and when blank."""
    return (items[test] & ~items[other] & ~items[STILL] & ~items[BLANK]).fillna(False).astype(bool)
