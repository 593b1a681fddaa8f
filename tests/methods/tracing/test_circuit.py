"""A model with one planted head, which every method must find."""

import pytest
import torch
import transformers as hf
from sentences import assert_says
from tiny_families import text_only

import interp

BLOCK, HEAD = 2, 1


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    """One head copies an R or a B from the question to the last token, which then says r or b. The rest is noise."""
    config, tokenizer = text_only("llama")
    config.rope_parameters["rope_theta"] = 1e12
    config.tie_word_embeddings = False
    torch.manual_seed(0)
    module = hf.AutoModelForCausalLM.from_config(config).requires_grad_(False)
    for name, weight in module.named_parameters():
        weight.copy_(torch.ones_like(weight) if "norm" in name else 0.01 * torch.randn_like(weight))
    big_r, big_b, r, b = (tokenizer.encode(letter, add_special_tokens=False)[0] for letter in "RBrb")
    constant, is_letter, which, copied = range(4)
    embedding = module.model.embed_tokens.weight
    embedding[:, constant] = 1
    embedding[[big_r, big_b], is_letter] = 1
    embedding[[big_r, big_b], which] = torch.tensor([1.0, -1.0])
    attention = module.model.layers[BLOCK].self_attn
    unrotated = 3  # The slowest of a head's rotary frequencies.
    attention.q_proj.weight[8 * HEAD + unrotated, constant] = 2
    attention.k_proj.weight[unrotated, is_letter] = 2
    attention.v_proj.weight[0, which] = 1
    attention.o_proj.weight[copied, 8 * HEAD] = 0.2
    module.lm_head.weight[[r, b], copied] = torch.tensor([3.0, -3.0])
    module.generation_config.eos_token_id = [r, b]
    folder = tmp_path_factory.mktemp("planted")
    module.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return interp.load(folder, device="cpu")


@pytest.fixture
def pairs():
    return interp.ClipSet(
        interp.Clip(
            f"{pair}{letter}", pair=str(pair), condition=condition, question=f"{opening} {letter}?", answer=answer
        )
        for pair, opening in enumerate(["is it", "say", "what of", "name this", "and now", "then"])
        for letter, condition, answer in (("R", "control", "r"), ("B", "void", ""))
    )


@pytest.mark.slow
def test_the_difference_moves_from_the_question_to_the_last_token_in_the_planted_block(planted, pairs):
    table = interp.patch(planted, pairs, tokens=["question", "last"], into=["void", "control"])
    assert (table["n"] == 6).all()
    assert (table["note"] == "").all()
    for row in table.itertuples():
        carries = (row.layer <= BLOCK) == (row.tokens == "question")
        assert row.recovered == pytest.approx(float(carries), abs=0.03), row
        assert row.low <= row.recovered <= row.high
    assert (table["gap"][table["into"] == "void"] > 5).all()
    assert (table["gap"][table["into"] == "control"] < -5).all()


@pytest.mark.slow
@pytest.mark.parametrize("method", ["exact", "gradient"])
def test_one_head_stands_out(planted, pairs, method):
    table = interp.patch(planted, pairs, tokens="last", component=["heads", "mlp"], method=method)
    assert len(table) == 4 * 4 + 4
    found = table[table["recovered"].abs() > 0.05]
    assert found[["layer", "component"]].values.tolist() == [[BLOCK, f"head:{HEAD}"]]
    assert found["recovered"].item() > 0.5


def test_only_a_cut_of_the_planted_block_loses_the_answer(planted, pairs):
    table = interp.knockout(planted, pairs.where(condition="control"), paths=["question>last", "suffix>last"], window=1)
    found = table[table["effect"].abs() > 0.5]
    assert found[["path", "layer", "last_layer"]].values.tolist() == [["question>last", BLOCK, BLOCK]]
    assert found["high"].item() < -3


def test_the_lens_reads_the_answer_from_the_layer_after_the_block(planted, pairs):
    table = interp.logit_lens(planted, pairs)
    controls, voids = (table[table["condition"] == each].set_index("layer") for each in ("control", "void"))
    assert (controls["value"] > -0.5).tolist() == [False, False, False, True, True]
    assert (controls.loc[3, "top_token"], voids.loc[3, "top_token"], controls.loc[3, "auroc"]) == ("r", "b", 0)


def test_a_direction_is_recovered_only_from_below_its_layer(planted, pairs):
    fitted, traced = pairs.split()
    direction = interp.mean_differences(interp.record(planted, fitted), 3)["clips"]
    table = interp.patch(planted, traced, tokens="last", measure=direction)
    assert table["recovered"].tolist() == pytest.approx([0, 0, 0, 1, 0], abs=0.03)
    assert table["gap"].iloc[0] == pytest.approx(-direction.norm, rel=0.05)


@pytest.mark.slow
def test_the_report_says_where(planted, pairs, tmp_path):
    options = {
        "tokens": ["question", "last"],
        "measures": ["answer"],
        "methods": ["exact", "gradient"],
        "into": ["void"],
    }
    interp.run_study("trace", planted, pairs, out=tmp_path / "out", **options)
    page = (tmp_path / "out" / "report.html").read_text()
    assert_says(page, "question tokens at layers 0 to 2", "last tokens at layers 3 to 4")
