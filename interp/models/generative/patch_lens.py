"""The logit lens at the tokens that stand for patches of a frame."""

from collections.abc import Sequence

import pandas as pd
import torch
from jaxtyping import Float, Int
from torch import Tensor

from interp.core.edits import Read
from interp.core.errors import InterpError
from interp.core.model import ModelInput
from interp.models.generative.adapter import GenerativeAdapter
from interp.models.generative.model import GenerativeModel

_PLACE = ["frame", "row", "column"]
_TOKENS_AT_ONCE = 512  # Each has a logit for every token of the vocabulary.


def lens_at_patches(model: GenerativeModel, model_input: ModelInput, words: Sequence[str]) -> pd.DataFrame:
    """Give the logit lens at each layer and each patch of the frames, for an input that holds pixels.

    A row has the patch's place, its `top_token`, and the `log_prob` of one `word`'s first token.
    """
    adapter, hooked = model._adapter, model._hooked
    tokens = model.token_table(model_input)
    patches = tokens[tokens["kind"] == "patch"]
    if patches.empty:
        raise InterpError("the places of this model's visual tokens are not known, so the lens cannot be mapped")
    positions = patches["position"].tolist()
    places = _with_edges(patches[_PLACE].astype(int), adapter, model_input)
    run = model.forward([model_input], read=Read(points=tuple(hooked.residuals), tokens="prompt"), whole=True)
    first_tokens = [_first_tokens(adapter, word) for word in words]

    def lens(residuals: Float[Tensor, "token d_model"]) -> tuple[Int[Tensor, "token 1"], Float[Tensor, "token word"]]:
        log_probs = hooked.logits(residuals).log_softmax(-1)
        of_words = [log_probs[:, ids].logsumexp(1) for ids in first_tokens]
        return log_probs.argmax(-1, keepdim=True).cpu(), torch.stack(of_words, dim=1).cpu()

    parts = []
    for point, residuals in run.activations(0).items():
        tops, log_probs = map(torch.cat, zip(*map(lens, residuals[positions].split(_TOKENS_AT_ONCE)), strict=True))
        top_tokens = adapter.tokenizer.batch_decode(tops)
        for word, of_word in dict(zip(words, log_probs.T.numpy(), strict=True)).items():
            parts.append(places.assign(layer=point.layer, word=word, log_prob=of_word, top_token=top_tokens))
    return pd.concat(parts, ignore_index=True)


def _with_edges(places: pd.DataFrame, adapter: GenerativeAdapter, model_input: ModelInput) -> pd.DataFrame:
    """Add each patch's edges, as shares of a frame that the model may see only the central square of."""
    assert model_input.frames is not None
    frames, height, width, _ = model_input.frames.shape
    edges = {}
    for axis, near, far, side in (("column", "left", "right", width), ("row", "top", "bottom", height)):
        seen = min(height, width) / side if adapter.crops_centre else 1.0
        step = seen / (places[axis].max() + 1)
        edges[near] = (1 - seen) / 2 + step * places[axis]
        edges[far] = edges[near] + step
    return places.assign(frames=frames, **edges)


def _first_tokens(adapter: GenerativeAdapter, word: str) -> list[int]:
    """Find the first token that holds a letter of the word, with and without a capital and a space before it."""
    tokenizer = adapter.tokenizer
    spellings = [space + each for space in ("", " ") for each in (word, word.lower(), word.capitalize())]
    encoded = tokenizer(spellings, add_special_tokens=False).input_ids
    return sorted({next(token for token in ids if tokenizer.decode([token]).strip()) for ids in encoded})
