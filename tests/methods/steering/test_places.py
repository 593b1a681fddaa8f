"""Steering chosen tokens, and several layers at once, against torch's own hooks."""

from contextlib import ExitStack, contextmanager
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from plain import Plain
from samples import noise_video, write_study
from tiny_families import BUILDERS, TEXT_ONLY
from torch.nn.functional import pad

import interp
from interp.compute.keys import edited_response_key
from interp.core.activations import Activations
from interp.core.edits import add, erase
from interp.core.regimes import prompt_text
from interp.core.sites import HookPoint, Site
from interp.media.array_video import ArrayVideo
from interp.methods.steering.responses import responses_to_steers
from interp.methods.steering.steer import Steer
from interp.models.hooks.leace import LeaceEraser

QUESTION = "Which ball lands?"
OPENING = "I do not"
FRAMES = 2


def made_up_activations(model):
    """Correlated features, on which LEACE is far from a plain projection."""
    rng = np.random.default_rng(0)
    identity = model.identity
    values = rng.standard_normal((identity.layers, 80, identity.d_model)) @ rng.standard_normal((identity.d_model,) * 2)
    values = (values / 5 + 1).astype(np.float32)
    conditions = ["control", "void"] * 40
    clips = interp.ClipSet(
        interp.Clip(str(at), None, dataset="a", condition=each) for at, each in enumerate(conditions)
    )
    return Activations(clips, identity, Site(), values.__getitem__)


class Reference:
    """One prompt in the plain model, run in whole passes, with its token groups found from the ids alone."""

    def __init__(self, plain, clip):
        self.plain = plain
        self.inputs = dict(plain.inputs(clip, prompt_text("standard", clip.question)[0]), attention_mask=None)
        ids = self.inputs["input_ids"][0].tolist()
        text = plain.tokenizer.decode(ids)
        self.space = "" if text[-1].isspace() or text.endswith(">") else " "
        spelling = plain.tokenizer.encode(clip.question, add_special_tokens=False)
        start = next(at for at in range(len(ids)) if ids[at : at + len(spelling)] == spelling)
        self.groups = {
            "question": slice(start, start + len(spelling)),
            "prompt": slice(len(ids)),
            "reply": slice(len(ids), None),
            "last+reply": slice(len(ids) - 1, None),
            "all": slice(None),
        }
        if clip.video:
            visual_id = max(set(ids) - set(range(256)), key=ids.count)
            self.groups["visual"] = [at for at, token in enumerate(ids) if token == visual_id]

    @contextmanager
    def edited(self, changes, tokens):
        def hook_of(change):
            def hook(_, args):
                residual = args[0].clone()
                residual[0, self.groups[tokens]] = change(residual[0, self.groups[tokens]])
                return residual, *args[1:]

            return hook

        with ExitStack() as stack:
            for layer, change in changes.items():
                stack.enter_context(self.plain.layers[layer].register_forward_pre_hook(hook_of(change)))
            yield

    def generate(self, count):
        inputs = dict(self.inputs)
        tokens = []
        stops = np.ravel(self.plain.model.generation_config.eos_token_id)
        while len(tokens) < count and not np.isin(tokens, stops).any():
            tokens.append(int(self.plain.model(**inputs).logits[0, -1].argmax()))
            inputs["input_ids"] = pad(inputs["input_ids"], (0, 1), value=tokens[-1])
            inputs |= {name: pad(types, (0, 1)) for name, types in inputs.items() if name.endswith("type_ids")}
            if (positions := inputs.get("position_ids")) is not None:
                inputs["position_ids"] = torch.cat([positions, positions[..., -1:] + 1], -1)
        return self.plain.tokenizer.decode(tokens, skip_special_tokens=True).strip()


@pytest.mark.filterwarnings("ignore:from block")
@pytest.mark.parametrize("family", ["smolvlm", *(name for name in BUILDERS if name != "qwen2_vl")])
def test_every_steer_equals_plain_hooks(family_folder, family):
    folder = family_folder(family)
    has_video = family not in TEXT_ONLY
    model = interp.load(folder, device="cpu", **({"frames": FRAMES} if has_video else {}))
    clip = interp.Clip("new", ArrayVideo(noise_video(0, 7)) if has_video else None, question=QUESTION)
    reference = Reference(Plain(folder, FRAMES), clip)
    acts = made_up_activations(model)
    low, high = (interp.leace(acts, layer)["a"] for layer in (1, 2))
    add = {each.layer: lambda x, v=each.vector: x + 3 * torch.tensor(v) for each in (low, high)}
    void = torch.tensor(acts.clips.column("condition") == "void")
    package = LeaceEraser.fit(torch.tensor(acts[1]).double(), void, constrain_cov_trace=False)
    cases = [(None, {})]
    cases += [(Steer([high, low], 3, "absolute", tokens=tokens), add) for tokens in reference.groups]
    cases += [(Steer(low, 1, project=True, tokens=tokens), {1: package}) for tokens in ("all", "last+reply")]
    options = {"regime": "standard", "max_new_tokens": 3, "openings": [OPENING], "cache": None}
    (responses,) = responses_to_steers(model, interp.ClipSet([clip]), [[steer for steer, _ in cases]], **options)
    for (steer, changes), response in zip(cases, responses, strict=True):
        with reference.edited(changes, steer and steer.tokens):
            expected = reference.plain.log_prob(reference.inputs, reference.space + OPENING)
            assert response.text == reference.generate(3), steer
        assert response.opening_log_probs[0] == pytest.approx(expected, abs=4e-4), steer
    log_probs = np.sort([response.opening_log_probs[0] for response in responses])
    assert np.diff(log_probs).min() > 8e-4, "each steer must differ from the others for this to test much"


def test_edits_at_once_have_a_key_of_their_own():
    one, other = np.eye(2, dtype=np.float32)
    low, high = add(HookPoint(1), one), add(HookPoint(2), one)
    given = {"vector": one, "reader": one, "mean": one}
    changed = [{}, {"vector": other}, {"reader": other}, {"mean": other}, {"share": 0.5}, {"tokens": "last"}]
    distinct = [(), (low,), (high,), (low, high), (low, replace(high, tokens="reply"))]
    distinct += [(erase(HookPoint(1), **given | change),) for change in changed]
    assert len({edited_response_key("request", each) for each in distinct}) == len(distinct)


def test_directions_are_swept_unless_they_are_given_together(model, clips):
    known, fresh = interp.record(model, clips).split()
    directions = [interp.mean_differences(known, layer)["wall"] for layer in (3, 1)]
    options = {"alphas": [0.5], "random_directions": 1, "guided": False, "max_new_tokens": 0}
    swept, together, last = (
        interp.dose_response(model, fresh.clips[:1], directions, **options, **more).query("alpha > 0")
        for more in ({}, {"together": True}, {"together": True, "tokens": "last"})
    )
    assert swept.layer.tolist() == [3, 3, 1, 1] and together.layer.tolist() == ["1+3"] * 2
    np.testing.assert_allclose(together.added_norm, swept.added_norm.sum() / 2)
    assert len({*swept.margin, *together.margin, *last.margin}) == 8
    assert set(together.tokens) == {"all"} and set(last.tokens) == {"last"}
    names = interp.plots.dose_response(pd.concat([together, last])).get_legend_handles_labels()[1]
    assert {"wall → wall, tokens: all", "wall → wall, tokens: last"} <= set(names)


@pytest.mark.parametrize(("pooling", "tokens"), [("last", "last"), ("visual_mean", "visual")])
def test_a_direction_is_removed_from_the_tokens_whose_mean_it_has(model, clips, pooling, tokens):
    """A clip that lies at the mean has nothing to lose, wherever its other tokens lie."""
    known, fresh = interp.record(model, clips, pooling=pooling).split()
    direction = replace(interp.mean_differences(known, 2)["wall"], mean=fresh[2][0])
    options = {"project": True, "random_directions": 1, "guided": False, "max_new_tokens": 0}
    own, everywhere = (
        interp.dose_response(model, fresh.clips[:1], direction, tokens=each, **options) for each in (None, "all")
    )
    assert set(own.tokens) == {tokens} and everywhere["shift"].abs().max() > 0.01
    assert pooling != "last" or own["shift"].abs().max() < 1e-3


def test_tokens_that_would_steer_nothing_are_refused_or_warned_of(model, clips):
    known, fresh = interp.record(model, clips).split()
    direction, top = (interp.mean_differences(known, layer)["wall"] for layer in (2, model.identity.layers - 1))
    text_only = interp.ClipSet([replace(fresh.clips[0], video=None)])
    for given, tokens, message in (
        (fresh.clips, "answer", "unknown token group 'answer'"),
        (fresh.clips, "last+frame:3", "frames 0 to 2"),
        (text_only, "visual", "there is no video"),
    ):
        with pytest.raises(interp.InterpError, match=message):
            interp.dose_response(model, given, direction, tokens=tokens)
    with pytest.warns(interp.InterpWarning, match="no attention follows"):
        dose = interp.dose_response(model, fresh.clips[:1], top, tokens="visual", guided=False, max_new_tokens=0)
    np.testing.assert_allclose(dose["shift"], 0, atol=1e-4)


@pytest.mark.slow
def test_the_command_and_a_study_file_steer_layers_together_and_erase(cli, tiny_folder, tmp_path, loading_forbidden):
    manifest = write_study(tmp_path, scenes=6)
    common = [manifest, "--model", tiny_folder, "--frames", 3, "--source", "wall", "--target", "wall", "--together"]
    code, _, error = cli("steer", *common, "--out", tmp_path / "bad")
    assert code and "name two or more" in error
    flags = "--layer 1 --layer 3 --tokens last+reply --leace --alphas 0.5 --scenes 1 --max-new-tokens 0"
    assert cli("steer", *common, *flags.split(), "--out", tmp_path / "flags")[0] == 0
    (tmp_path / "study.toml").write_text(
        f"input = 'manifest.csv'\n[[models]]\nname = '{tiny_folder}'\nframes = 3\n[steer]\nsources = ['wall']\n"
        "targets = ['wall']\nlayers = [1, 3]\ntogether = true\ntokens = 'last+reply'\nleace = true\nalphas = [0.5]\n"
        "scenes = 1\nmax_new_tokens = 0"
    )
    with loading_forbidden():
        assert cli("run", tmp_path / "study.toml", "--out", tmp_path / "file")[0] == 0
    (job,) = (tmp_path / "file/steer").iterdir()
    margins = set()
    for name, unit in (("dose_response", "relative"), ("projection", "removed"), ("erasure", "erased")):
        table = pd.read_csv(tmp_path / "flags" / f"{name}.csv")
        pd.testing.assert_frame_equal(table, pd.read_csv(job / f"{name}.csv"))
        assert table[["layer", "tokens", "unit"]].values.tolist() == [["1+3", "last+reply", unit]] * 8
        margins |= set(table.query("alpha > 0").margin)
    assert len(margins) == 12 and not (job / "steering_sweep.csv").exists()
    page = (tmp_path / "flags/report.html").read_text()
    assert "at layer 1+3, on the tokens last+reply, moves" in page and "erased by LEACE" in page
