"""`interp.record_tokens`."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from interp.compute.inputs import uncached_input
from interp.compute.site_choice import choose_tower, require_transformers, state_size
from interp.core.arguments import public
from interp.core.clips import ClipSet
from interp.core.errors import InterpError
from interp.core.model import Model
from interp.core.progress import tracked
from interp.core.sites import HookPoint, Stack, require_readable
from interp.core.token_activations import TokenActivations


@public
def record_tokens(
    model: Model,
    clips: ClipSet,
    *,
    component: str = "residual",
    layers: Sequence[int] | None = None,
    tower: str | None = None,
    regime: str = "standard",
) -> TokenActivations:
    """Every token's activations for a few clips, with a table of what each token is. Nothing is cached.

    Args:
        model: From `interp.load`.
        clips: The clips to show it. A warning states the size first, if it is 1 GB or more.
        component: `residual`, `attention`, `mlp`, `heads` or `head:K`.
        layers: The layers to keep, where -1 is the last. By default all.
        tower: `language` or `vision`. By default a generative model's language tower.
        regime: `standard`, `guided`, `json`, `raw`, or a prompt that holds `{question}`.

    Returns:
        `TokenActivations`, whose `table` gives each token's clip `id`, `position` and `kind`, and its `text`, or its
        `frame`, `last_frame`, `row` and `column`.
    """
    tower = choose_tower(model, tower)
    local = require_transformers(model)
    require_readable(component)
    feeds_language = tower != model.sites[0].tower
    stack = local.stack(feeds_language)
    numbers = _layer_numbers(stack, component, layers)
    points = [HookPoint(layer, component, feeds_language) for layer in numbers]
    for point in points:
        stack.require(point, model.identity.name)

    # A video is decoded again for its pass, so that the size is known before much is held.
    tables = [local.token_table(uncached_input(model, clip, regime), tower == "vision") for clip in clips]
    ends = np.cumsum([len(table) for table in tables])
    size = 4 * len(points) * int(ends[-1]) * stack.width(component)
    state_size(size, f"{ends[-1]:,} tokens at {len(points)} layers", "for less memory, give fewer clips or layers")

    values = None
    for clip, table, end in tracked(zip(clips, tables, ends, strict=True), "Recording tokens", len(clips)):
        own = local.read_tokens(uncached_input(model, clip, regime), points)
        if not np.isfinite(own).all():
            raise InterpError(
                f"clip {clip.id!r} gives NaN or infinity in {model.identity.name}; check the weights, or try float32"
            )
        if values is None:
            values = np.empty((len(points), ends[-1], own.shape[-1]), np.float32)
        values[:, end - len(table) : end] = own
    assert values is not None
    table = pd.concat(tables, keys=clips.column("id").tolist(), names=["id"]).reset_index("id").reset_index(drop=True)
    return TokenActivations(table, model.identity, tower, component, numbers, len(stack.layers(component)), values)


def _layer_numbers(stack: Stack, component: str, layers: Sequence[int] | None) -> tuple[int, ...]:
    known = stack.layers(component)
    if layers is None:
        return tuple(known)
    if not layers or not all(-len(known) <= layer < len(known) for layer in layers):
        raise InterpError(f"layers is {list(layers)}; this tower has its {component} at layers 0 to {known[-1]}")
    return tuple(sorted({known[layer] for layer in layers}))
