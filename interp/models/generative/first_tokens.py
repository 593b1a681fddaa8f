"""Figures of the probabilities of a response's first token."""

from collections.abc import Sequence

import torch
from jaxtyping import Float
from torch import Tensor

from interp.core.model import ModelInput
from interp.models.generative.model import GenerativeModel


def _log_probs(model: GenerativeModel, inputs: Sequence[ModelInput]) -> Float[Tensor, "input vocabulary"]:
    if not inputs[0].prompt.raw:
        model._adapter.require_answer_first("a rival")
    return model.forward(inputs, new_tokens=1).next_logits.log_softmax(-1).cpu()


def entropy_and_change(model: GenerativeModel, inputs: Sequence[ModelInput]) -> Float[Tensor, "input 2"]:
    """The entropy, and the KL divergence from what the same prompt gives with grey frames. Text alone has none."""
    seeing = _log_probs(model, inputs)
    blind = seeing.clone()
    if filmed := [at for at, each in enumerate(inputs) if each.frames is not None]:
        blind[filmed] = _log_probs(model, [model.greyed(inputs[at]) for at in filmed])
    return torch.stack([-(seeing.exp() * seeing).sum(1), (seeing.exp() * (seeing - blind)).sum(1)], dim=1)


def no_over_yes(model: GenerativeModel, inputs: Sequence[ModelInput]) -> Float[Tensor, "input 1"]:
    """The log-odds of "No" against "Yes", with a capital or without."""
    no, yes = model.log_probs(inputs, ["No", "no", "Yes", "yes"], whole=False).unflatten(1, (2, 2)).logsumexp(2).T
    return (no - yes)[:, None]


FIGURES = {"entropy and change": entropy_and_change, "no over yes": no_over_yes}
