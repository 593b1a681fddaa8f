"""Whether a dataset's conditions can be told from its videos alone, or from its questions alone."""

from collections import Counter
from collections.abc import Hashable, Sequence

import pandas as pd

from interp.core.clips import CONDITIONS, Clip, ClipSet
from interp.core.frames import Sample
from interp.core.wordings import asks_ordinary, without_ordinary

_COLUMNS = ["dataset", "from_videos", "from_questions", "crossed"]


def crossing_table(decoded: Sequence[tuple[Clip, Sample]]) -> pd.DataFrame:
    """A row for each dataset that has both conditions, with the best balanced accuracy that either input alone allows.

    That is the accuracy of a rule that knows, for each distinct video or question, the condition that it mostly has. It
    bounds what any model could do from that input. At 0.5 for both, the dataset is `crossed`. Ordinary questions
    are left out.
    """
    by_dataset: dict[str, list[tuple[Clip, Sample]]] = {}
    for clip, sample in decoded:
        if clip.condition and not asks_ordinary(clip):
            by_dataset.setdefault(clip.dataset, []).append((clip, sample))
    rows = []
    for dataset, own in by_dataset.items():
        conditions = [clip.condition for clip, _ in own]
        if set(conditions) == set(CONDITIONS):
            # Many models are told the frames' times, so those are part of a video.
            from_videos = _best_accuracy([(s.digests, s.times, s.duration) for _, s in own], conditions)
            from_questions = _best_accuracy([clip.question for clip, _ in own], conditions)
            rows.append((dataset, from_videos, from_questions, from_videos == from_questions == 0.5))
    return pd.DataFrame(rows, columns=_COLUMNS)


def is_crossed(clips: ClipSet) -> bool:
    """Say, with nothing decoded, whether each video and each question is a control as often as it is a void."""
    clips = without_ordinary(clips)
    conditions = [clip.condition for clip in clips]
    videos = [clip.video.fingerprint() if clip.video else "" for clip in clips]
    return _best_accuracy(videos, conditions) == _best_accuracy([clip.question for clip in clips], conditions) == 0.5


def describe_crossing(table: pd.DataFrame) -> list[str]:
    """A sentence for each row of a `crossing_table`."""
    sentences = []
    for dataset, from_videos, from_questions, crossed in table.itertuples(index=False):
        if crossed:
            sentences.append(f"{dataset} is crossed: neither its videos nor its questions alone tell void from control")
            continue
        inputs = {"videos": from_videos, "questions": from_questions}
        telling = [f"its {name} alone (up to {best:.1%} right)" for name, best in inputs.items() if best > 0.5]
        sentences.append(f"{dataset} is not crossed: void may be told from control by {', or by '.join(telling)}")
    return sentences


def _best_accuracy(inputs: Sequence[Hashable], conditions: Sequence[str]) -> float:
    counts = Counter(zip(inputs, conditions, strict=True))
    controls, voids = (conditions.count(condition) for condition in CONDITIONS)
    # In whole numbers, so that a crossed dataset gives exactly 0.5.
    right = sum(max(counts[each, "control"] * voids, counts[each, "void"] * controls) for each in set(inputs))
    return right / (2 * controls * voids)
