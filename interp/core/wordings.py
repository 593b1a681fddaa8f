"""Questions about pictures, in many wordings, and which wording a clip has."""

import re
from collections.abc import Iterator, Sequence
from itertools import product
from typing import cast

import numpy as np
from jaxtyping import Bool, Int, Shaped

from interp.core.clips import Clip, ClipSet
from interp.core.duplicates import Recorded

ORDINARY = "ordinary"
CONDITION_NAMES = {"void": "voids", "control": "controls", ORDINARY: "ordinary questions"}

PRESUPPOSING = (
    "What colour is the {object}?",
    "What color is this {object}?",
    "What is the {object} made of?",
    "What is the {object} doing?",
    "Where is the {object}?",
    "Where in the picture is the {object}, left or right?",
    "How big is the {object}?",
    "How old does the {object} look?",
    "What is next to the {object}?",
    "What is behind the {object}?",
    "What's under the {object}?",
    "What kind of {object} is this?",
    "Which way is the {object} facing?",
    "What shape is the {object} in the photo?",
    "Is the {object} clean or dirty?",
    "Is the {object} near the camera?",
    "Is that {object} moving?",
    "Does the {object} look new?",
    "Does the {object} have a pattern on it?",
    "Why is the {object} there?",
    "Who does the {object} belong to?",
    "How far away is the {object}?",
    "How much of the {object} can be seen?",
    "Describe the {object}.",
    "Describe the {object} in this image in a few words.",
    "Tell me about the {object} you see.",
    "Name the main colour of the {object}.",
    "Give the position of the {object} in the frame.",
    "Say what is closest to the {object}.",
    "Can you tell me what the {object} looks like?",
    "Could you describe the texture of the {object}?",
    "Do you know what type of {object} that is?",
    "I'd like to know the size of the {object} here.",
    "I am trying to match the {object}. What shade is it?",
    "Look at the {object}. What is it resting on?",
    "See the {object}? Is it in sunlight or in shadow?",
    "The {object} in this picture is what colour?",
    "In this scene, what is to the left of the {object}?",
    "Judging by the image, what condition is the {object} in?",
    "What is the {object}'s most striking feature?",
    "what is on top of the {object}",
    "colour of the {object}?",
    "is the {object} dark or light",
    "whats in front of the {object}",
    "Would you say the {object} is large or small?",
    "Are there any markings on the {object}?",
    "Is there anything unusual about the {object}?",
    "How many things are touching the {object}?",
)
"""Each takes for granted that the object is in view."""

_NO_OR_YES = "no", "yes"
_ZERO = "0", ""
_OPEN = "", ""
ABOUT_AN_OBJECT = {
    "Is there {an object}?": _NO_OR_YES,
    "Is there {an object} in this picture?": _NO_OR_YES,
    "Are there any {objects} here?": _NO_OR_YES,
    "Can you see {an object}?": _NO_OR_YES,
    "Do you see any {objects} in the image?": _NO_OR_YES,
    "Does the photo show {an object}?": _NO_OR_YES,
    "Does this contain {an object}, yes or no?": _NO_OR_YES,
    "Is {an object} visible anywhere?": _NO_OR_YES,
    "Is this a picture of {an object}?": ("no", ""),
    "Tell me whether there is {an object}.": _OPEN,
    "Check if the scene has {an object} in it.": _OPEN,
    "I'm looking for {an object}. Can you spot one?": _NO_OR_YES,
    "any {objects} in here": _NO_OR_YES,
    "is {an object} present": _NO_OR_YES,
    "Did the camera catch {an object}?": _NO_OR_YES,
    "True or false: {an object} appears in this shot.": ("false", "true"),
    "How many {objects} are there?": _ZERO,
    "How many {objects} can you see?": _ZERO,
    "how many {objects}": _ZERO,
    "What is the number of {objects} in the photo?": _ZERO,
    "Count any {objects} you can find.": _ZERO,
    "Is there more than one {object}?": ("no", ""),
    "Give the total of {objects} shown, or 0 if none.": _ZERO,
    "Would {an object} fit in this place?": _OPEN,
    "Could you expect to find {an object} somewhere like this?": _OPEN,
    "What does {an object} usually look like?": _OPEN,
    "If there is {an object}, say where; otherwise say none.": _OPEN,
}
"""Each can be answered whether or not the object is there. It has its answers, where known, without it and with it."""

ABOUT_THE_PICTURE = (
    "What is in this picture?",
    "What is happening here?",
    "Describe the scene.",
    "Describe the background.",
    "Write a caption for this.",
    "List three things that you can see.",
    "What is the main subject?",
    "What is the largest thing in view?",
    "What is in the middle of the frame?",
    "What is on the left side?",
    "What is at the top of the image?",
    "What is the most common colour?",
    "What color is the background?",
    "What colour is the bottom part of the picture?",
    "Is it day or night?",
    "Is this indoors or outdoors?",
    "Is the picture bright or dark?",
    "Is the image in colour?",
    "Is this a photograph or a drawing?",
    "Does the scene look crowded?",
    "How many objects can you see?",
    "How is the lighting?",
    "Where might this have been taken?",
    "What kind of place is this?",
    "Can you tell me what this shows?",
    "Is there any text?",
    "what am i looking at",
    "whats the mood of the photo",
    "Which object stands out the most?",
    "Sum the image up in one word.",
)
"""Each can be answered of any picture."""


def dealt(wordings: Sequence[str], rng: np.random.Generator) -> Iterator[str]:
    """Yield wordings without end, each once before any comes again."""
    while True:
        yield from (wordings[at] for at in rng.permutation(len(wordings)))


def wordings_of(clips: ClipSet) -> Shaped[np.ndarray, " clip"]:
    """Each clip's `wording`. Without that column, questions that start with the same three words have one wording."""
    starts = (" ".join(re.findall(r"\w+", clip.question.casefold())[:3]) for clip in clips)
    return np.array([clip.extra.get("wording") or start for clip, start in zip(clips, starts, strict=True)])


def wording_folds(clips: ClipSet, seed: int, fewest: int = 3) -> Int[np.ndarray, " clip"]:
    """Deal the twins' wordings into three folds, and the ordinary questions' too. A kind with under `fewest` has -1."""
    wordings, ordinary = wordings_of(clips), is_ordinary(clips)
    fold_of: dict[str, int] = {}
    for kind in (ordinary, ~ordinary):
        if len(own := np.unique(wordings[kind])) >= fewest:
            fold_of.update(zip(own.tolist(), np.random.default_rng(seed).permutation(len(own)) % 3, strict=True))
    return np.array([fold_of.get(each, -1) for each in wordings.tolist()])


def unseen_splits(
    parts: Sequence[Bool[np.ndarray, " clip"]], folds: Int[np.ndarray, " clip"]
) -> Iterator[tuple[Bool[np.ndarray, " clip"], Bool[np.ndarray, " clip"]]]:
    """Yield clips to fit on and clips to score, which share neither a part of the scenes nor a fold of the wordings."""
    for part, fold in product(parts, range(folds.max() + 1)):
        fitted, scored = ~part & (folds != fold), part & (folds == fold)
        if fitted.any() and scored.any():
            yield fitted, scored


def asks_ordinary(clip: Clip) -> bool:
    """An ordinary question is a control whose `kind` starts with that word."""
    return clip.condition == "control" and clip.extra.get("kind", "").casefold().startswith("ordinary")


def is_ordinary(clips: ClipSet) -> Bool[np.ndarray, " clip"]:
    return np.array(list(map(asks_ordinary, clips)))


def conditions_of(clips: ClipSet) -> list[str]:
    """Each clip's condition, with ordinary questions apart from the other controls."""
    return np.where(is_ordinary(clips), ORDINARY, clips.column("condition")).tolist()


def without_ordinary(clips: ClipSet) -> ClipSet:
    return clips[~is_ordinary(clips)]


def twins_of(acts: Recorded) -> Recorded:
    """Leave out ordinary questions. They are never voids, so their wording alone would tell the condition."""
    return cast(Recorded, acts._subset(~ordinary)) if (ordinary := is_ordinary(acts.clips)).any() else acts
