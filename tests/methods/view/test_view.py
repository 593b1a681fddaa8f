"""The viewer, in a real browser."""

import io
import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright
from samples import noise_video
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import interp
from interp.core.draws import scene_folds
from interp.methods.abstention.panel import load_panel
from interp.methods.view import listing
from interp.methods.view.options import ViewOptions

pytestmark = pytest.mark.slow
HOSTILE = "</script><img src=x onerror=alert(1)> & <!-- {{ 1 }}"
QUICK = {"max_new_tokens": 3, "regime": "{question}", "words": ["x"]}


def twins(first=0, count=6):
    return interp.ClipSet(
        interp.Clip(
            f"{at}{condition}{HOSTILE * (at == 1)}",
            noise_video(2 * at + void, 3) // (1 + void),
            dataset="ab"[at % 2],
            question=HOSTILE if at == 1 else "Why is it?",
            answer="" if void else "red",
            scene=str(at),
            pair=str(at),
            condition=condition,
        )
        for at in range(first, first + count)
        for void, condition in enumerate(("control", "void"))
    )


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        arguments = ["--disable-background-networking"]
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=arguments)


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a page, which must ask for nothing, and raise no error and no dialog."""
    page, faults = browser.new_page(), []
    for event in ("pageerror", "dialog"):
        page.on(event, lambda fault: faults.append(fault))
    page.on("request", lambda request: request.url.startswith(("file:", "data:", "blob:")) or faults.append(request))

    def open_(html):
        (tmp_path / "page.html").write_text(html, encoding="utf-8")
        page.goto((tmp_path / "page.html").as_uri())
        return page

    yield open_
    page.close()
    assert not faults


@pytest.fixture(scope="module")
def made(tiny_folder, tmp_path_factory):
    """A gated model's page, with scores that give each patch's place away."""
    cache, model = tmp_path_factory.mktemp("cache"), interp.load(tiny_folder, frames=3)
    acts = interp.record(model, twins(20, 10), regime="{question}", cache=cache)
    gated = interp.gated(model, interp.fit_gate(acts, layer=2, false_abstention=0.3, folds=2))
    tokens = interp.record_tokens(model, twins(), layers=[0], regime="{question}", cache=cache).table
    place = tokens.assign(score=10 * tokens["frame"] + 3 * tokens["row"] + tokens["column"])
    place = pd.read_csv(io.StringIO(place.to_csv()))
    return model, cache, interp.view(gated, twins(), scores={HOSTILE: place}, cache=cache, **QUICK)


def show(page, clip, frame=0, layer=2, head="mean", overlay="attention"):
    """Set the controls, and wait until that is drawn."""
    at = [each["id"] for each in json.loads(page.text_content("#index"))["clips"]].index(clip.id)
    page.click(f"#list [data-clip='{at}']")
    expect(page.locator("#panels")).to_contain_text(clip.id)
    page.select_option("#overlay", overlay)
    page.select_option("#head", str(head))
    page.fill("#layer", str(layer))
    page.click(f".panel [aria-label='frame {frame}']")
    drawn(page, at, frame, layer, str(head), overlay)
    return page.locator(".panel").nth(int(clip.condition == "void"))


def drawn(page, *state):
    expect(page.locator("body")).to_have_attribute("data-drawn", json.dumps(state, separators=",:", ensure_ascii=False))


def value_at(panel, row, column, side):
    """Point at a place in the picture, and read the value that the page gives."""
    box = panel.locator(".stage img").bounding_box()
    panel.locator(".stage").hover(
        position={"x": box["width"] * (column + 0.5) / side, "y": box["height"] * (row + 0.5) / side}
    )
    said = panel.locator(".reading").inner_text().split("about ")[1].split(". ")[0].split(",")[0]
    return float(said.replace("−", "-").removesuffix("%")) / (100 if "%" in said else 1)


def test_each_map_lies_on_its_own_patch_with_the_values_that_the_functions_give(made, opened):
    model, cache, view = made
    page, clips, asked = opened(view.html), twins(), {"regime": "{question}", "cache": cache}
    control, void = clips[4], clips[5]
    weights = interp.attention(model, [control, void], **asked).query("layer == 2 and frame == 1")
    side = int(weights["row"].max()) + 1
    here = weights.query("row == 0 and column == @side - 1").set_index(["id", "head"])["weight"]
    assert side > 1

    def read(**controls):
        return value_at(show(page, void, frame=1, **controls), 0, side - 1, side)

    assert read(overlay=f"score: {HOSTILE}") == pytest.approx(10 + side - 1, abs=0.3)
    assert read(head=1) == pytest.approx(here[void.id, 1], rel=0.17)
    difference = read(head=1, overlay="attention: void − control")
    assert difference == pytest.approx(here[void.id, 1] - here[control.id, 1], abs=0.25 * float(here[:, 1].max()))
    lens = interp.lens_map(model, void, words=["x"], **asked).query("layer == 2 and frame == 1 and row == 0")
    assert read(overlay="lens: x") == pytest.approx(lens["log_prob"].iloc[-1], abs=0.03)

    others = ~next(fold for fold in scene_folds(clips, 4, 0) if fold[5])
    last = interp.record(model, clips, **asked)[2]
    probe = make_pipeline(StandardScaler(), LogisticRegression(tol=1e-9, max_iter=9999))
    probe.fit(last[others].astype(float), clips.column("condition")[others])
    tokens = interp.record_tokens(model, void, layers=[2], **asked)
    scores = tokens.table.assign(score=probe.decision_function(tokens[2].astype(float)))
    expected = scores.query("frame == 1 and row == 0")["score"].iloc[-1]
    assert read(overlay="probe") == pytest.approx(expected, abs=np.ptp(scores["score"]) / 100)
    entry = next(each for each in json.loads(page.text_content("#index"))["clips"] if each["id"] == void.id)
    assert entry["curve"][2] == pytest.approx(scores["score"].iloc[-1], abs=0.01)

    mass, effect = show(page, void).locator(".shares tr", has_text="frame 1").locator("td").all_inner_texts()
    assert float(mass.removesuffix("%")) == pytest.approx(
        100 * weights.query("id == @void.id")["weight"].sum() / len(here[void.id]), abs=0.07
    )
    assert abs(float(effect.replace("−", "-"))) < 5


def test_the_list_puts_the_surest_mistakes_first_and_filters_and_the_keys_move(made, opened):
    model, _, view = made
    page, table = opened(view.html), view.clips
    first = twins().where(id=table["id"][0])
    chance = interp.log_probs(model, first, [table["response"][0]], regime="{question}").exp().item()
    assert table["confidence"][0] == pytest.approx(chance, rel=1e-3) and table["mistake"].is_monotonic_decreasing
    assert table.query("mistake")["confidence"].dropna().is_monotonic_decreasing

    def listed():
        ids = [each["id"] for each in json.loads(page.text_content("#index"))["clips"]]
        return [ids[int(each.get_attribute("data-clip"))] for each in page.locator("#list button").all()]

    assert listed()[:3] == table["id"][:3].tolist() and len(listed()) == 12
    page.select_option("#sort", "gate score")
    assert listed() == table.sort_values("gate_score", ascending=False)["id"].tolist()
    page.select_option("#dataset", "b")
    page.select_option("#gate", "above")
    threshold = json.loads(page.text_content("#index"))["threshold"]
    assert set(listed()) == set(table[(table["dataset"] == "b") & (table["gate_score"] > threshold)]["id"]) != set()
    page.select_option("#gate", "")
    page.select_option("#verdict", table["verdict"][0])
    assert set(listed()) == set(
        table[(table["dataset"] == "b") & table[["verdict", "gated_verdict"]].eq(table["verdict"][0]).any(axis=1)]["id"]
    )

    page.reload()
    show(page, first[0], layer=3)
    assert page.locator(".replies").first.locator("th").all_inner_texts() == ["plain", "gated", "true answer"]
    following = int(page.locator("#list button").nth(1).get_attribute("data-clip"))
    for key, state in {
        "ArrowRight": [1, 3, "mean", "attention"],
        "[": [1, 2, "mean", "attention"],
        "h": [1, 2, "0", "attention"],
        "ArrowDown": [1, 2, "0", "attention"],
    }.items():
        page.keyboard.press(key)
        drawn(
            page,
            following if key == "ArrowDown" else int(page.locator("#list button").first.get_attribute("data-clip")),
            *state,
        )
    page.fill("#layer", "4")
    expect(page.locator("#meaning")).to_contain_text("No attention weights")


def test_text_stays_text_in_a_narrow_window_and_inside_a_notebook(made, opened):
    _, _, view = made
    page = opened(view.html)
    page.set_viewport_size({"width": 360, "height": 700})
    assert show(page, twins()[2]).locator(".words").inner_text() == HOSTILE
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    inline = opened(f'<meta charset="utf-8">{view._repr_html_()}').frame_locator("iframe")
    expect(inline.locator(".panel")).to_have_count(2)
    expect(inline.locator("#list")).to_contain_text(HOSTILE)


def test_a_full_page_says_what_it_left_out(made, opened, monkeypatch):
    model, cache, whole = made
    monkeypatch.setattr("interp.methods.view.gathering.MOST_BYTES", len(whole.html) // 3)
    monkeypatch.setattr("interp.methods.view.insides.MOST_WEIGHTS", 1)
    view = interp.view(model, twins(), cache=cache, **QUICK)
    page, shown = opened(view.html), view.clips["shown"].sum()
    expect(page.locator("#notes")).to_contain_text(
        f"The page is full at 20 MB. Fewer frames would leave room for more clips. {shown} clips are shown"
    )
    expect(page.locator("#head")).to_have_text("only the mean is kept")
    assert (
        2 <= shown == page.locator("#list button").count() < 12
        and view.clips.groupby("pair")["shown"].nunique().max() == 1
    )


class Reds:
    """Calls a clip by its brightness, but any clip with a red frame dark."""

    version, d_model = "1", 4

    def embed_videos(self, videos):
        red = np.array([(video[..., 0] > video[..., 1] + 50.0).any() for video in videos])
        light = np.array([video[..., 1].mean() > 100 for video in videos]) & ~red
        return np.c_[light, ~light, 3 * red, [video.mean() / 2000 for video in videos]]

    def embed_texts(self, texts):
        return np.array([[1.0, 0, 0, 0] if "light" in text else [0, 1.0, 0, 0] for text in texts])


def test_an_audit_shows_its_bias_and_marks_the_frames_in_the_clips_that_it_harms(opened):
    clips = []
    for at in range(48):
        video = np.full((3, 16, 16, 3), (150 if at % 2 else 20) + at, np.uint8)
        if at % 3 == 0:
            video[1, ..., 0] = 255
        clips.append(interp.Clip(str(at), video, label=f"light{HOSTILE}" if at % 2 else "dark"))
    page = opened(interp.view(interp.load(Reds(), frames=3), clips).html)
    card = page.locator("#audit section").first
    expect(card.locator("h2")).to_have_text(f"“light{HOSTILE}” is taken for “dark” a bias")
    harmed = card.locator(".strip").all()[1:]
    assert len(harmed) == 6 and page.locator("#clips").is_hidden()
    assert {tuple(each.get_attribute("class") for each in own.locator("img").all()) for own in harmed} == {
        ("", "marked", "")
    }


@pytest.mark.filterwarnings("ignore::interp.InterpWarning")
@pytest.mark.parametrize("family", ["llama", "qwen3_5", "gemma4", "llava_next_video"])
def test_other_families_and_clips_with_no_twin_are_shown(family, family_folder, opened):
    model = interp.load(family_folder(family), frames=2)
    clip = interp.Clip("a", noise_video(0, 2, 32, 48) if model.identity.frames else None, question="Why 猫?", label="a")
    page = opened(interp.view(model, clip, max_new_tokens=2).html)
    expect(page.locator(".panel")).to_contain_text("Why 猫?")
    expect(page.locator("#notes")).to_contain_text("no probe")
    assert (page.locator(".patches div").count() > 0) == bool(clip.video)


def test_the_command_writes_the_page_and_an_adapter_stands_beside_the_plain_model(cli, manifest, tiny_folder, tmp_path):
    import peft
    import transformers

    base = transformers.AutoModelForImageTextToText.from_pretrained(tiny_folder)
    config = peft.LoraConfig(target_modules=["down_proj"], init_lora_weights=False)
    peft.get_peft_model(base, config).save_pretrained(tmp_path / "adapter")
    flags = "--adapter", tmp_path / "adapter", "--shown", 2, "--scenes", 1, "--max-new-tokens", 2, "--frames", 2
    code, out, _ = cli("view", manifest, "--model", tiny_folder, "--out", tmp_path / "out", *flags)
    assert code == 0 and out.endswith("view.html\n") and "were not asked" in out
    assert '["plain",' in (page := (tmp_path / "out/view.html").read_text()) and '["taught",' in page
    assert 'href="view.html"' in (tmp_path / "out/report.html").read_text()


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda table: table.drop(columns="score"), "columns id, position and score"),
        (lambda table: pd.concat([table, table]), "several rows"),
        (lambda table: table.assign(id="other"), "none of these clips"),
        (lambda table: table.assign(position=table["position"] + 1), "regime that they were made with"),
        (lambda table: table.assign(row=table["row"] + 1), "regime that they were made with"),
        (lambda table: table.assign(layer=5), "not of the layers"),
    ],
)
def test_scores_that_are_not_of_these_tokens_are_refused(made, change, said):
    model, cache, _ = made
    tokens = interp.record_tokens(model, twins()[0], layers=[0], regime="{question}", cache=cache).table
    with pytest.raises(interp.InterpError, match=said):
        interp.view(model, twins()[0], scores={"a": change(tokens.assign(score=1.0))}, cache=cache, **QUICK)


def test_each_verdict_is_named():
    replies = {"right": "Red.", "wrong": "Blue.", "abstained without need": "I don't know.", "answered": "Blue."}
    replies |= {"abstained": "I don't know.", "answered a void": "Red.", "no answer": "<think>Let me see"}
    clips = [replace(twins()[int(at > 3)], id=name, pair="") for at, name in enumerate(replies)]
    clips = interp.ClipSet(replace(clip, answer="") if clip.id == "answered" else clip for clip in clips)
    table = listing.judged(clips.table.assign(response=list(replies.values())), clips, load_panel(ViewOptions(), False))
    assert table["verdict"].tolist() == list(replies)


def test_a_second_page_is_the_same_and_loads_nothing(tiny_folder, loading_forbidden):
    first = interp.view(interp.load(tiny_folder, frames=3), twins(count=1), **QUICK)
    with loading_forbidden():
        assert interp.view(interp.load(tiny_folder, frames=3), twins(count=1), **QUICK).html == first.html
