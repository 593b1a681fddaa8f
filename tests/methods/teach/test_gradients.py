"""The trainer against a plain PEFT loop, which runs each row whole, from its pixels."""

import numpy as np
import peft
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from samples import noise_video
from tiny_families import BUILDERS, QWEN3_5_RELATIVES
from torch.nn.functional import pad

import interp
from interp.compute.teaching import Lessons
from interp.core.teaching import Aim, Readout, Training
from interp.models.generative.adapter import Row
from interp.models.training.student import Student
from interp.models.training.trees import tree_of

FAMILIES = ["smolvlm", *BUILDERS, *QWEN3_5_RELATIVES]
QUESTIONS = {"Is it red?": "Yes", "Is it red or blue?": None, "Is it blue?": "", "Why?": "I see"}
TRAINING = Training(first_block=2, rank=2, epochs=1, learning_rate=0.01, void_weight=0.5, seed=0)


def prepared(folder):
    """A model, lessons about two videos, and a student whose adapter already does something."""
    model = interp.load(folder, frames=2, device="cpu")
    videos = [noise_video(seed, 2, 32, 32) if model.identity.frames else None for seed in range(2)]
    clips = interp.ClipSet(
        interp.Clip(f"{at}{question}", video, question=question, scene=str(at), condition="control")
        for at, video in enumerate(videos)
        for question in list(QUESTIONS)[: 4 - 2 * at]
    )
    aims = [Aim("abstain") if QUESTIONS[c.question] is None else Aim("hold", QUESTIONS[c.question]) for c in clips]
    start = min(TRAINING.first_block, model.starting_blocks[-1])
    lessons = Lessons(model, clips, aims, "{question}", start, None)
    lessons.prepare()
    student = Student(model._runtime, TRAINING, start)
    student.require_like_plain(lessons.read(lessons.groups[0]))
    generator = torch.Generator().manual_seed(1)
    for weight in student.weights.values():
        weight.data = 0.2 * torch.randn(weight.shape, generator=generator)
    return model, lessons, aims, student


def in_peft(model, files, folder):
    for name, content in files.items():
        (folder / name).write_bytes(content)
    base = getattr(transformers, model._adapter.auto_class).from_pretrained(model._source.folder)
    return peft.PeftModel.from_pretrained(base, folder, is_trainable=True).eval()


def with_reply(inputs, reply):
    inputs = {name: pad(x, (0, len(reply))) if name.endswith("type_ids") else x for name, x in inputs.items()}
    inputs["input_ids"] = torch.cat([inputs["input_ids"], torch.tensor([reply], dtype=torch.long)], dim=1)
    if (positions := inputs.get("position_ids")) is not None:
        inputs["position_ids"] = torch.cat([positions, positions[..., -1:] + 1 + torch.arange(len(reply))], dim=-1)
    return inputs | {"attention_mask": torch.ones_like(inputs["input_ids"])}


def plain_loss(tuned, inputs, reply, abstains):
    inputs = with_reply(inputs, reply)
    with torch.no_grad(), tuned.disable_adapter():
        before = tuned(**inputs).logits[0, -len(reply) - 1 :].double().softmax(-1)
    after = tuned(**inputs).logits[0, -len(reply) - 1 :].double().softmax(-1)
    if abstains:
        stop = max(tuned.generation_config.eos_token_id, key=lambda token: before[-1, token])
        return -0.5 * after[range(len(after)), [*reply, stop]].log().sum()
    top = before.topk(64).indices
    p, q = (torch.cat([x.gather(1, top), 1 - x.gather(1, top).sum(1, keepdim=True)], 1) for x in (before, after))
    return (p * (p / q).log()).sum()


@pytest.mark.filterwarnings("ignore::interp.InterpWarning")
@pytest.mark.parametrize("family", FAMILIES)
def test_gradients_equal_those_of_a_plain_peft_loop(family, family_folder, tmp_path):
    model, lessons, aims, student = prepared(family_folder(family))
    loss = student.add_gradients(map(lessons.read, lessons.groups), len(aims))

    tuned = in_peft(model, student.files({}), tmp_path)
    total = 0
    for clip, aim in zip(lessons.clips, aims, strict=True):
        text = aim.reply
        reply = model._adapter.tokenise_openings([text])[0] if text else []
        total += plain_loss(tuned, interp.inputs(model, clip, regime="{question}"), reply, aim.kind == "abstain")
    (total / len(aims)).backward()

    assert loss == pytest.approx(total.item() / len(aims), rel=1e-4)
    expected = {name: weight.grad for name, weight in tuned.get_base_model().named_parameters() if weight.requires_grad}
    assert list(expected) == list(student.weights)
    assert {name.split(".lora")[0].split(".")[-3] for name in expected} <= {"2", "3", "mlp"}
    for name, weight in student.weights.items():
        assert expected[name].norm() > 0
        assert (weight.grad - expected[name]).norm() < 2e-3 * expected[name].norm(), name


@pytest.mark.filterwarnings("ignore::interp.InterpWarning")
@pytest.mark.parametrize("family", ["smolvlm", "gemma4", "gpt2", "qwen3_5_moe"])  # Their last layers differ.
def test_a_readout_moves_one_logit_by_as_much_as_was_foreseen(family, family_folder, tmp_path, monkeypatch):
    monkeypatch.setattr("interp.models.training.student.MOST_SAVED_TOKENS", 1)
    model, lessons, _, student = prepared(family_folder(family))
    lesson, token, others = lessons.read(lessons.groups[0]), 7, [8, 9, 10]
    start, writes = student.first_tokens(lesson, token), student.raising(lesson, token, others)
    readout = Readout(0.005 * start.first[0] / np.square(start.first[0]).sum(), writes)
    with torch.no_grad():
        inputs = interp.inputs(model, lessons.clips[0], regime="{question}")
        before, after = (
            in_peft(model, student.files({}, each), tmp_path)(**inputs).logits[0, -1].numpy()
            for each in (None, readout)
        )
    margin_before, margin_after = (each[token] - np.delete(each, token).max() for each in (before, after))
    assert start.margins[0] == pytest.approx(margin_before, abs=1e-4)
    assert margin_after - margin_before == pytest.approx(0.005 * start.slopes[0] @ writes, rel=0.1)
    assert (after - before)[token] - (after - before)[others] == pytest.approx(0.005, rel=0.1)


@pytest.mark.parametrize("family", ["smolvlm", "gemma4"])
def test_long_prompts_give_the_same_gradients_and_save_less(family, family_folder, monkeypatch):
    _, lessons, aims, student = prepared(family_folder(family))

    def gradients_and_saved():
        saved = []
        with torch.autograd.graph.saved_tensors_hooks(lambda x: (saved.append(x.numel()), x)[1], lambda x: x):
            student.add_gradients(map(lessons.read, lessons.groups), len(aims))
        gradients = torch.cat([weight.grad.flatten() for weight in student.weights.values()])
        student._optimiser.zero_grad()
        return gradients, sum(saved)

    whole, saved_whole = gradients_and_saved()
    monkeypatch.setattr("interp.models.training.student.MOST_SAVED_TOKENS", 1)
    again, saved = gradients_and_saved()
    torch.testing.assert_close(again, whole)
    assert saved < saved_whole / 2


def test_training_runs_neither_the_vision_tower_nor_a_lower_block(tiny_folder):
    _, lessons, aims, student = prepared(tiny_folder)
    ran = set()
    for name, part in student._module.named_modules():
        if isinstance(part, torch.nn.Linear):
            part.register_forward_hook(lambda *_, name=name: ran.add(".".join(name.split(".")[:4])))
    student.add_gradients(map(lessons.read, lessons.groups), len(aims))
    assert ran == {"model.text_model.layers.2", "model.text_model.layers.3", "lm_head"}
    assert list(map(len, lessons.groups)) == [4, 2]


def test_a_model_whose_blocks_need_more_than_the_stream_is_refused(family_folder, monkeypatch):
    monkeypatch.setattr("interp.models.generative.families.gemma4.Gemma4.embeds_for_each_block", False)
    with pytest.raises(interp.InterpError, match="cannot teach"):
        prepared(family_folder("gemma4"))


@given(st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=5), min_size=1, max_size=6))
def test_each_token_of_a_tree_sees_just_its_own_text(texts):
    tree, paths = tree_of([Row(torch.tensor(text[:1])) for text in texts], [text[1:] for text in texts])
    places = np.arange(len(tree.ends))
    assert len(places) == len({tuple(text[: at + 1]) for text in texts for at in range(len(text))})
    for text, path in zip(texts, paths, strict=True):
        assert tree.by_token["input_ids"][path].tolist() == text
        assert tree.depths[path].tolist() == list(range(len(text)))
        for depth, place in enumerate(path.tolist()):
            assert places[(places <= place) & (place < tree.ends.numpy())].tolist() == path[: depth + 1].tolist()
