import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from samples import noise_video
from tiny_families import BUILDERS, QWEN3_5_RELATIVES

import interp
from interp.compute.attention import sinks
from interp.methods.tracing.attention import DIFFERENCE


def eager_weights(folder, model, clip):
    auto_class = getattr(transformers, model._adapter.auto_class)
    plain = auto_class.from_pretrained(folder, attn_implementation="eager")
    with torch.no_grad():
        return torch.cat(plain(**interp.inputs(model, clip), output_attentions=True).attentions).numpy()


def as_array(table):
    return table["weight"].to_numpy().reshape(table["layer"].nunique(), table["head"].nunique(), -1)


@pytest.mark.filterwarnings("ignore::interp.InterpWarning")
@pytest.mark.parametrize("family", ["smolvlm", *BUILDERS, *QWEN3_5_RELATIVES])
def test_the_weights_are_those_of_eager_transformers(family, family_folder, monkeypatch):
    monkeypatch.setattr("interp.models.generative.attention._WEIGHTS_AT_ONCE", 2000)
    model = interp.load(family_folder(family), frames=4)
    clip = interp.Clip("a", noise_video(0, 4) if model.identity.frames else None, question="Why is it so?")
    interp.record(model, clip)  # Its prefixes are now kept, and must not be used.
    expected, tokens = (
        eager_weights(family_folder(family), model, clip),
        interp.record_tokens(model, clip, layers=[0]).table,
    )
    groups = {"last": [-1], "question": tokens["kind"] == "question"}
    if model.has_patch_places:
        groups["frame:2"] = (tokens["frame"] == 2).fillna(False).astype(bool)
    for name, rows in groups.items():
        table = interp.attention(model, clip, tokens=name)
        np.testing.assert_allclose(as_array(table), expected[:, :, rows].mean(axis=2), atol=2e-6)
        assert table.iloc[: len(tokens)][tokens.columns].equals(tokens)
    assert model._module.config.get_text_config()._attn_implementation in ("sdpa", "eager")


def test_a_sink_draws_attention_in_most_layers_and_an_object_or_a_word_of_the_question_is_none():
    table = pd.DataFrame({"kind": ["text"] * 5 + ["patch"] * 16 + ["question"] * 4 + ["text"] * 2})
    weights = np.random.default_rng(0).uniform(1, 2, (8, 2, len(table)))
    weights[:, :, [0, 20, 22, 26]] *= 20
    weights[5:, :, 9] *= 50
    assert np.flatnonzero(sinks(table, weights / weights.sum(axis=2, keepdims=True))).tolist() == [0, 20]


def twins():
    return interp.ClipSet(
        interp.Clip(
            f"{at}{own}", noise_video(2 * at + void), question="Why?", scene=str(at), pair=str(at), condition=own
        )
        for at in range(3)
        for void, own in enumerate(("control", "void"))
    )


@pytest.mark.slow
def test_the_mass_is_a_sum_of_weights_beside_the_knockout_of_its_own_path(model, loading_forbidden, tiny_folder):
    clips = twins()
    table = interp.attention_mass(model, clips, window=2).set_index(["path", "layer", "condition"]).sort_index()
    weights = interp.attention(model, clips).query("layer >= 2").merge(clips.table[["id", "condition"]])
    for path, rows in {"frame:1>last": "frame == 1", "question>last": "kind == 'question'"}.items():
        mass = (
            weights.query(rows)
            .groupby(["condition", "id", "layer", "head"])["weight"]
            .sum()
            .groupby("condition")
            .mean()
        )
        effect = interp.knockout(model, clips, paths=[f"{path}+reply"], layers=[2], window=2, measure="margin")[
            "effect"
        ]
        for column, (control, void) in {"mass": mass, "effect": effect}.items():
            own = table.loc[path, 2][column]
            assert own[["control", "void", DIFFERENCE]].tolist() == pytest.approx(
                [control, void, void - control], abs=1e-6
            )
    assert (table["n"] == 3).all() and table.loc["frame:1>last", "effect"].abs().min() > 0
    with loading_forbidden():
        interp.attention_mass(interp.load(tiny_folder, frames=3, device="cpu"), clips, window=2)


@pytest.mark.parametrize(
    ("options", "said"),
    [({"tokens": "reply"}, "prompt alone"), ({"layers": [4]}, "0 to 3"), ({"tokens": "frame:9"}, "frames 0 to 2")],
)
def test_what_has_no_attention_is_refused(model, options, said):
    with pytest.raises(interp.InterpError, match=said):
        interp.attention(model, twins()[0], **options)
