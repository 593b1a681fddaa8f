"""What each token is: a piece of text, or a place in a frame.

A layout is a table with a row for each token, in the order in which the model holds them. A `patch` is at a `row` and a
`column` of its frame's grid of tokens, counted from the top left. It stands for the sampled frames from `frame` to
`last_frame`. A `class` token and `padding` have a frame and no place in it, and a `separator` has neither. A visual
token of a family whose layout is not known is just `visual`.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from jaxtyping import Bool

from interp.core.errors import InterpError
from interp.core.sites import Site, numbered, token_groups

_PLACE = ["frame", "last_frame", "row", "column"]


def patches(frames: int, rows: int, columns: int, frames_a_token: int = 1) -> pd.DataFrame:
    """Lay patches out by frame, then by row, then by column."""
    steps = -(-frames // frames_a_token)
    step, row, column = np.indices((steps, rows, columns)).reshape(3, -1)
    first = step * frames_a_token
    last = np.minimum(first + frames_a_token, frames) - 1
    return pd.DataFrame({"kind": "patch", "frame": first, "last_frame": last, "row": row, "column": column})


def others(kind: str, count: int) -> pd.DataFrame:
    """Lay out tokens that belong to no frame."""
    return pd.DataFrame({"kind": [kind] * count})


def frame_by_frame(frames: int, rows: int, columns: int, class_token: bool = False, padding: int = 0) -> pd.DataFrame:
    """Lay out a tower that takes each frame as one sequence: any class token, the patches, then any padding."""
    one = pd.concat([others("class", int(class_token)), patches(1, rows, columns), others("padding", padding)])
    return pd.concat([one.assign(frame=frame, last_frame=frame) for frame in range(frames)])


def in_squares(layout: pd.DataFrame, side: int) -> pd.DataFrame:
    """Put together each square of `side` × `side` patches, within which they keep their order."""
    order = np.lexsort((layout["column"] // side, layout["row"] // side, layout["frame"]))
    return layout.iloc[order]


def tower_table(layout: pd.DataFrame) -> pd.DataFrame:
    """Number a layout's tokens, and give it every column."""
    table = layout.reset_index(drop=True).reindex(columns=["kind", *_PLACE]).astype(dict.fromkeys(_PLACE, "Int64"))
    table.insert(0, "position", table.index)
    table.insert(2, "text", "")
    return table


def prompt_table(
    texts: Sequence[str],
    is_question: Bool[np.ndarray, " token"],
    is_system: Bool[np.ndarray, " token"],
    is_visual: Bool[np.ndarray, " token"],
    visual: pd.DataFrame,
) -> pd.DataFrame:
    """Describe a prompt, given the layout of its visual tokens. The others are `question`, `system` or other `text`."""
    if len(visual) != is_visual.sum():
        raise InterpError(
            f"the prompt has {is_visual.sum()} visual tokens, and this family's layout has {len(visual)}, so their "
            "places are not known; use the model's published processor"
        )
    words = pd.DataFrame({"kind": np.select([is_question, is_system], ["question", "system"], "text")})[~is_visual]
    table = tower_table(pd.concat([words, visual.set_axis(np.flatnonzero(is_visual))]).sort_index())
    return table.assign(text=np.where(is_visual, "", texts))


def in_tower(table: pd.DataFrame, tokens: str) -> Bool[np.ndarray, " token"]:
    """Mark the members of `all` or of some frames in a vision tower's table."""
    chosen = pd.Series(tokens == "all", table.index)
    for frame in (numbered("frame", group) for group in token_groups(tokens)):
        if frame is not None:
            chosen |= (table["frame"] <= frame) & (frame <= table["last_frame"])
    return chosen.to_numpy(bool, copy=True)


def pooled_in_tower(table: pd.DataFrame, site: Site) -> Bool[np.ndarray, " token"]:
    """Mark the tokens of a vision tower's table that a site is the mean of. Padding is never among them."""
    kinds = table["kind"].to_numpy(str)
    if site.tokens is not None:
        return in_tower(table, site.tokens) & (kinds != "padding")
    if "class" not in kinds:
        raise InterpError("this model's vision tower has no class token; use the pooling all_mean")
    return kinds == "class"


def seen_shares(height: int, width: int, crops_centre: bool) -> tuple[float, float]:
    """The shares of a frame's height and width that its patches cover. A model may see only the central square."""
    return (min(height, width) / height, min(height, width) / width) if crops_centre else (1.0, 1.0)


def with_edges(places: pd.DataFrame, height: int, width: int, crops_centre: bool) -> pd.DataFrame:
    """Add each patch's edges, as shares of its frame."""
    edges = {}
    down, across = seen_shares(height, width, crops_centre)
    for axis, near, far, seen in (("column", "left", "right", across), ("row", "top", "bottom", down)):
        step = seen / (places[axis].max() + 1)
        edges[near] = (1 - seen) / 2 + step * places[axis]
        edges[far] = edges[near] + step
    return places.assign(**edges)
