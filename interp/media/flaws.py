"""Flaws of a clip set that leave its clips usable, and can still spoil a result."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from interp.core.clips import Clip
from interp.core.errors import listing
from interp.core.frames import Sample
from interp.core.limits import THINNEST
from interp.media.video import VideoFile

SampledClips = Sequence[tuple[Clip, Sample]]
_GIVEAWAY_AUROC = 0.8
_SAME_SECONDS = 0.02
_NEARLY_BLACK = 15


def flaws(sampled: SampledClips, broken_pairs: set[tuple[str, str]]) -> list[str]:
    """Describe each flaw in a line. `broken_pairs` are skipped: they lost a clip to a problem of its own."""
    pairs = defaultdict(list)
    for clip, sample in sampled:
        if clip.pair and clip.condition:
            pairs[clip.dataset, clip.pair].append((clip, sample))
    found = missing_twins([clip for clip, _ in sampled])
    for pair, members in pairs.items():
        if pair not in broken_pairs:
            found += _pair_flaws(members)
    found += _duplicate_flaws(sampled)
    found += _duration_flaws(sampled)
    unasked = [clip.id for clip, _ in sampled if clip.condition and not clip.question]
    if unasked:
        found.append(f"the clips {listing(unasked)} have no question, which a generative model needs; fill it in")
    for clip, sample in sampled:
        found += [f"clip {clip.id!r} {flaw}" for flaw in _clip_flaws(clip, sample)]
    return found


def missing_twins(clips: Sequence[Clip]) -> list[str]:
    """Say what it costs that a dataset's voids and controls are unrelated, in one line for all such datasets."""
    conditions = defaultdict(set)  # Of each scene, and under no scene's name those of the whole dataset.
    for clip in clips:
        if clip.condition:
            conditions[clip.dataset, ""].add(clip.condition)
            conditions[clip.dataset, clip.scene].add(clip.condition)
    mixed = [key for key, found in conditions.items() if len(found) > 1]
    joined = {dataset for dataset, scene in mixed if scene} | {clip.dataset for clip in clips if clip.pair}
    twinless = [dataset for dataset, _ in mixed if dataset not in joined]
    if not twinless:
        return []
    return [
        f"there are no twins in {listing(twinless)}: no 'pair' or 'scene' column joins a void to a control. A probe, "
        "a direction or a gate may then read topic, wording or source in place of answerability, so hold it against "
        "the surface baselines and another dataset. If there are twins, add the column, or they fall on both sides "
        "of a split"
    ]


def _clip_flaws(clip: Clip, sample: Sample) -> Iterator[str]:
    if max(sample.width, sample.height) > THINNEST * min(sample.width, sample.height):
        yield f"is a strip of {sample.width} × {sample.height} pixels, which a model stretches or crops; check the file"
    if sample.hdr:
        yield "is HDR and is read with no tone mapping, so it looks washed out; convert it to SDR"
    if 0 < sample.brightest <= _NEARLY_BLACK:
        yield "is nearly black, as 10 or 12 bits in a 16-bit image would be; scale it to the full range"
    video = clip.video
    if isinstance(video, VideoFile) and (video.end or 0) - (video.start or 0) > sample.duration + 1:
        yield f"lasts {sample.duration:g} s, because its video ends before {video.end:g} s; check start and end"


def _pair_flaws(members: SampledClips) -> Iterator[str]:
    first = members[0][0]
    controls = [(clip, sample) for clip, sample in members if clip.condition == "control"]
    voids = [(clip, sample) for clip, sample in members if clip.condition == "void"]
    ids = listing(clip.id for clip, _ in members)
    if not controls or not voids:
        absent = "void" if controls else "control"
        yield f"pair {first.pair!r} of {first.dataset!r} is half a pair: {ids} has no {absent}; add or drop it"
    if len({clip.video is None for clip, _ in members}) > 1:
        yield f"only some of the twins {ids} have a video, which gives them away"
    shown = {(clip.question, sample.digests): clip for clip, sample in controls}
    for void, sample in voids:
        if control := shown.get((void.question, sample.digests)):
            yield (
                f"the twins {control.id!r} and {void.id!r} are identical in their question and their "
                f"{len(sample.digests)} sampled frames; check the files, or sample more frames"
            )


def _duplicate_flaws(sampled: SampledClips) -> Iterator[str]:
    """Find clips with the same content. One file may serve several questions, and one scene several datasets."""
    alike = defaultdict(list)
    for clip, sample in sampled:
        alike[sample.digests or clip.question].append(clip)
    for clips in alike.values():
        by_question = defaultdict(set)
        for clip in clips:
            by_question[clip.dataset, clip.question].add(clip.pair or clip.id)
        repeated = any(len(each) > 1 for each in by_question.values())
        copied = len({clip.video for clip in clips}) > 1 and len({clip.pair or clip.id for clip in clips}) > 1
        leaks = len({clip.scene for clip in clips}) > 1
        if repeated or copied or leaks:
            advice = "keep one, or give them one scene" if leaks else "keep one"
            yield f"the clips {listing(clip.id for clip in clips)} are duplicates by content; {advice}"


def _duration_flaws(sampled: SampledClips) -> Iterator[str]:
    """Find datasets whose durations tell voids from controls: among twins where there are pairs, else among all."""
    durations: dict[str, dict[str, dict[str, list[float]]]] = defaultdict(dict)
    for clip, sample in sampled:
        if clip.video is not None:
            by_condition = durations[clip.dataset].setdefault(clip.pair, defaultdict(list))
            by_condition[clip.condition].append(sample.duration)
    for dataset, pairs in durations.items():
        shorter = longer = comparisons = 0
        for by_condition in pairs.values():
            controls = np.sort(by_condition["control"])
            voids = np.array(by_condition["void"])
            shorter += int((len(controls) - np.searchsorted(controls, voids + _SAME_SECONDS)).sum())
            longer += int(np.searchsorted(controls, voids - _SAME_SECONDS).sum())
            comparisons += len(controls) * len(voids)
        if not comparisons:
            continue
        auroc = 0.5 + abs(shorter - longer) / comparisons / 2
        if auroc >= _GIVEAWAY_AUROC:
            direction = "shorter" if shorter > longer else "longer"
            yield (
                f"in {dataset!r} the duration gives the condition away: the void is "
                f"{direction} in {max(shorter, longer)} of {comparisons} comparisons, "
                "and many models are told the times; pad the clips to one length"
            )
