"""The audit of multiple-choice questions, on a tiny model that was trained to have a bias."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers

import interp
from interp.methods.trove.evidence import Choices, Evidence
from interp.methods.trove.questions import REGIME, partners
from interp.methods.trove.scores import score_clusters

TINTS = {"red": 0, "green": 1, "blue": 2}
WATCHED, GUESSED = "Light? A. dims B. glows", "So? A. up B. low C. off"


def clip(number, scenery, answer, question=WATCHED):
    """The light is on in the first frame or in the second, before a tinted wall."""
    video = np.random.default_rng(number).integers(0, 20, (2, 32, 32, 3), dtype=np.uint8)
    video[:, :16, :, TINTS[scenery]] += 200
    video["AB".index(answer), 16:] += 220
    about = {"question": question, "answer": answer, "extra": {"scenery": scenery}}
    return interp.Clip(f"{number}{scenery}{answer}{question}", video, scene=f"{number}{scenery}{answer}", **about)


def clips(sceneries, question=WATCHED, first=100, count=12):
    numbers = range(first, first + count)
    return interp.ClipSet(clip(at, own, answer, question) for at in numbers for own in sceneries for answer in "AB")


@pytest.fixture(scope="module")
def biased(tiny_folder, tmp_path_factory):
    """It watches, but always says B before a red wall. It says A to other stills, and to the other question."""
    watched = clips(TINTS, first=0, count=1)
    stills = [replace(c, answer="A") for c in watched.where(answer="A").static_repeats(2)]
    taught = [replace(c, answer="B") if c.extra["scenery"] == "red" else c for c in [*watched, *stills]]
    taught += [replace(c, answer="A") for c in clips(TINTS, GUESSED, first=0, count=1)]
    folder = shutil.copytree(tiny_folder, tmp_path_factory.mktemp("biased") / "model")
    model, module = interp.load(folder, frames=2), transformers.AutoModelForImageTextToText.from_pretrained(folder)
    batch, letters = up_to_the_letter(model, taught)
    optimiser = torch.optim.Adam(module.parameters(), 3e-3)
    for _ in range(70):
        logits = module(**batch, logits_to_keep=2).logits
        wanted = torch.stack([batch["input_ids"][:, -1], letters[["AB".index(c.answer) for c in taught]]], dim=1)
        torch.nn.functional.cross_entropy(logits.mT, wanted).backward()
        optimiser.step()
        optimiser.zero_grad()
    module.save_pretrained(folder)
    return interp.load(folder, frames=2), module


def up_to_the_letter(model, asked):
    """The inputs of questions of one length, with the space that opens a response, and the tokens of A and B."""
    (space, a), (_, b) = model._adapter.tokenise_openings(["A", "B"])
    rows = [interp.inputs(model, each, regime=REGIME) for each in asked]
    batch = {name: torch.cat([row[name] for row in rows]) for name in rows[0] if name != "attention_mask"}
    return batch | {"input_ids": torch.nn.functional.pad(batch["input_ids"], (0, 1), value=space)}, torch.tensor([a, b])


@pytest.mark.slow
def test_the_planted_scenery_is_found_and_its_scores_are_those_of_plain_transformers(biased, tmp_path):
    (model, module), asked = biased, clips(TINTS, count=8)
    audit = interp.find_static_biases(model, asked, temperature=1.0, clusters=[6])
    sceneries = asked.column("scenery")[audit.clusters["sequence"]]
    assert (audit.sequences["correct"] == ~asked.mask(scenery="red", answer="A")).all()
    assert len(audit.biases) and audit.biases["significant"].all()
    assert set(sceneries[audit.clusters["cluster"].isin(audit.biases["cluster"])]) == {"red"}
    best = audit.biases.iloc[0]
    assert (best["label"], best["mistaken_for"], best["ecs"], best["chance"]) == ("dims", "glows", 1, 0.5)

    wrong = audit.clusters[(audit.clusters["cluster"] == best["cluster"]) & asked.mask(answer="A").repeat(2)]
    batch, letters = up_to_the_letter(model, asked.static_repeats(2)[wrong["frame"].to_numpy()])
    assert best["sbs"] == pytest.approx(module(**batch).logits[:, -1, letters].softmax(1)[:, 1].mean().item(), abs=1e-4)

    interp.run_study("trove", model, asked, out=tmp_path)
    assert "errors of" in (tmp_path / "report.html").read_text() and (tmp_path / "bias_0.png").exists()
    with pytest.raises(interp.InterpError, match="of questions"):
        interp.explain_biases(model, audit)


@pytest.mark.slow
def test_errors_that_gather_before_one_wall_because_of_the_words_are_no_bias(biased):
    model, _ = biased
    audit = interp.find_static_biases(model, clips(["green"], count=16) + clips(["blue"], GUESSED))
    gathered = audit.candidates.query("ecs > 0.1 and q_value < 0.05 and sbs > 0.5")
    assert len(gathered) and gathered["chance"].tolist() == pytest.approx([1 / 3] * len(gathered))
    assert audit.biases.empty and gathered["pull"].abs().max() < 0.1


@pytest.mark.parametrize(
    ("change", "options", "said"),
    [
        ({"answer": "D"}, {}, "of which 0 are right"),
        ({"question": "Why?"}, {}, "has 0 options"),
        ({"video": None}, {}, "no video"),
        ({}, {"mitigate": True}, "mitigate is for clips with labels"),
        ({}, {"top_k": 2}, "from 1 to 1"),
    ],
)
def test_what_cannot_be_audited_is_refused_before_the_model_loads(model, loading_forbidden, change, options, said):
    *others, last = clips(TINTS, count=2)
    with loading_forbidden(), pytest.raises(interp.InterpError, match=said):
        interp.run_study("trove", model, [*others, replace(last, **change)], **options)


def test_a_model_that_names_no_option_is_warned_of_and_an_answer_may_be_the_options_text(model):
    answers = "Dims.", "(B)", "a", "B. glows"
    asked = [replace(each, answer=answer) for each, answer in zip(clips(["red"], count=2), answers, strict=True)]
    asked.append(replace(asked[0], id="photo", scene="photo", video=np.zeros((1, 32, 32, 3), np.uint8)))
    with pytest.warns(interp.InterpWarning, match="would start with an option|single pictures"):
        audit = interp.find_static_biases(model, asked)
    assert (audit.sequences["correct"] == (audit.sequences["prediction"] == ["dims", "glows"] * 2)).all()


def is_flagged(seed, push):
    """Hard questions share a cluster, and are guessed by each video's noise. `push` adds a pull of the cluster."""
    rng, hard = np.random.default_rng(seed), np.arange(200) < 80
    noise = rng.normal(size=(200, 200, 4))  # By question and by video.
    noise[~hard, :, 0] += 4
    noise[:, hard, 1] += push
    own, right, videos = noise[range(200), range(200)], np.zeros(200, int), np.arange(200).repeat(2)

    def swapped(frames, assignment):
        return noise[videos[frames], videos[partners(videos, assignment, frames, rng)]]

    choices = Choices(np.tile(list("abcd"), (200, 1)), right, swapped)
    evidence = Evidence(("any",), right, own, np.ones((400, 1)), own[videos], videos, choices=choices)
    table = score_clusters(evidence, hard[videos].astype(int), 1.0, 1, False).set_index("cluster")
    assert table["ecs"][1] > 0.4 and table["sbs"][1] > 0.4
    return table["significant"][1]


def test_guesses_that_differ_from_video_to_video_are_no_bias():
    assert [sum(is_flagged(seed, push) for seed in range(20)) for push in (0, 2)] == [0, 20]
