"""Dividing clips into those that give a gate and those that test it, which share no scene."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from interp.core.clips import Clip, ClipSet, scene_marks
from interp.core.datasets import DECOY, domain_and_modality
from interp.core.draws import at_most_scenes_a_dataset
from interp.core.duplicates import merged_scenes
from interp.core.nouns import filled
from interp.core.requirements import require_both_conditions
from interp.core.wordings import ABOUT_AN_OBJECT, ABOUT_THE_PICTURE, dealt, is_ordinary, wording_folds
from interp.methods.gate.options import TRAINING_SHARE, GateOptions

IN_DOMAIN = "in domain"
NEW_WORDINGS = "new wordings"
OTHER_MODALITY = "other modality"
ACROSS_DOMAINS = "across domains"
DECOY_CONTROLS = "decoy controls"
SETTINGS = (NEW_WORDINGS, IN_DOMAIN, OTHER_MODALITY, ACROSS_DOMAINS, DECOY_CONTROLS)
"""How a tested clip can stand to those that the gate was fitted on."""

_FEWEST_WORDINGS = 8
_ORDINARY_A_SCENE = 4


def training_and_test(clips: ClipSet, options: GateOptions) -> tuple[ClipSet, ClipSet]:
    """Give two thirds of the sources' scenes to fit on, and other scenes to test on, each with its `setting`.

    Where the column `wording` has many values, a third are kept for the test too. Both sides have ordinary questions.
    """
    require_both_conditions(clips)
    clips = merged_scenes(clips, scene_marks(clips))
    sources = clips.where(dataset=options.sources or _default_sources(clips))
    training, _ = sources.split(TRAINING_SHARE, seed=options.seed)
    others = clips[~np.isin(clips.column("scene"), training.column("scene"))]
    test = at_most_scenes_a_dataset(others, options.scenes, options.seed)
    require_both_conditions(test)

    new = _in_new_wordings(training, test.where(dataset=[*{*test.datasets} & {*sources.datasets}]), options.seed)
    training = ClipSet(clip for clip in training if clip.id not in new)
    if not is_ordinary(sources).any():
        added = _ordinary([clip for clip in test if clip.dataset in sources.datasets], options.seed, for_test=True)
        new |= {clip.id for clip in added if new}
        test += added
    settings = (NEW_WORDINGS if clip.id in new else _setting(clip.dataset, sources.datasets) for clip in test)
    return with_ordinary(training, sources.datasets, options.seed), ClipSet(
        replace(clip, extra={**clip.extra, "setting": setting}) for clip, setting in zip(test, settings, strict=True)
    )


def _in_new_wordings(training: ClipSet, test: ClipSet, seed: int) -> set[str]:
    """The ids of the clips in a third of the wordings, or none if that leaves some part with only one condition."""
    both = training + test
    if "wording" not in both.columns:
        return set()
    new, tested = wording_folds(both, seed, _FEWEST_WORDINGS) == 0, np.arange(len(both)) >= len(training)
    cells = both.table[["dataset", "condition"]].assign(new=new, tested=tested)[~is_ordinary(both) & (tested | ~new)]
    conditions = cells.groupby(["dataset", "new", "tested"])["condition"].nunique()
    return set(both.column("id")[new].tolist()) if conditions.sum() == 2 * 3 * len(both.datasets) else set()


def with_ordinary(clips: ClipSet, sources: Sequence[str], seed: int) -> ClipSet:
    """Add ordinary questions to fit on, unless the sources have their own."""
    own = clips.where(dataset=sources)
    return clips if is_ordinary(own).any() else clips + _ordinary(own, seed, for_test=False)


def _ordinary(clips: Iterable[Clip], seed: int, for_test: bool) -> list[Clip]:
    """Make ordinary questions about each scene's videos. The test has a third of the wordings to itself."""
    about_pictures, about_objects = (
        [each for at, each in enumerate(wordings) if (at % 3 == 0) == for_test]
        for wordings in (ABOUT_THE_PICTURE, ABOUT_AN_OBJECT)
    )
    of_scene: dict[str, list[Clip]] = {}
    for clip in clips:
        if clip.video is not None:
            of_scene.setdefault(clip.scene, []).append(clip)
    made = []
    for scene, own in of_scene.items():
        rng = np.random.default_rng([seed, *scene.encode()])  # So a scene's questions are the same in every split.
        decks = dealt(about_pictures, rng), dealt(about_objects, rng)
        for number, at in enumerate(rng.permutation(len(own))[:_ORDINARY_A_SCENE]):
            clip = own[at]
            noun = clip.extra.get("object", "") if number % 2 else ""
            wording = next(decks[bool(noun)])
            extra = {**clip.extra, "object": noun, "wording": wording, "kind": "ordinary"}
            asked = replace(clip, id=f"{clip.id}#ordinary", question=filled(wording, noun), extra=extra)
            made.append(replace(asked, condition="control", pair="", answer=""))
    return made


def _default_sources(clips: ClipSet) -> list[str]:
    """Return the datasets of the first one's domain but for decoys, or the first alone if that leaves none."""
    first = clips.datasets[0]
    return [name for name in clips.datasets if _domain(name) == _domain(first) and not name.endswith(DECOY)] or [first]


def _domain(dataset: str) -> str:
    return domain_and_modality(dataset)[0]


def _setting(dataset: str, sources: list[str]) -> str:
    if dataset in sources:
        return IN_DOMAIN
    if dataset.endswith(DECOY):
        return DECOY_CONTROLS
    return OTHER_MODALITY if _domain(dataset) in map(_domain, sources) else ACROSS_DOMAINS
