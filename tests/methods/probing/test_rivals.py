import numpy as np
import pytest
import torch
import transformers
from samples import noise_video

import interp
from interp.methods.probing.rivals import PROBE, compared, rival_scores, rivals_section


@pytest.mark.slow
def test_the_models_rivals_equal_plain_transformers(model, tiny_folder):
    plain = transformers.AutoModelForImageTextToText.from_pretrained(tiny_folder).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_folder)

    def log_probs(frames, question, regime="standard", reply=()):
        given = interp.inputs(model, interp.Clip("x", frames, question=question), regime=regime)
        ids = torch.cat([given["input_ids"], torch.tensor([reply], dtype=torch.long)], 1)
        with torch.no_grad():
            logits = plain(**{**given, "input_ids": ids, "attention_mask": torch.ones_like(ids)}).logits
        return logits[0, -1 - len(reply) :].log_softmax(-1)

    def says(frames, word):
        ids = tokenizer.encode(f" {word}", add_special_tokens=False)
        return log_probs(frames, "Is there a cat? Answer yes or no.", "{question}", ids)[range(len(ids)), ids].sum()

    videos = [noise_video(seed) for seed in range(2)]
    about = {"question": "Is the cat red?", "extra": {"object": "cat"}}
    clips = interp.ClipSet(
        interp.Clip(side, video, condition=side, **about)
        for side, video in zip(("control", "void"), videos, strict=True)
    )
    scores = rival_scores(model, clips, interp.ClipSet(interp.Clip("other")), "standard", None)
    for at, video in enumerate(videos):
        seeing, blind = (log_probs(each, "Is the cat red?") for each in (video, np.full_like(video, 128)))
        no, yes = (torch.logaddexp(says(video, word), says(video, word.lower())) for word in ("No", "Yes"))
        expected = {
            "entropy": torch.distributions.Categorical(logits=seeing).entropy(),
            "a blanked picture": -torch.nn.functional.kl_div(blind, seeing, log_target=True, reduction="sum"),
            "asking the model": no - yes,
        }
        for name, value in expected.items():
            assert scores[name][at] == pytest.approx(float(value), rel=1e-2, abs=1e-6), name


def test_a_report_says_when_a_rival_matches_the_probe_and_not_when_both_are_at_chance():
    rng = np.random.default_rng(0)
    void = np.arange(200) % 2
    clips = interp.ClipSet(interp.Clip(str(at), condition=("control", "void")[each]) for at, each in enumerate(void))

    def section(**strengths):
        names = {"probe": PROBE, "asking": "asking the model", "entropy": "entropy"}
        scores = {names[name]: rng.standard_normal(200) + each * void for name, each in strengths.items()}
        return rivals_section(compared(clips, scores, 0), "")

    matched = section(probe=2, asking=3, entropy=0.5).conclusion
    assert "matched or beaten by asking the model" in matched and "entropy" not in matched
    assert not section(probe=3, asking=1).conclusion and not section(probe=0, entropy=0).conclusion
