"""Reading prompts: the residual stream with or without the logits of classes, any other site, or every token."""

from collections.abc import Sequence
from functools import partial

import pandas as pd
import torch
from einops import einsum
from jaxtyping import Float
from torch import Tensor

from interp.core.classes import Classes
from interp.core.edits import Edit
from interp.core.errors import InterpError
from interp.core.model import ModelInput
from interp.core.sites import HookPoint, Site
from interp.models.generative.adapter import GenerativeAdapter
from interp.models.generative.batches import Batch, batches, pixel_batch, single_prompt_batch
from interp.models.generative.class_scores import ClassScorer
from interp.models.generative.decoding import Continuation
from interp.models.generative.shared_prefixes import SharedPrefixes
from interp.models.hooks.edits import BatchEdits
from interp.models.hooks.hooked import Hooked, Pool
from interp.models.hooks.readings import pooled_in_tower, stack_layers
from interp.models.hooks.tokens import members


def read_residuals(
    shared: SharedPrefixes, inputs: Sequence[ModelInput], edit: Edit | None
) -> Float[Tensor, "input layer pooling d_model"]:
    """Pool every layer in every way, in passes that stop before the vocabulary's logits."""
    edits = BatchEdits([edit])
    by_input: dict[int, Tensor] = {}
    for indices, whole in batches(shared.adapter, shared.hooked.module, inputs):
        batch = shared.resumed(whole, edits.token_groups)
        sums = _read(shared.hooked, batch, edits, shared.hooked.residuals, batch.sum_up)
        by_input.update(zip(indices, batch.means(sums, range(len(sums))), strict=True))
    return torch.stack([by_input[index] for index in range(len(inputs))])


def read_residuals_and_logits(
    shared: SharedPrefixes, inputs: Sequence[ModelInput], edit: Edit | None, classes: Classes
) -> tuple[Float[Tensor, "input layer pooling d_model"], Float[Tensor, "input label"]]:
    """Also score each class, as `class_scores` describes. The grey frames that it compares with get no edit."""
    hooked = shared.hooked
    edits = BatchEdits([edit])
    scorer = ClassScorer(shared.adapter, hooked, classes)
    pooled = []
    logits = []
    for model_input in inputs:
        whole = single_prompt_batch(shared.adapter, hooked.module, model_input)
        batch = shared.resumed(whole, edits.token_groups, scorer.longest)
        continuation = Continuation(hooked, batch, edits, read=hooked.residuals)
        pooled.append(batch.means(continuation.read_in_prompt, range(len(hooked.residuals))))
        logits.append(torch.tensor(scorer.logits(model_input, continuation), dtype=torch.float32))
    return torch.cat(pooled), torch.stack(logits)


def read_language_site(
    shared: SharedPrefixes, inputs: Sequence[ModelInput], site: Site
) -> Float[Tensor, "input layer d"]:
    hooked = shared.hooked
    stack = hooked.stack()
    points = [HookPoint(layer, site.component) for layer in stack.layers(site.component)]
    by_input: dict[int, Tensor] = {}
    assert site.tokens is not None
    for indices, whole in batches(shared.adapter, hooked.module, inputs):
        batch = shared.resumed(whole, [site.tokens])
        is_real = batch.masks["prompt"]
        chosen = members(batch.masks, site.tokens, is_real.shape[1]) & is_real
        for index, row in zip(indices, chosen, strict=True):
            if not row.any():
                raise InterpError(
                    f"the prompt {inputs[index].prompt.text[:60]!r} has no token in {site.tokens!r}; choose others"
                )
        pool = partial(_weighted_sum, chosen / chosen.sum(dim=1, keepdim=True))
        layers = _read(hooked, batch, BatchEdits(), points, pool)
        by_input.update(zip(indices, stack_layers(layers, stack.parts(site.component)).unbind(1), strict=True))
    return torch.stack([by_input[index] for index in range(len(inputs))])


def read_vision_site(
    adapter: GenerativeAdapter, hooked: Hooked, model_input: ModelInput, table: pd.DataFrame, site: Site
) -> Float[Tensor, "layer d"]:
    """Pool a vision tower's tokens, which the `table` describes. The language model does not run."""
    chosen = pooled_in_tower(table, site)
    points = [HookPoint(layer, site.component, vision=True) for layer in hooked.stack(True).layers(site.component)]
    means = read_tokens(adapter, hooked, model_input, points, lambda values: values[:, chosen].mean(1, keepdim=True))
    return means[:, 0]


def read_tokens(
    adapter: GenerativeAdapter,
    hooked: Hooked,
    model_input: ModelInput,
    points: Sequence[HookPoint],
    pool: Pool = torch.clone,
) -> Float[Tensor, "point token d"]:
    """Read one component at rising layers, for a prompt whose frames are pixels."""
    make_batch = single_prompt_batch if model_input.frames is None else pixel_batch
    batch = make_batch(adapter, hooked.module, model_input)
    layers = _read(hooked, batch, BatchEdits(), points, pool)
    return stack_layers([layer[0] for layer in layers], hooked.stack(points[0].vision).parts(points[0].component))


def _read(hooked: Hooked, batch: Batch, edits: BatchEdits, points: Sequence[HookPoint], pool: Pool) -> list[Tensor]:
    arguments = batch.arguments | {"use_cache": bool(batch.prefixes)}
    if batch.prefixes:
        arguments["past_key_values"] = batch.starting_cache(hooked.module, edits)
    return hooked.run(arguments, edits, batch.masks, read=points, pool=pool, finish=False)[0]


def _weighted_sum(weights: Float[Tensor, "row token"], values: Float[Tensor, "row token d"]) -> Float[Tensor, "row d"]:
    return einsum(weights.to(values.device), values, "row token, row token d -> row d")
