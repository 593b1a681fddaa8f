import numpy as np
import pytest

import interp


class Levels:
    """Embeds a video as how much it rises over its middle, and as its mean level."""

    version, d_model = "1", 3

    def embed_videos(self, videos):
        levels = np.array([video.mean(axis=(1, 2, 3)) for video in videos])
        return np.c_[levels[:, 2] - levels[:, 1], levels.mean(axis=1), np.full(len(levels), 1000)]

    def embed_texts(self, texts):
        return np.ones((len(texts), 3))


def clips():
    """Voids fall a little in `order`, where no one frame shows it, and have one bright frame in `flash`."""
    rng = np.random.default_rng(0)
    for scene in range(80):
        for void, condition in enumerate(("control", "void")):
            order, flash = rng.integers(20, 180, (2, 4))
            order[1:3] = order[1] + np.array([4 * void, 4 - 4 * void])
            flash[3] = 200 + scene % 50 if void else flash[3]
            for dataset, levels in {"order": order, "flash": flash}.items():
                video = np.tile(levels[:, None, None, None], (1, 16, 16, 3)).astype(np.uint8)
                about = {"dataset": dataset, "scene": f"{dataset}{scene}", "condition": condition}
                yield interp.Clip(f"{dataset}{scene}{condition}", video, **about)


@pytest.mark.slow
@pytest.mark.usefixtures("undrawn")
def test_one_frame_matches_a_probe_that_reads_one_frame_and_neither_baseline_one_that_reads_order(tmp_path):
    model = interp.load(Levels(), frames=4)
    assert "one frame" not in set(interp.run_study("probe", model, list(clips()), draws=50)["baselines"]["baseline"])
    tables = interp.run_study("probe", model, list(clips()), each_frame=True, draws=50, out=tmp_path)
    own = tables["baselines"].query("source == target").set_index(["target", "baseline"])
    assert own["probe_auroc"]["order"].min() > 0.99 and own["auroc"]["flash", "one frame"] > 0.99
    assert own["auroc"]["order"][["one frame", "shuffled frames"]].max() < 0.7
    assert own["matches"][:, "one frame"].to_dict() == {"order": False, "flash": True}
    assert set(tables["baseline_transfer"].query("source == target == 'flash'")["frame"].dropna()) == {3}
    assert "may need only one frame" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(("frames", "pooling", "said"), [(1, None, "at least 2"), (2, "frame:1_mean", "cannot pool")])
def test_what_has_no_frames_to_take_away_is_refused(tiny_folder, frames, pooling, said):
    asked = [interp.Clip(c.id, c.video, question="Why?", scene=c.scene, condition=c.condition) for c in clips()]
    with pytest.raises(interp.InterpError, match=said):
        interp.run_study("probe", interp.load(tiny_folder, frames=frames), asked, each_frame=True, pooling=pooling)
