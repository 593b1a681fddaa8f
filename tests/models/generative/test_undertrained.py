"""Under-trained tokens, and their absence from `promoted_tokens`."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers

import interp
from interp.cache.stores import RecordStore
from interp.compute.keys import model_labels, model_scope
from interp.core.digests import array_digest, digest
from interp.models.generative.undertrained import undertrained_tokens
from interp.models.sources import checkpoints


@pytest.mark.parametrize("shape", [(262, 32), (262, 8), (20000, 64)], ids=str)
def test_random_rows_lose_nothing(shape):
    assert not undertrained_tokens(np.random.default_rng(0).standard_normal(shape, np.float32)).any()


def test_training_a_softmax_marks_the_tokens_that_it_never_saw_and_few_others():
    generator = torch.Generator().manual_seed(0)
    meanings = torch.randn(100, 32, generator=generator)
    rows = (0.02 * torch.randn(120, 32, generator=generator)).requires_grad_()
    optimiser = torch.optim.AdamW([rows], lr=0.05, weight_decay=0.1)
    for _ in range(400):
        targets = torch.multinomial(1 / torch.arange(1.0, 101), 256, replacement=True, generator=generator)
        residuals = 1 + meanings[targets] + torch.randn(256, 32, generator=generator)
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(residuals @ rows.T, targets).backward()
        optimiser.step()
    marked = undertrained_tokens(rows.detach().numpy())
    assert marked[100:].all() and marked[:100].mean() < 0.1


def test_a_long_row_is_left_out_if_it_is_rare_and_kept_if_it_is_frequent(tiny_folder, clips):
    module = transformers.AutoModelForImageTextToText.from_pretrained(tiny_folder).requires_grad_(False)
    processor = transformers.AutoProcessor.from_pretrained(tiny_folder)
    rare, frequent = processor.tokenizer.encode("rf")
    rows = module.lm_head.weight
    rows[:, 0] += 1
    rows[rare, :2] = torch.tensor([2.0, 9.0])
    rows[frequent, :2] = torch.tensor([0.0, 5.0])
    model = interp.load(module, processor=processor, frames=3)
    direction = interp.mean_differences(interp.record(model, clips), 4)["wall"]
    table = interp.promoted_tokens(model, replace(direction, vector=np.eye(32, dtype=np.float32)[1]), count=3)
    assert rows[:, 1].argmax() == rare and table.token[0] == "f" and "r" not in set(table.token) and len(table) == 6


def test_a_list_from_the_first_release_is_never_given(tiny_folder, clips, cache, tmp_path, monkeypatch):
    folder = shutil.copytree(tiny_folder, tmp_path / "model")
    model = interp.load(folder, frames=3)
    direction = interp.mean_differences(interp.record(model, clips), 4)["wall"]
    store = RecordStore(cache, "tokens", model_scope(model.identity), model_labels(model.identity))
    with store:
        for count in (1, 2):
            store.add(digest([array_digest(direction.vector), count]), [("stored", 0.0)] * 2 * count)
    fresh = interp.promoted_tokens(model, direction, count=1)
    assert "stored" not in set(fresh.token) and fresh.filtered.all()

    shutil.rmtree(folder)
    monkeypatch.setattr(checkpoints, "hf_hub_download", lambda *_, **__: 1 / 0)
    with pytest.warns(interp.InterpWarning, match="only its cached results"):
        absent = interp.load(folder, frames=3)
    assert interp.promoted_tokens(absent, direction, count=1).equals(fresh)
    with pytest.raises(interp.InterpError, match="is not here to compute it"):
        interp.promoted_tokens(absent, direction, count=2)
