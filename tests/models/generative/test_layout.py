"""The table of tokens, held to which token moves when a few pixels do."""

from dataclasses import replace

import pytest
import torch
from plain import Plain, attention_of
from samples import noise_video
from tiny_families import TEXT_ONLY

import interp
from interp.compute.inputs import uncached_input
from interp.media.array_video import ArrayVideo

pytestmark = pytest.mark.filterwarnings("ignore:this model sees only", "ignore:interp has not been tested")
FRAMES = 3  # Odd, so that Qwen's last token has one frame.
# Frames that are not square where the family keeps their shape, and that end inside one of Qwen2.5-VL's windows.
SIZES = {
    "smolvlm": (32, 32),
    "qwen3_vl": (24, 40),
    "qwen2_5_vl": (24, 40),
    "qwen3_5": (24, 40),
    "internvl": (32, 32),
    "gemma3": (32, 32),
    "gemma4": (36, 60),
    "llava_next_video": (32, 32),
    "llava_onevision": (32, 32),
}


def first_block_input(blocks, run):
    seen = []
    with blocks[0].register_forward_pre_hook(lambda _, args: seen.append(args[0].flatten(0, -2).clone())):
        run()
    return seen[0]


def with_spot(pixels, table, token):
    """Invert the middle of the place that the table gives for a token, in the last of its frames."""
    height = pixels.shape[1] / (table["row"].max() + 1)
    width = pixels.shape[2] / (table["column"].max() + 1)
    rows = slice(round((token.row + 0.2) * height), round((token.row + 0.8) * height))
    columns = slice(round((token.column + 0.2) * width), round((token.column + 0.8) * width))
    changed = pixels.copy()
    changed[token.last_frame, rows, columns] = 255 - changed[token.last_frame, rows, columns]
    return changed


def assert_tokens_follow_their_pixels(table, pixels, tokens_of):
    before = tokens_of(pixels)
    assert len(table) == len(before) and table["position"].tolist() == list(range(len(table)))
    patches = table[table["kind"] == "patch"]
    assert not patches.duplicated(["frame", "row", "column"]).any()
    for token in patches.sample(8, random_state=0).itertuples():
        moved = (tokens_of(with_spot(pixels, table, token)) - before).norm(dim=-1)
        assert int(moved.argmax()) == token.position


@pytest.mark.parametrize("vision", [False, True])
@pytest.mark.parametrize("family", SIZES)
def test_a_spot_moves_the_token_that_the_table_puts_there(family_folder, family, vision):
    model = interp.load(family_folder(family), frames=FRAMES)
    plain = Plain(family_folder(family), FRAMES)
    for block in plain.tower_blocks:  # Without attention, a token has only its own pixels.
        attention = attention_of(block)
        attention.register_forward_hook(lambda _, args, out: (0 * out[0], None) if isinstance(out, tuple) else 0 * out)
    pixels = noise_video(0, FRAMES, *SIZES[family]) // 4
    if family == "gemma4":  # Its processor enlarges the frames, so a patch is under two of these pixels wide.
        pixels = pixels.repeat(3, axis=1).repeat(3, axis=2)
    clip = interp.Clip("a", ArrayVideo(pixels), question="Why?")

    def tokens_of(frames):
        inputs = plain.inputs(replace(clip, video=ArrayVideo(frames)), "Why?")
        return first_block_input(plain.tower_blocks if vision else plain.layers, lambda: plain.model(**inputs))

    table = model.token_table(uncached_input(model, clip, "{question}"), vision=vision)
    assert_tokens_follow_their_pixels(table, pixels, tokens_of)
    spans = table[["frame", "last_frame"]].dropna().drop_duplicates().to_numpy().tolist()
    assert spans == ([[0, 1], [2, 2]] if "qwen" in family else [[0, 0], [1, 1], [2, 2]])
    special = {
        ("llava_next_video", True): "class",
        ("internvl", True): "class",
        ("gemma4", True): "padding",
        ("llava_onevision", False): "separator",
    }
    assert set(table["kind"]) - {"patch", "text", "question"} == {special.get((family, vision))} - {None}


@pytest.mark.parametrize("family", ["XCLIP", "CLIP", "Siglip"])
def test_a_contrastive_towers_tokens_follow_their_pixels(contrastive_folders, family):
    from transformers import AutoModel

    model = interp.load(contrastive_folders[family], frames=FRAMES)
    tower = AutoModel.from_pretrained(contrastive_folders[family]).vision_model
    pixels = noise_video(0, FRAMES, 16, 16) // 4

    @torch.no_grad()
    def tokens_of(frames):
        values = interp.inputs(model, interp.Clip("a", ArrayVideo(frames)))["pixel_values"].flatten(0, -4)
        return first_block_input(tower.encoder.layers, lambda: tower(values))

    table = model.token_table(uncached_input(model, interp.Clip("a", ArrayVideo(pixels)), "standard"))
    assert_tokens_follow_their_pixels(table, pixels, tokens_of)
    assert (table["kind"] == "class").sum() == (0 if family == "Siglip" else FRAMES)


@pytest.mark.parametrize("family", ["smolvlm", "qwen2_vl", TEXT_ONLY[0]])
def test_text_tokens_spell_the_prompt(family_folder, family):
    model = interp.load(family_folder(family), frames=None if family in TEXT_ONLY else FRAMES)
    video = None if family in TEXT_ONLY else ArrayVideo(noise_video(0))
    model_input = uncached_input(model, interp.Clip("a", video, question="Why not?"), "standard")
    table = model.token_table(model_input)
    assert "".join(table.query("kind == 'question'")["text"]) == "Why not?"
    assert "Why not? Answer in a few words." in "".join(table["text"])
    assert table.query("kind != 'patch'")["frame"].isna().all()
    if family != "smolvlm":
        with pytest.raises(interp.InterpError, match="use the language tower"):
            model.token_table(model_input, vision=True)
