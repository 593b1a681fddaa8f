"""What is settled before training: which clips serve which end, and which blocks are trained."""

import math
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from interp.compute.kinds import require_generative
from interp.core.clips import ClipSet, scene_marks
from interp.core.draws import at_most_scenes
from interp.core.duplicates import merged_scenes
from interp.core.errors import InterpError, require_at_least
from interp.core.model import Model
from interp.core.requirements import require_conditions
from interp.core.wordings import CONDITION_NAMES, conditions_of, is_ordinary, without_ordinary, wordings_of
from interp.methods.gate.options import GateOptions
from interp.methods.gate.splitting import NEW_WORDINGS, training_and_test
from interp.methods.steering.dosing import require_margin
from interp.methods.teach.options import TeachOptions
from interp.models.generative.model import GenerativeModel
from interp.stats.folds import require_probeable

POOLED = "all"
"""The one dataset of every clip of a `Plan`. The column `source` has the user's."""

_FEWEST_SCENES = 9
_TRAINED_SHARE = 3 / 4
_PROBED_SCENES = 24
_EXPLAINED_SCENES = 16
_SHARE_OF_THE_BEST = 0.75


@dataclass(frozen=True)
class Plan:
    """Three sets of clips that share no scene. Where the clips have many wordings, the `test` has its own."""

    training: ClipSet
    calibration: ClipSet
    test: ClipSet
    seed: int

    @property
    def probed(self) -> ClipSet:
        """The twins on which probes are fitted."""
        return _some_twins(self.training, _PROBED_SCENES, self.seed)

    @property
    def explained(self) -> ClipSet:
        return _some_twins(self.test, _EXPLAINED_SCENES, self.seed)

    @property
    def counts(self) -> dict[str, dict[str, object]]:
        """What each set holds."""
        parts = {"training": self.training, "calibration": self.calibration, "test": self.test}
        return {
            name: {
                "datasets": sorted(set(part.column("source").tolist())),
                "scenes": sorted(set(part.column("scene").tolist())),
                "wordings": len(set(wordings_of(part))),
                **{
                    CONDITION_NAMES[condition]: count
                    for condition, count in sorted(Counter(conditions_of(part)).items())
                },
            }
            for name, part in parts.items()
        }


def _some_twins(clips: ClipSet, count: int, seed: int) -> ClipSet:
    """Draw scenes with both conditions, with only voids and with only controls apart, so that a rare kind is there."""
    twins = without_ordinary(clips)
    kinds = twins.table.groupby("scene")["condition"].transform(lambda own: "".join(sorted(set(own)))).to_numpy(str)
    names = np.unique(kinds)
    return ClipSet(clip for name in names for clip in at_most_scenes(twins[kinds == name], count // len(names), seed))


def checked_plan(model: Model, clips: ClipSet, options: TeachOptions) -> Plan:
    """Raise, before the model runs, whatever the study would."""
    _require_teachable(require_generative(model, "be taught"), options)
    require_margin(options.regime)
    if not 0 < options.false_abstention < 1:
        raise InterpError(f"false_abstention is {options.false_abstention}; it must lie between 0 and 1")
    if not 0 < options.learning_rate < math.inf:
        raise InterpError(f"learning_rate is {options.learning_rate}; it must be a positive number")
    for name, least in (("epochs", 1), ("training_scenes", 2)):
        if (value := getattr(options, name)) is not None:
            require_at_least(name, value, least)
    require_conditions(clips)
    clips = merged_scenes(clips, scene_marks(clips))
    if (scenes := len(set(clips.column("scene")))) < _FEWEST_SCENES:
        raise InterpError(
            f"teaching needs {_FEWEST_SCENES} scenes, to train, calibrate and test on, and these clips have {scenes}; "
            "add scenes"
        )
    # Datasets often share their controls, and decoys their voids.
    distinct = {(clip.video, clip.static_frame, clip.question, clip.condition): clip for clip in reversed(list(clips))}
    pooled = ClipSet(
        replace(clip, dataset=POOLED, extra={**clip.extra, "source": clip.dataset})
        for clip in clips.where(id=[clip.id for clip in distinct.values()])
    )
    others, test = training_and_test(pooled, GateOptions(scenes=options.scenes, seed=options.seed))
    training, calibration = others.split(_TRAINED_SHARE, seed=options.seed)
    training = at_most_scenes(training, options.training_scenes or scenes, options.seed)
    new, ordinary = test.column("setting") == NEW_WORDINGS, is_ordinary(test)
    # Twins and ordinary questions are each tested in new wordings alone, if they have any.
    kept = new | ~np.where(ordinary, new[ordinary].any(), new[~ordinary].any())
    plan = Plan(training, calibration, test[kept], options.seed)
    for name, part in (("train", training), ("calibrate", calibration), ("test", plan.test)):
        if not {"control", "void"} <= set(conditions_of(part)):
            raise InterpError(f"the scenes to {name} on lack a control or a void; add scenes that have both")
    if options.needs_probes:
        require_probeable(plan.probed)
    return plan


def _require_teachable(model: GenerativeModel, options: TeachOptions) -> None:
    loaded = model._options
    if model.recipe is None or model.edits or loaded.adapter or loaded.untrained_seed is not None:
        raise InterpError(
            f"an adapter belongs to one checkpoint, and {model.identity.label} is not one as it stands; give a hub id "
            "or a folder, with no edits, and with any adapter merged in"
        )
    if options.first_block not in (None, *(blocks := range(model.starting_blocks.start, model.identity.layers - 1))):
        raise InterpError(f"first_block is {options.first_block}; it must be from {blocks[0]} to {blocks[-1]}")


def first_block_by(probes: pd.DataFrame, lowest: int) -> int:
    """Give the block that writes the first layer whose probe is most of the way from chance to the best one.

    An adapter that starts where the probes have levelled off does worse, since it cannot sharpen what they read. The
    block is kept between a quarter and three quarters of the way up. Lower, a probe reads what the frames look like,
    and higher leaves too few blocks to act on what it reads.
    """
    gains = probes["auroc"].fillna(0.5).to_numpy() - 0.5
    blocks = len(gains) - 1
    layer = int(np.argmax(gains >= _SHARE_OF_THE_BEST * gains.max()))
    return max(min(layer - 1, 3 * blocks // 4), blocks // 4, lowest)
