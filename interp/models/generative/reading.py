"""Reading a component: its mean over a token group, or each token."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float
from torch import Tensor

from interp.core.edits import Read
from interp.core.errors import InterpError
from interp.core.model import ModelInput
from interp.core.sites import ADDED_TO_THE_STREAM, TOWERS, HookPoint, Site, Stack
from interp.core.token_activations import TokenPieces, widened
from interp.models.generative import layout
from interp.models.generative.forward import Forward
from interp.models.generative.passes import Pass

_MOST_LEFT_OVER = 0.02


def parts_were_checked(
    forward: Callable[..., Forward], stack: Stack, model_input: ModelInput, vision: bool, name: str
) -> bool:
    """Raise unless a tower's `attention` and `mlp` are what its first block adds to the residual stream."""
    if not {*ADDED_TO_THE_STREAM} <= {*stack.components} or (vision and model_input.frames is None):
        return False
    points = [HookPoint(0, component, vision) for component in ("residual", *ADDED_TO_THE_STREAM)]
    read = Read(points=(*points, HookPoint(1, vision=vision)), tokens="all" if vision else "last")
    before, attention, mlp, after = forward(read, 0)([model_input], (), ()).activations(0).values()
    rounding = _MOST_LEFT_OVER * (before.norm() / 4 + attention.norm() + mlp.norm())
    if (before + attention + mlp - after).norm() > rounding:
        raise InterpError(
            f"the {TOWERS[vision]} blocks of {name} scale or mix what their attention and their MLP give, so neither "
            "is what joins the stream; use the component 'residual' or 'heads'"
        )
    return True


def site_means(
    forward: Callable[..., Pass],
    token_table: Callable[..., pd.DataFrame],
    stack: Stack,
    inputs: Sequence[ModelInput],
    site: Site,
) -> Float[np.ndarray, "input layer d"]:
    vision = site.tower == "vision"
    points = tuple(HookPoint(layer, site.component, vision) for layer in stack.layers(site.component))
    means = []
    if vision:
        for each in inputs:
            chosen = layout.pooled_in_tower(token_table(each, vision), site)
            run = forward([each], read=Read(points=points, reduce=partial(_sum, chosen=chosen)))
            means.append([sums[0].numpy() / chosen.sum() for sums in run.activations(0).values()])
    else:
        run = forward(inputs, read=Read(points=points, tokens=site.tokens or "all", reduce=_sum))
        for at, row in enumerate(run.rows):
            if not (count := int(row.members(run.read.tokens).sum())):
                text = row.source.prompt.text[:60]
                raise InterpError(f"the prompt {text!r} has no token in {site.tokens!r}; choose others")
            means.append([sums.sum(0).numpy() / count for sums in run.activations(at).values()])
    width = max(map(len, means[0]))
    return np.array([[widened(mean, width, stack.parts(site.component)) for mean in own] for own in means], np.float32)


def _sum(values: Float[Tensor, "token d"], chosen: Bool[np.ndarray, " token"] | None = None) -> Float[Tensor, "1 d"]:
    return (values if chosen is None else values[chosen]).sum(0, keepdim=True).cpu()


def token_pieces(
    forward: Callable[..., Pass],
    token_table: Callable[..., pd.DataFrame],
    inputs: Sequence[ModelInput],
    points: Sequence[HookPoint],
    tokens: str,
) -> list[TokenPieces]:
    vision = points[0].vision
    run = forward(inputs, read=Read(points=tuple(points), tokens="all" if vision else tokens))
    results = []
    for row, end in zip(run.rows, run.ends, strict=True):
        table = token_table(row.source, vision, row)
        chosen = layout.in_tower(table, tokens) if vision else row.members(tokens).numpy()
        within = chosen if vision else slice(None)
        pieces = [(name, [own[point].numpy()[within] for point in points]) for name, own in end.pieces if own]
        results.append((table[chosen], pieces))
    return results
