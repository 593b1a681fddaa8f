"""Where a score for each token is highest."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from PIL import Image, ImageDraw

from interp.compute.inputs import given_frames
from interp.compute.kinds import require_generative
from interp.core.arguments import public, require_table
from interp.core.clips import ClipSet
from interp.core.model import Model
from interp.models.generative.layout import with_edges
from interp.report.fonts import with_fallback_fonts
from interp.report.frames import frame_rows
from interp.report.style import label

_WORDS = 5


@with_fallback_fonts
@public
def top_tokens(model: Model, clips: ClipSet, scores: pd.DataFrame, *, count: int = 6, ax: Axes | None = None) -> Axes:
    """Show the patches with the highest scores, one from each video, and name the words with the highest.

    Args:
        model: The generative model whose tokens these are.
        clips: Their clips.
        scores: The table of `interp.record_tokens`, with a column `score`. Only scores above the lowest count.
        count: The most patches to show.
        ax: The Axes to draw on. By default a new figure is made.
    """
    require_table(scores, "interp.record_tokens, with a score", "id position", "kind text frame row column score")
    crops_centre, by_id = require_generative(model, "show its tokens").crops_centre, {clip.id: clip for clip in clips}
    scores = scores[scores["id"].isin(by_id)].reset_index(drop=True)
    ranked = scores[scores["score"] > scores["score"].min()].sort_values("score", ascending=False, kind="stable")
    patches = ranked[ranked["kind"] == "patch"]
    patches = patches[~patches["id"].map(lambda name: by_id[name].video.fingerprint()).duplicated()][:count]
    tiles = []
    for at, name, frame in patches[["id", "frame"]].itertuples():
        frames = given_frames(model, by_id[name])
        assert frames is not None
        image = Image.fromarray(frames.pixels[frame])
        own = scores[(scores["id"] == name) & (scores["kind"] == "patch")]
        edges = with_edges(own, image.height, image.width, crops_centre).loc[at, ["left", "top", "right", "bottom"]]
        line = max(max(image.size) // 64, 1)
        for colour, width in (("black", 2 * line), ("white", line)):
            ImageDraw.Draw(image).rectangle((edges * (2 * image.size)).tolist(), outline=colour, width=width)
        tiles.append(np.asarray(image))
    ax = frame_rows([("top patches", tiles) if tiles else ("no patch", [np.full((1, 1, 3), 255, np.uint8)])], ax=ax)
    words = ranked[ranked["kind"] != "patch"].drop_duplicates("text")[:_WORDS]
    parts = [f"patches {patches['score'].iloc[-1]:.2g} to {patches['score'].iloc[0]:.2g}"] if tiles else []
    parts += [f"“{label(text.strip())}” {score:.2g}" for text, score in words[["text", "score"]].values]
    ax.set_title(", ".join(parts), fontsize=10)
    return ax
