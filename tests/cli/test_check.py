import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from samples import noise_video
from tiny_families import BUILDERS, TEXT_ONLY

import interp
from interp.core.frames import Frames
from interp.media.video import write_lossless


def edit(manifest, change):
    table = pd.read_csv(manifest, dtype=str, keep_default_na=False)
    change(table).to_csv(manifest, index=False)


def test_a_sound_manifest_has_no_problems_and_leaves_nothing_behind(cli, manifest, cache):
    code, out, _ = cli("check", manifest, "--json")
    found = json.loads(out)
    assert (code, found["problems"], len(found["clips"]), cache.exists()) == (0, [], 16, False)
    first = {"id": "row-1", "condition": "control", "question": "Is it red or blue?", "answer": "red"}
    assert (first | {"frames": 6, "width": 32, "height": 24}).items() <= found["clips"][0].items()


def test_every_problem_is_listed_at_once(cli, tmp_path):
    for name, seed, frames in [*((name, n, 6) for n, name in enumerate("abcdefg")), ("short", 9, 3)]:
        write_lossless(tmp_path / f"{name}.mp4", noise_video(seed, frames), 2)
    write_lossless(tmp_path / "slow copy.mp4", noise_video(3), 1)
    (tmp_path / "cut.mp4").write_bytes((tmp_path / "a.mp4").read_bytes()[:5000])
    rows = "1 one control a|2 one void cut|3 two control gone|4 three control b|5 four control c|6 four void c"
    rows += "|7 five control d|7 five void e|8 six control f|9 six maybe g"
    lines = [f"{n},{pair},{side},{video}.mp4,Why?,clips" for n, pair, side, video in map(str.split, rows.split("|"))]
    lines += ["10,one,control,slow copy.mp4,Why?,cut", "11,one,void,short.mp4,Why?,cut"]
    (tmp_path / "m.csv").write_text("\n".join(["id,pair,condition,video,question,dataset", *lines]))
    code, out, err = cli("check", tmp_path / "m.csv", "--json")
    problems = json.loads(out)["problems"]
    expected = ["gone.mp4", "id '7' is also used", "condition is 'maybe'", "cut.mp4", "'4' has no void"]
    expected += ["twins '5' and '6' are identical", "'7', '10' are duplicates", "the void is shorter in 1 of 1"]
    assert code == 2 and "gone.mp4" in err and len(problems) == len(expected)
    assert [words for words, text in zip(expected, problems, strict=True) if words not in text] == []
    assert interp.check(tmp_path / "m.csv").clips.column("id").tolist() == ["4", "5", "6", "10", "11"]


@pytest.mark.parametrize("command", ["record", "probe", "steer", "evaluate", "gate", "trove"])
def test_commands_check_before_they_look_for_the_model(cli, manifest, command):
    (manifest.parent / "2-void.mp4").write_bytes(b"")
    code, _, err = cli(command, manifest, "--model", "no/such/model")
    assert code == 2 and "2-void.mp4" in err and "--skip-bad" in err


@pytest.mark.slow
def test_skip_bad_drops_the_whole_pair_and_says_so(cli, manifest, tiny_folder, tmp_path):
    (manifest.parent / "2-void.mp4").write_bytes(b"")
    edit(
        manifest,
        lambda table: table.rename(columns={"video": "File"}).replace("void", "Hidden").assign(lens=table.dataset),
    )
    mapping = ["--column", "video=file", "--condition", "void=hidden", "--where", "Lens=wall", "--skip-bad"]
    options = ["--model", tiny_folder, "--frames", 2, "--regime", "standard", "--max-new-tokens", 1]
    code, _, err = cli("evaluate", manifest, *mapping, *options, "--out", tmp_path / "out")
    skipped = json.loads((tmp_path / "out" / "run.json").read_text())["settings"]["skipped"]
    assert code == 0 and "skipping 2 clips" in err and [each["id"] for each in skipped] == ["row-10", "row-9"]
    assert pd.read_csv(tmp_path / "out" / "verdicts.csv").pair.tolist() == [0, 0, 1, 1, 3, 3]
    assert "2 clips were skipped" in (tmp_path / "out" / "report.html").read_text()


@pytest.mark.slow
def test_a_sheet_has_a_page_for_every_24_clips(cli, manifest, contrastive_folders, tmp_path):
    edit(manifest, lambda table: pd.concat([table, table]).assign(id=[f"$\\x{n}$" for n in range(32)]))
    assert cli("check", manifest, "--sheet", tmp_path / "s.png", "--model", contrastive_folders["XCLIP"])[0] == 0
    first, second = (Image.open(tmp_path / name) for name in ("s.png", "s-2.png"))
    assert first.height > 2.7 * second.height


@pytest.mark.filterwarnings("ignore::interp.InterpWarning")
@pytest.mark.parametrize("family", ["smolvlm", *(name for name in BUILDERS if name not in TEXT_ONLY)])
def test_a_preview_is_the_frame_as_the_model_gets_it(family_folder, family):
    """The frame is red, with a green left edge that a centre crop cuts off and a blue band at the bottom."""
    pixels = np.zeros((2, 48, 96, 3), np.uint8)
    pixels[..., 0], pixels[:, :, :16], pixels[:, 36:] = 200, (0, 200, 0), (0, 0, 200)
    pixels[1] //= 2
    seen = interp.load(family_folder(family), frames=2).preview(Frames(pixels, (0.0, 1.0), 2.0))
    left = (200, 0, 0) if family == "llava_next_video" else (0, 200, 0)
    np.testing.assert_allclose(
        [seen[0, 0, 0], seen[0, 0, -1], 2 * seen[1, -1, -1]], [left, (200, 0, 0), (0, 0, 200)], atol=4
    )


def test_likely_slips_are_pointed_out_and_where_passes_over_bad_rows(cli, tmp_path):
    write_lossless(tmp_path / "a.mp4", noise_video(0), 2)
    Image.fromarray(np.full((4, 4), 4000, np.uint16)).save(tmp_path / "dark.png")
    rows = ["a.mp4,control,1,300,left", ",void,1,,left", "dark.png,void,,,left", "gone.mp4,void,,,right"]
    (tmp_path / "m.csv").write_text(
        "\n".join(["video,condition,pair,end,camera,question", *(f"{r},Why?" for r in rows)])
    )
    code, out, _ = cli("check", tmp_path / "m.csv", "--where", "camera=left")
    assert code == 0 and all(words in out for words in ("have a video", "ends before 300 s", "nearly black"))
