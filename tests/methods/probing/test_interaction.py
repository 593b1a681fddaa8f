"""The baseline `pixels and words`, on crossed designs."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import interp
from interp.media.video import write_lossless
from interp.methods.probing import interaction

THINGS = ("ball", "cube")


def crossed_clips(folder, planted, scenes=40):
    """Each scene has two videos and two questions. The ball is a patch on the left, and the cube one on the right.

    A void asks about the thing that is not shown. Unless `planted`, a coin decides that for each scene.
    """
    rng = np.random.default_rng(0)
    rows = []
    for scene in range(scenes):
        background = rng.integers(0, 128, (2, 24, 24, 3), dtype=np.uint8)
        for shown in range(2):
            video = background.copy()
            video[:, 8:16, 12 * shown : 12 * shown + 8] = rng.integers(160, 256, 3)
            write_lossless(folder / f"{scene}-{shown}.mp4", video, 2)
        swapped = not planted and rng.random() < 0.5
        for shown, asked in product(range(2), repeat=2):
            condition = "control" if (shown == asked) != swapped else "void"
            question = f"What colour is the {THINGS[asked]}?"
            rows.append((scene, f"{scene}-{asked}", condition, f"{scene}-{shown}.mp4", question))
    table = pd.DataFrame(rows, columns=["scene", "pair", "condition", "video", "question"])
    table.to_csv(folder / "manifest.csv", index=False)
    return interp.read_manifest(folder / "manifest.csv")


@pytest.mark.slow
@pytest.mark.parametrize("planted", [True, False])
def test_it_solves_a_crossed_design_that_its_parts_cannot_and_is_at_chance_on_a_null(tiny_folder, tmp_path, planted):
    acts = interp.record(interp.load(tiny_folder, frames=2), crossed_clips(tmp_path, planted))
    table = interp.probe_baselines(acts, draws=200).query("layer == 0").set_index("baseline")
    assert table.auroc[["pixels", "question words"]].tolist() == [0.5, 0.5]
    both = table.loc["pixels and words"]
    if planted:
        assert both.auroc > 0.99 and both.held_out_auroc > 0.99 and both.p_value < 0.01
    else:
        assert both.low < 0.5 < both.high and both.p_value > 0.05


@pytest.mark.slow
def test_it_is_left_out_without_video_or_without_questions(model, contrastive_folders, clips):
    unfilmed = interp.ClipSet(replace(clip, video=None, question=f"{clip.id}?") for clip in clips)
    unasked = interp.ClipSet(replace(clip, question="") for clip in clips.where(dataset="wall"))
    for acts, names in [
        (interp.record(model, unfilmed), {"question words"}),
        (interp.record(interp.load(contrastive_folders["CLIP"], frames=2), unasked), {"pixels", "clip metadata"}),
    ]:
        assert set(interp.probe_baselines(acts, draws=0).baseline) == names | {"shuffled labels"}


def test_a_large_source_is_sampled_by_the_seed_and_keeps_its_rare_condition(monkeypatch):
    monkeypatch.setattr(interaction, "_MOST_CLIPS", 60)
    features = np.random.default_rng(0).standard_normal((1000, 2))
    void = features.prod(axis=1) > 1.2
    fits = [interaction.InteractionClassifier(1, seed).fit(features[:500], void[:500]) for seed in (0, 0, 1)]
    first, again, other = (fit.decision_function(features[500:]) for fit in fits)
    assert len(fits[0].training_) == 60 + void[:500].sum()
    assert roc_auc_score(void[500:], first) > 0.95
    assert (first == again).all() and (first != other).any()
