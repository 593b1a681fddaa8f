import pytest
from teachable import picture

import interp
from interp.core.teaching import Training
from true_answers import teach_answers


@pytest.mark.slow
def test_a_model_learns_the_answers_from_the_pictures_and_gives_them_on_new_ones(tiny_folder, tmp_path):
    about = [(picture(number, number % 2), "DP"[number % 2]) for number in range(12)]
    clips = interp.ClipSet(
        interp.Clip(str(n), own, question="How?", answer=text) for n, (own, text) in enumerate(about)
    )
    training = Training(first_block=0, rank=8, epochs=30, learning_rate=0.02, void_weight=1.0, seed=0)
    teach_answers(interp.load(tiny_folder), clips[:8], training, tmp_path / "adapter", "{question}")
    model = interp.load(tiny_folder, adapter=tmp_path / "adapter")
    replies = interp.ask(model, clips[8:], regimes="{question}", max_new_tokens=2)
    assert replies.response.str.strip().tolist() == ["D", "P", "D", "P"]
