"""`interp.apply_prompts` and `interp.score_prompts`."""

import numpy as np
import pandas as pd
import scipy
from jaxtyping import Float, Int, Shaped

from interp.core.arguments import public
from interp.core.clips import ClipSet
from interp.core.errors import InterpError, listing
from interp.core.files import Cache
from interp.core.identity import require_same_inputs
from interp.core.model import Classifier, Model
from interp.core.seen import is_seen, require_unseen
from interp.methods.trove.audit import AuditInputs
from interp.methods.trove.recording import FrameRecording, require_labelled_videos
from interp.methods.trove.routing import Route, Routing
from interp.methods.trove.tuned_prompts import TunedPrompts, clip_marks

ALL_CLUSTERS = "all"
SCORE_COLUMNS = ["cluster", "group", "method", "accuracy", "low", "high", "n", "scenes", "fixed", "broken", "p_value"]


@public
def apply_prompts(model: Model, prompts: TunedPrompts, clips: ClipSet, *, cache: Cache = None) -> pd.DataFrame:
    """Classify clips, each with the prompts of the cluster that it touches, or else with the default prompts.

    A clip that touches several takes the one that holds most of its frames. A tie goes to the bias ranked higher.

    Args:
        model: The model that the prompts were tuned for.
        prompts: From `interp.tune_prompts` or `interp.TunedPrompts.load`.
        clips: Clips with videos. They need no labels.
        cache: The cache folder, or False for none. By default `INTERP_CACHE`, else `./cache`.

    Returns:
        A row for each clip: the `cluster` whose prompts it got, if any, its `prediction`, and the `default_prediction`.
        `correct` and `default_correct` are empty where it has no `label`. `seen` marks a clip that has the frames,
        the file or the scene of an audited one, and so must stay out of any score.
    """
    return RoutedClips(model, prompts, clips, cache).predictions()


@public
def score_prompts(model: Model, prompts: TunedPrompts, held_out: ClipSet, *, cache: Cache = None) -> pd.DataFrame:
    """Score tuned prompts beside the default ones, on clips that they were not tuned on.

    Args:
        model: The model that the prompts were tuned for.
        prompts: From `interp.tune_prompts` or `interp.TunedPrompts.load`.
        held_out: Labelled clips that share no frames, no file and no scene with the audited ones.
        cache: The cache folder, or False for none. By default `INTERP_CACHE`, else `./cache`.

    Returns:
        The `accuracy`, with its 95% interval, for each `cluster`, `group` and `method`, and how many predictions were
        `fixed` and `broken`, with the `p_value` of that change. The methods are `none` and `routed`. The groups are
        `in_cluster` (the clips that touch the cluster) and `harmed` (those of the classes that it harms). The cluster
        `all` joins them, and has the group `overall` too.
    """
    require_labelled_videos(held_out)
    routed = RoutedClips(model, prompts, held_out, cache)
    require_unseen("the set of tuned prompts", held_out, routed.marks, prompts._marks)
    return routed.scores()


class RoutedClips:
    """Clips, the set of prompts that each gets, and their `logits` by method."""

    def __init__(self, model: Model, prompts: TunedPrompts, clips: ClipSet, cache: Cache) -> None:
        require_same_inputs("the set of tuned prompts", prompts.model, model.identity, "weights")
        if unfilmed := [clip.id for clip in clips if clip.video is None]:
            raise InterpError(f"the clips {listing(unfilmed, 3)} have no video, so there is nothing to classify")
        self._prompts = prompts
        self._clips = clips
        recording = FrameRecording(model, AuditInputs(clips, prompts._choices, prompts._layer, prompts._pooling), cache)
        self.marks = clip_marks(recording)
        self.seen = is_seen(clips, self.marks, prompts._marks)
        routes = [Route([each.cluster], each.harmed) for each in prompts._sets]
        self._routing = Routing(recording, prompts._centroids, routes, prompts.top_k)
        self.features = recording.of_clips.output("features")
        default = recording.of_clips.output("logits")
        self.logits = {"none": default, "routed": self._routed_logits(model, default)}

    def _routed_logits(self, model: Model, default: Float[np.ndarray, "clip label"]) -> Float[np.ndarray, "clip label"]:
        from interp.models.classifiers.tuning import context_logits

        assert isinstance(model, Classifier)
        learner = model.prompt_learner(self._prompts._choices)
        logits = default.copy()
        for number, each in enumerate(self._prompts._sets):
            if (own := self._routing.taken == number).any():
                logits[own] = context_logits(learner, each.context, self.features[own])
        return logits

    def predictions(self) -> pd.DataFrame:
        routing, names = self._routing, np.array(self._prompts.classes)
        clusters = np.array([each.cluster for each in self._prompts._sets])
        table = pd.DataFrame({name: self._clips.column(name) for name in ("id", "scene", "label")})
        table["cluster"] = pd.Series(clusters[routing.taken], dtype="Int64").where(routing.taken >= 0)
        for prefix, logits in (("", self.logits["routed"]), ("default_", self.logits["none"])):
            table[f"{prefix}prediction"] = names[logits.argmax(axis=1)]
            table[f"{prefix}correct"] = pd.Series(routing.correct(logits), dtype="boolean").where(routing.labelled)
        return table.assign(seen=self.seen)

    def scores(self) -> pd.DataFrame:
        """Score every method on the labelled clips that are not `seen`. With no such clip, there are no rows."""
        routing = self._routing
        groups = {(ALL_CLUSTERS, name): members for name, members in routing.groups.items()}
        for each, harmed, touches in zip(self._prompts._sets, routing.harmed, routing.touches, strict=True):
            groups |= {(str(each.cluster), "harmed"): harmed, (str(each.cluster), "in_cluster"): touches}
        scored = routing.labelled & ~self.seen
        correct = {method: routing.correct(logits) for method, logits in self.logits.items()}
        rows = []
        for (cluster, group), members in groups.items() if scored.any() else ():
            among = members & scored
            before, scenes = correct["none"][among], routing.scenes[among]
            for method, hits in correct.items():
                after = hits[among]
                counts = among.sum(), len(set(scenes)), (after & ~before).sum(), (before & ~after).sum()
                p_value = _change_p_value(after.astype(int) - before, scenes)
                rows.append((cluster, group, method, *routing.rate(hits, among), *counts, p_value))
        return pd.DataFrame(rows, columns=SCORE_COLUMNS)


def _change_p_value(changes: Int[np.ndarray, " clip"], scenes: Shaped[np.ndarray, " clip"]) -> float:
    """Run a sign test on the scenes that gained or lost right clips. With one clip a scene, it is McNemar's exact test.

    It is two-sided, and is 1 where most scenes go against the clips' total, so that it only ever supports that.
    """
    by_scene = np.bincount(np.unique(scenes, return_inverse=True)[1], changes)
    against = np.count_nonzero(by_scene) - np.count_nonzero(by_scene * changes.sum() > 0)
    return min(1.0, 2 * float(scipy.stats.binom.cdf(against, np.count_nonzero(by_scene), 0.5)))
