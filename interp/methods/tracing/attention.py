"""`interp.attention` and `interp.attention_mass`: where some tokens look, and whether that matters."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from jaxtyping import Bool

from interp.compute.attention import attention_weights
from interp.compute.stacks import stack_of
from interp.compute.traces import require_traceable
from interp.core.arguments import public
from interp.core.clips import ClipSet
from interp.core.edits import Knockout
from interp.core.errors import InterpError
from interp.core.files import Cache
from interp.core.model import Model
from interp.core.sites import Stack, token_groups
from interp.methods.probing.direction import Direction
from interp.methods.tracing.knockout import knockouts
from interp.methods.tracing.runs import chosen_layers, lone_subjects, run_table
from interp.stats.ratios import scene_mean

DIFFERENCE = "void − control"
_FIGURES = ("mass", "beside_sinks", "effect")


@public
def attention(
    model: Model,
    clips: ClipSet,
    *,
    layers: Sequence[int] | None = None,
    tokens: str = "last",
    regime: str = "standard",
    cache: Cache = None,
) -> pd.DataFrame:
    """The weights with which some of a prompt's tokens attend to each of the others. It is meant for a few clips.

    Args:
        model: A local generative model. It need not be loaded with eager attention.
        clips: Any clips with questions.
        layers: The blocks to read, where -1 is the last. By default all whose attention is not linear.
        tokens: The token group that attends, such as `last`, `question` or `frame:2`. Its tokens are averaged.
        regime: `standard`, `guided`, `raw`, or a prompt that holds `{question}`.
        cache: The cache folder, or False for none. By default `INTERP_CACHE`, else `./cache`.

    Returns:
        A row for each clip `id`, `layer`, `head` and attended `position`, with that token's `kind`, and its `text` or
        its `frame`, `row` and `column`. A head's `weight`s sum to 1. A `sink` draws attention in most layers, whatever
        it shows, so leave those out of a map.
    """
    every, read = attending_layers(model, None, tokens, cache), attending_layers(model, layers, tokens, cache)
    parts = []
    for clip, (table, weights) in zip(clips, attention_weights(model, clips, tokens, regime, cache), strict=True):
        weights = weights[np.isin(every, read)]
        layer, head, position = np.indices(weights.shape, np.int32).reshape(3, -1)
        about = pd.DataFrame({"id": clip.id, "layer": np.array(read)[layer], "head": head})
        parts.append(about.join(table.iloc[position].reset_index(drop=True)).assign(weight=weights.ravel()))
    return pd.concat(parts, ignore_index=True)


def attending_layers(model: Model, layers: Sequence[int] | None, tokens: str, cache: Cache) -> list[int]:
    require_traceable(model)
    if "reply" in token_groups(tokens):
        raise InterpError("attention is read on the prompt alone, which has no token in 'reply'; choose others")
    stack, name = stack_of(model, False, cache), model.identity.name
    chosen = chosen_layers(layers, range(stack.blocks), f"the attention of {name}")
    if layers is not None and (linear := set(chosen) & set(stack.recurrent)):
        raise InterpError(f"block {min(linear)} of {name} has linear attention, which has no weights; leave it out")
    return [layer for layer in chosen if layer not in stack.recurrent]


def attended_groups(table: pd.DataFrame) -> dict[str, Bool[np.ndarray, " token"]]:
    """Mark, in a table of a prompt's tokens, each token group that can be attended to and cut."""
    kinds, places = table["kind"].to_numpy(str), np.arange(len(table))
    first, last = (table[column].to_numpy(float, na_value=np.nan) for column in ("frame", "last_frame"))
    groups = {f"frame:{frame:.0f}": (first <= frame) & (frame <= last) for frame in np.unique(first[first >= 0])}
    groups |= {"visual": ~np.isin(kinds, ["question", "system", "text"]), "question": kinds == "question"}
    groups |= {
        "system": kinds == "system",
        "suffix": (places > places[groups["question"]].max()) & (places < places[-1]),
    }
    return {name: own for name, own in groups.items() if own.any()}


def windows_of(stack: Stack, window: int | None, name: str, count: int = 6) -> list[tuple[int, int]]:
    """The first and last blocks of windows that lie side by side. By default there are about `count`."""
    if window is None:
        window = 1 if stack.recurrent else -(-stack.blocks // count)
    starts = None if stack.recurrent else range(0, stack.blocks, max(window, 1))
    return [(cut.first, cut.last) for cut in knockouts(stack, None, starts, window, False, name)]


def cut_from(group: str, tokens: str, window: tuple[int, int]) -> Knockout:
    """A knockout of the last token covers the reply's too, or a later word of the reply would still see it all."""
    return Knockout(*window, f"{tokens}+reply" if "last" in token_groups(tokens) else tokens, group)


@public
def attention_mass(
    model: Model,
    clips: ClipSet,
    *,
    tokens: str = "last",
    window: int | None = None,
    measure: str | Direction = "margin",
    regime: str = "standard",
    cache: Cache = None,
) -> pd.DataFrame:
    """How much attention goes to each frame and token group, beside the effect of knocking that attention out.

    Args:
        model: A local generative model.
        clips: Any clips with questions.
        tokens: The token group that attends, as in `interp.attention`.
        window: How many blocks are taken together. By default a sixth of them, or one where some have linear attention.
        measure: What the knockout changes: `answer`, `margin` or a `Direction`, as in `interp.patch`.
        regime: `standard`, `guided`, `raw`, or a prompt that holds `{question}`.
        cache: The cache folder, or False for none. By default `INTERP_CACHE`, else `./cache`.

    Returns:
        A row for each dataset, condition, `path` such as `frame:2>last`, and window from `layer` to `last_layer`. The
        condition `void − control` is the difference within pairs. `mass` is the path's share of the attention,
        averaged over heads and blocks, and `beside_sinks` the part that goes to no sink. `effect` is the knockout's.
        Each has an interval over scenes. With `last`, the reply's tokens are cut too. Where a token stands for two
        frames, as in Qwen, a path is named by the first.
        `n` counts the clips or pairs, and `n_effect` those of which the measure could be taken.
    """
    read = attending_layers(model, None, tokens, cache)
    windows = windows_of(stack_of(model, False, cache), window, model.identity.name)
    rows = []
    groups: dict[str, object] = {}
    for clip, (table, weights) in zip(clips, attention_weights(model, clips, tokens, regime, cache), strict=True):
        of_heads, own = weights.mean(axis=1), attended_groups(table)
        groups |= own
        for name, members in own.items():
            by_layer = of_heads @ np.transpose([members, members & ~table["sink"].to_numpy()])
            for first, last in windows:
                shares = by_layer[np.isin(read, range(first, last + 1))].mean(axis=0)
                rows.append((clip.id, f"{name}>{tokens}", first, last, *shares))
    masses = pd.DataFrame(rows, columns=["id", "path", "layer", "last_layer", "mass", "beside_sinks"])

    cuts = [cut_from(name, tokens, each) for name in groups for each in windows]
    subjects = lone_subjects(model, clips, [measure], regime, cache)
    runs = run_table(model, subjects, cuts, regime, cache)
    effects = pd.DataFrame(
        (subjects[subject].clip.id, f"{cuts[change].keys}>{tokens}", cuts[change].first, value - plain)
        for subject, change, value, plain in runs[["subject", "change", "value", "plain"]].itertuples(index=False)
    ).set_axis(["id", "path", "layer", "effect"], axis=1)
    about = clips.table[["id", "dataset", "scene", "pair", "condition"]]
    return _summary(about.merge(masses).merge(effects, "left"))


def _summary(by_clip: pd.DataFrame) -> pd.DataFrame:
    place = ["dataset", "path", "layer", "last_layer"]
    paired = by_clip[by_clip["pair"] != ""].groupby(["condition", *place, "scene", "pair"], sort=False)[list(_FIGURES)]
    means = paired.mean()
    if {"void", "control"} <= set(means.index.get_level_values("condition")):
        differences = pd.DataFrame(means.loc["void"] - means.loc["control"]).dropna(subset="mass")
        by_clip = pd.concat([by_clip, differences.reset_index().assign(condition=DIFFERENCE)])
    rows = []
    for names, own in by_clip.groupby(["condition", *place], sort=False):
        row = dict(zip(["condition", *place], names, strict=True))
        for figure in _FIGURES:
            known = own.dropna(subset=figure)
            values = (
                scene_mean(known[figure].to_numpy(float), known["scene"].to_numpy(str)) if len(known) else [np.nan] * 3
            )
            row |= zip((figure, f"{figure}_low", f"{figure}_high"), values, strict=True)
        rows.append(row | {"n": len(own), "n_effect": own["effect"].count()})
    table = pd.DataFrame(rows)
    return table[["dataset", *table.columns.drop("dataset")]]
