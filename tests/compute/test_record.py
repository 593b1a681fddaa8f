import gc
import shutil
import subprocess
import sys
import weakref
from dataclasses import replace

import numpy as np
import pytest
from plain import Plain
from samples import count_calls, noise_video
from tiny_models import save_smolvlm

import interp
from interp.media.video import VideoFile, write_lossless


@pytest.mark.slow
def test_each_distinct_frame_is_encoded_once_across_questions_regimes_twins_and_doses(model, clips, monkeypatch):
    encoded, read = count_calls(monkeypatch, model, "encode"), count_calls(monkeypatch, model, "read")
    acts = interp.record(model, clips)
    assert read == [4, 4, 4], "16 rows hold 12 distinct inputs"
    interp.record(model, clips, regime="guided")
    interp.dose_response(model, clips[:2], interp.mean_differences(acts.where(pair=3), 2)["wall"], max_new_tokens=2)
    assert sum(encoded) == 4 * 3 + 1, "three frames for each control, and the white frame that all voids share"


def test_relabelling_moving_and_other_poolings_recompute_nothing(
    model, manifest, tiny_folder, tmp_path, monkeypatch, loading_forbidden
):
    before = np.asarray(interp.record(model, interp.read_manifest(manifest)))
    moved = interp.read_manifest(shutil.move(manifest.parent, tmp_path / "elsewhere"))
    relabelled = interp.ClipSet(replace(c, id=f"new {c.id}", dataset="x", condition="void", answer="?") for c in moved)
    again = interp.load(shutil.copytree(tiny_folder, tmp_path / "copy"), frames=3, batch_size=1)
    monkeypatch.setattr(VideoFile, "sample", lambda *_: pytest.fail("a full hit decoded a video"))
    with loading_forbidden():
        np.testing.assert_array_equal(np.asarray(interp.record(again, relabelled[::-1])), before[:, ::-1])
        interp.record(again, relabelled, pooling="visual_mean")
        with pytest.raises(pytest.fail.Exception, match="loaded"):
            interp.record(again, relabelled, regime="guided")


@pytest.mark.parametrize("change", ["bytes", "times", "question", "regime", "dtype", "weights", "frames", "resolution"])
def test_what_changes_the_result_is_recomputed(model, tiny_folder, clips, tmp_path, change):
    clips, regime = clips[:1], "standard"
    before = interp.record(model, clips)[4]
    options = {"dtype": {"dtype": "bfloat16"}, "frames": {"frames": 4}, "resolution": {"resolution": 16}}
    folder = save_smolvlm(tmp_path / "other", seed=1) if change == "weights" else tiny_folder
    if change == "bytes":
        write_lossless(clips[0].video.path, noise_video(99), 2)
    elif change == "times":
        write_lossless(clips[0].video.path, noise_video(0), 1)
    elif change == "question":
        clips = interp.ClipSet([replace(clips[0], question="Why?")])
    elif change == "regime":
        regime = "guided"
    after = interp.record(interp.load(folder, **{"frames": 3} | options.get(change, {})), clips, regime=regime)[4]
    assert np.abs(after - before).max() > 1e-3


@pytest.mark.slow
def test_an_interrupted_recording_resumes(model, clips, tmp_path, monkeypatch):
    whole = np.asarray(interp.record(model, clips, cache=tmp_path / "other"))
    read, sizes = model.read, []

    def read_until_interrupted(inputs, *rest):
        sizes.append(len(inputs))
        if len(sizes) == 3:
            raise KeyboardInterrupt
        return read(inputs, *rest)

    monkeypatch.setattr(model, "read", read_until_interrupted)
    with pytest.raises(KeyboardInterrupt):
        interp.record(model, clips)
    np.testing.assert_allclose(np.asarray(interp.record(model, clips)), whole, atol=1e-4)
    assert sizes == [4, 4, 4, 4], "only the interrupted batch runs again"


def test_overflow_is_an_error_and_is_not_cached(model, clips, monkeypatch):
    read = model.read
    with monkeypatch.context() as patch:
        patch.setattr(model, "read", lambda *given: {site: v + np.inf for site, v in read(*given).items()})
        with pytest.raises(interp.InterpError, match="NaN or infinity"):
            interp.record(model, clips)
    assert np.isfinite(np.asarray(interp.record(model, clips))).all()


@pytest.mark.slow
def test_a_warm_probe_command_imports_no_torch(model, clips, manifest, tiny_folder, tmp_path):
    interp.record(model, clips)
    arguments = ["probe", manifest, "--model", tiny_folder, "--frames", 3, "--device", "cpu", "--out", tmp_path / "out"]
    arguments.append("--no-rivals")
    program = (
        "import sys; sys.modules.update(dict.fromkeys(['transformers', 'nnsight']))\n"
        "from interp.cli.main import main\n"
        "try: main(sys.argv[1:])\n"
        "finally: assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program, *map(str, arguments)], check=True)
    assert (tmp_path / "out" / "transfer.csv").exists()


@pytest.mark.parametrize("loaded_by", ["name", "user"])
def test_activations_outlive_their_models_weights(tiny_folder, clips, cache, loaded_by):
    if loaded_by == "name":
        model = interp.load(tiny_folder, frames=2)
    else:
        plain = Plain(tiny_folder, 2)
        model = interp.load(plain.model, processor=plain.processor, frames=2)
        del plain
    acts = interp.record(model, clips[:4]).where(condition="void")
    weights, last = weakref.ref(model._hooked.module), acts[4]
    del model
    gc.collect()
    assert weights() is None and np.array_equal(acts.embedding, last)
    for path in cache.glob("v1/activations/*/*"):
        path.write_bytes(path.read_bytes()[:-9])
    with pytest.warns(interp.InterpWarning, match="set aside"):
        if loaded_by == "name":
            np.testing.assert_allclose(acts[4], last, atol=1e-5)
        else:
            with pytest.raises(interp.InterpError, match="no longer in memory"):
                acts[4]
