import json
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from samples import biased_arrays, planted_arrays, write_study

import interp
from interp.methods.probing import study as probing

CONTRACT = {
    "transfer": "source target layer auroc low high",
    "best_layers": "source target selection layer auroc low high",
    "cosines": "layer a b cosine",
    "dose_response": "source target condition direction layer alpha abstention low high margin accuracy degenerate n",
}


def assert_outputs(out, tables, figures):
    for name in tables:
        assert set(CONTRACT[name].split()) <= set(pd.read_csv(out / f"{name}.csv").columns)
    for name in figures:
        assert (out / f"{name}.png").read_bytes()[1:4] == b"PNG" and (out / f"{name}.pdf").read_bytes()[:4] == b"%PDF"
    assert not re.search(r'(src|href)="(?!data:)', (out / "report.html").read_text())
    return json.loads((out / "run.json").read_text())


@pytest.mark.slow
def test_generate_record_in_shards_probe_and_steer(cli, tiny_folder, tmp_path):
    code, out, _ = cli("generate", "--out", tmp_path / "clips", "--pairs", 2, "--size", 64, "--renderer", "raycast")
    common = [out.strip(), "--model", tiny_folder, "--frames", 2]
    assert code == 0 and [cli("record", *common, "--shard", f"{i}/2")[1].split()[0] for i in (0, 1)] == ["8", "8"]
    listed = cli("cache", "ls")[1]
    assert cli("probe", *common, "--no-rivals", "--out", tmp_path / "p")[0] == 0 and set(listed.split()) <= set(
        (now := cli("cache", "ls")[1]).split()
    )
    assert len(now.splitlines()) == len(listed.splitlines()) + 2, "only the probe's tables and figures are new"
    run = assert_outputs(tmp_path / "p", ["transfer", "best_layers", "cosines"], ["layer_sweep", "transfer_matrix"])
    direction = interp.Direction.load(tmp_path / "p" / "directions" / "chaotic.safetensors")
    assert run["studies"]["probe"]["model"]["weights"] == direction.model.weights
    assert cli("steer", *common, "--out", tmp_path / "s", "--target", "chaotic", "--max-new-tokens", 2)[0] == 0
    settings = assert_outputs(tmp_path / "s", ["dose_response"], ["dose_response"])["studies"]["steer"]["settings"]
    assert (settings["targets"], settings["max_new_tokens"], settings["layers"]) == (["chaotic"], 2, [2])
    dose = pd.read_csv(tmp_path / "s" / "dose_response.csv")
    assert set(dose.target) == {"chaotic"} and dose.source.nunique() == 4 and set(dose.alpha) == {0, 0.1, 0.2, 0.4}


def test_probes_of_an_npz_are_kept_until_its_values_change(cli, tmp_path, monkeypatch, undrawn):
    arrays, fits, probe = planted_arrays(scenes=4), [], probing.probe_and_baselines
    monkeypatch.setattr(
        probing, "probe_and_baselines", lambda *given, **options: fits.append(1) or probe(*given, **options)
    )

    def transfer(activations):
        np.savez(tmp_path / "a.npz", **arrays | {"activations": activations})
        assert cli("probe", tmp_path / "a.npz", "--out", tmp_path / "out")[0] == 0
        return (tmp_path / "out" / "transfer.csv").read_text()

    first = transfer(arrays["activations"])
    assert transfer(arrays["activations"]) == first and len(fits) == 1
    assert transfer(arrays["activations"][::-1]) != first and len(fits) == 2


@pytest.mark.slow
@pytest.mark.embeds_fonts
def test_users_text_stays_text(cli, tmp_path):
    arrays = planted_arrays(scenes=4)
    names = {"a": "<script>x</script>", "b": "=1+1", "c": "../$\\nonsense$"}
    np.savez(tmp_path / "a.npz", **arrays | {"dataset": np.array([names[name] for name in arrays["dataset"]])})
    assert cli("probe", tmp_path / "a.npz", "--out", tmp_path / "out")[0] == 0
    page = (tmp_path / "out" / "report.html").read_text()
    assert "<script>" not in page and "&lt;script&gt;" in page
    assert "'=1+1" in set(pd.read_csv(tmp_path / "out" / "transfer.csv").source)
    assert len(list((tmp_path / "out" / "directions").iterdir())) == 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("probe absent.csv --model {model}", "no file at absent.csv"),
        ("probe absent.npz", "no file at absent.npz"),
        ("probe {manifest}", "add --model"),
        ("record {manifest} --model no/such/model", "unknown model 'no/such/model'"),
        ("steer {manifest} --model {model} --layer 5", "layers 0 to 4"),
        ("probe {manifest} --model {model} --layer -1", "layers 0 to 4"),
        ("probe {voids} --model {model}", "'wall' has only void clips"),
        ("steer {voids} --model {model}", "'wall' has only void clips"),
        ("steer {manifest} --model {model} --alphas a,b", "--alphas is 'a,b'"),
        ("steer {manifest} --model {model} --source walls", "no clip has dataset 'walls'"),
        ("steer {manifest} --model {model} --regime json", "no abstention margin"),
        ("gate {manifest} --model {model} --regime json", "no abstention margin"),
        ("steer {manifest} --model {model} --scenes 0", "scenes is 0"),
        ("record {manifest} --model {model} --shard 2/2", "--shard is '2/2'"),
        ("record {manifest} --model {model} --regime kind", "unknown regime"),
        ("probe {manifest} --model {model} --out {manifest}", "cannot write to"),
        ("generate --pairs 0", "pairs is 0"),
        ("cache verify --cache absent", "no cache at"),
    ],
)
def test_a_mistake_is_one_line_and_exit_2(cli, manifest, tiny_folder, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    voids = manifest.with_name("voids.csv")
    pd.read_csv(manifest).query("condition == 'void'").to_csv(voids, index=False)
    code, out, err = cli(*arguments.format(model=tiny_folder, manifest=manifest, voids=voids).split())
    (line,) = (line for line in err.splitlines() if not line.startswith("warning: pair"))
    assert (code, out) == (2, "") and message in line
    assert not (tmp_path / "results").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "table"),
    [("steer --target wall --alphas 0.1", "steered_responses"), ("gate --false-abstention 0.4", "gate_verdicts")],
)
def test_no_more_scenes_are_tried_than_were_asked_for(cli, tiny_folder, tmp_path, command, table, undrawn):
    small = ["--model", tiny_folder, "--frames", 2, "--max-new-tokens", 1, "--out", tmp_path / "out"]
    assert cli(*command.split(), write_study(tmp_path, scenes=12), *small, "--scenes", 3)[0] == 0
    rows = pd.read_csv(tmp_path / "out" / f"{table}.csv")
    assert set(rows.groupby("target" if "target" in rows else "dataset").scene.nunique()) == {3}


def test_import_and_help_load_nothing_heavy():
    program = "import sys, interp.cli.main; assert not {'numpy', 'pandas', 'torch'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)
    assert all(getattr(interp, name) for name in interp.__all__)


@pytest.mark.slow
def test_files_left_by_an_earlier_run_keep_their_record(cli, tmp_path, undrawn):
    np.savez(tmp_path / "a.npz", **planted_arrays(scenes=4))
    np.savez(tmp_path / "b.npz", **biased_arrays(sequences=40))
    cli("probe", tmp_path / "a.npz", "--out", tmp_path)
    for _ in range(2):
        cli("trove", tmp_path / "b.npz", "--out", tmp_path)
    (earlier,) = json.loads((tmp_path / "run.json").read_text())["earlier"]
    assert earlier["settings"]["command"] == "probe" and "transfer.csv" in earlier["files"]
