"""What a model with linear attention in some blocks allows there, and what it refuses."""

import numpy as np
import pytest
from plain import Plain

import interp
from interp.core.model import ModelInput, Prompt

FRAMES = 2


@pytest.fixture(scope="module")
def model(family_folder):
    return interp.load(family_folder("qwen3_5"), frames=FRAMES)


@pytest.fixture
def twins(clips):
    return clips[:2]


def test_prompts_that_are_continued_share_a_batch_only_at_one_length(model):
    questions = ["Why?", "Why not?", "How?"]
    inputs = [ModelInput(Prompt(question, (0, 1)), None) for question in questions]
    assert [each.rows for each in model.forward(inputs, new_tokens=1).continuations] == [[0, 2], [1]]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:patching .* too alike")
def test_heads_are_read_and_patched_in_the_blocks_that_have_them(model, family_folder, twins, says_red):
    plain = Plain(family_folder("qwen3_5"), FRAMES)
    expected = plain.components(plain.inputs(twins[0], twins[0].question))["heads"]
    heads = interp.record_tokens(model, twins[:1], component="heads", layers=[1, -1], regime="{question}")
    for layer in (1, 3):
        np.testing.assert_allclose(heads[layer], expected[layer][0], atol=1e-3)
    with pytest.warns(interp.InterpWarning, match="2 of the 4 blocks .* no knockout cuts"):
        cuts = interp.knockout(model, twins, paths=["visual>last+reply"])
    assert set(zip(cuts["layer"], cuts["last_layer"], strict=True)) == {(1, 1), (3, 3)}
    assert interp.patch(model, twins, component="head:0", tokens=["last"])["layer"].tolist() == [1, 3]


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        (interp.record, {"component": "heads"}, r"block 0 .* has linear attention.*\(1, 3\)"),
        (interp.record_tokens, {"component": "head:1", "layers": [1, 2]}, "block 2 .* has linear attention"),
        (interp.patch, {"component": "heads", "layers": [2, 3]}, "block 2 .* has linear attention"),
        (interp.knockout, {"layers": [0]}, "block 0 .* has linear attention"),
        (interp.knockout, {"layers": [1], "window": 2}, "takes in block 2"),
    ],
)
def test_what_linear_attention_lacks_is_refused_before_the_weights_load(family_folder, twins, method, options, message):
    model = interp.load(family_folder("qwen3_5"), frames=FRAMES)
    with pytest.raises(interp.InterpError, match=message):
        method(model, twins, **options)
    assert "hooked" not in vars(model._runtime)


@pytest.mark.slow
def test_a_model_with_an_indexer_is_traced_without_knockouts(cli, family_folder, manifest, tmp_path, says_red):
    options = [manifest, "--model", family_folder("qwen4_exp"), "--frames", FRAMES, "--where", "dataset=wall"]
    options += ["--scenes", 1, "--layer", 3, "--tokens", "last", "--measure", "answer", "--out", tmp_path / "out"]
    assert cli("trace", *options)[0] == 0
    assert {path.stem for path in (tmp_path / "out").glob("*.csv")} == {
        "control_replies",
        "patching",
        "lens",
        "lens_map",
    }
    code, _, error = cli("trace", *options, "--window", 1)
    assert code == 2 and "no 'attention mask'" in error
