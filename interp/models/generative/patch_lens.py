"""The logit lens at the tokens that stand for patches of a frame."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch
from jaxtyping import Float
from torch import Tensor

from interp.core.edits import Read
from interp.core.errors import InterpError
from interp.core.model import ModelInput
from interp.models.generative.adapter import GenerativeAdapter
from interp.models.generative.layout import with_edges
from interp.models.generative.model import GenerativeModel

_PLACE = ["frame", "row", "column"]
_TOKENS_AT_ONCE = 512  # Each has a logit for every token of the vocabulary.


def lens_at_patches(model: GenerativeModel, model_input: ModelInput, words: Sequence[str]) -> pd.DataFrame:
    """Give the logit lens at each layer and each patch of the frames, for an input that holds pixels.

    A row has the patch's place, its `top_token`, and the `log_prob` of one `word`'s first token.
    """
    tokens = model.token_table(model_input)
    patches = tokens[tokens["kind"] == "patch"]
    if patches.empty:
        raise InterpError("the places of this model's visual tokens are not known, so the lens cannot be mapped")
    positions = patches["position"].tolist()
    assert model_input.frames is not None
    frames, height, width, _ = model_input.frames.shape
    places = with_edges(patches[_PLACE].astype(int).assign(frames=frames), height, width, model.crops_centre)
    run = model.forward([model_input], read=Read(points=tuple(model._hooked.residuals), tokens="prompt"), whole=True)
    parts = []
    for point, residuals in run.activations(0).items():
        top_tokens, log_probs = lens(model, residuals[positions], words)
        for word, of_word in dict(zip(words, log_probs.T, strict=True)).items():
            parts.append(places.assign(layer=point.layer, word=word, log_prob=of_word, top_token=top_tokens))
    return pd.concat(parts, ignore_index=True)


def lens(
    model: GenerativeModel, residuals: Float[Tensor, "token d_model"], words: Sequence[str]
) -> tuple[list[str], Float[np.ndarray, "token word"]]:
    """Give the likeliest token at each place, and the log-probability of each word's first token."""
    first_tokens = [_first_tokens(model._adapter, word) for word in words]
    tops, of_words = [], []
    for part in residuals.split(_TOKENS_AT_ONCE):
        log_probs = model._hooked.logits(part).log_softmax(-1)
        tops.append(log_probs.argmax(-1, keepdim=True).cpu())
        of_words.append(
            [log_probs[:, ids].logsumexp(1).cpu().numpy() for ids in first_tokens] or np.zeros((0, len(part)))
        )
    return model._adapter.tokenizer.batch_decode(torch.cat(tops)), np.concatenate(of_words, axis=1).T


def _first_tokens(adapter: GenerativeAdapter, word: str) -> list[int]:
    """Find the first token that holds a letter of the word, with and without a capital and a space before it."""
    tokenizer = adapter.tokenizer
    spellings = [space + each for space in ("", " ") for each in (word, word.lower(), word.capitalize())]
    encoded = tokenizer(spellings, add_special_tokens=False).input_ids
    return sorted({next(token for token in ids if tokenizer.decode([token]).strip()) for ids in encoded})
