"""Keys and names that the stored studies do not reach. Each literal was printed by interp 0.1.0."""

import inspect
import itertools

import numpy as np

import interp
from interp.compute import keys
from interp.core.classes import Classes
from interp.core.digests import digest
from interp.core.edits import add, project
from interp.core.identity import ModelIdentity
from interp.core.sites import TOKEN_GROUPS, HookPoint
from interp.physics.scenes import SCENES

VECTOR = np.array([1, 0], np.float32)
CLASSES = Classes(("a", "b"), ("{}",))


def test_logits_under_a_projection_are_where_the_release_put_them():
    scope = keys.model_scope(ModelIdentity("m", "w", 3, 2))
    scope |= keys.logits_scope(CLASSES, project(HookPoint(1), VECTOR, level=0.5))
    assert digest(scope)[:32] == "41334a1b2da1759f525d82b8e777cb50"


def test_simulated_videos_keep_their_names_and_their_folder(cache):
    """A scene's source text names its videos, so even reformatting its file makes users simulate them again."""
    clips = interp.generate_pairs(1, size=48, renderer="raycast", out=cache)
    assert {"plinko-0-0000-2d9129ed-void.mp4", "ramp-0-0000-cac1d82c-void.mp4"} <= {c.video.path.name for c in clips}
    sources = [inspect.getsource(inspect.getmodule(SCENES[name].draw)) for name in sorted(SCENES)]
    assert digest(sources)[:16] == "3528ddd2704c5916"
    (clip, *_) = interp.generate_pairs(2, size=48, renderer="raycast")
    assert clip.video.path.parents[1] == cache / "clips" / "pairs-a7af41921fd5"


def test_edits_that_differ_never_share_a_key():
    edits = [None]
    for layer, vector, tokens in itertools.product((1, 2), (VECTOR, VECTOR[::-1]), TOKEN_GROUPS):
        edits.append(add(HookPoint(layer), vector, tokens))
        edits += [
            project(HookPoint(layer), vector, share, level, tokens)
            for share, level in itertools.product((0.5, 1.0), (0.0, 0.5, 1.0))
        ]
    assert len({keys.edited_response_key("request", [edit] if edit else []) for edit in edits}) == len(edits)
    assert len({digest(keys.logits_scope(CLASSES, edit)) for edit in edits}) == len(edits)
