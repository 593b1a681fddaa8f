"""Heat maps of patches and knockouts, and the lens as curves and over a frame."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from interp.core.arguments import public, require_table
from interp.core.clips import Clip
from interp.core.errors import InterpError, listing, require_choice
from interp.methods.tracing.measures import MARGIN, places_in_words
from interp.methods.tracing.recovery import is_meaningful
from interp.report.fonts import with_fallback_fonts
from interp.report.heat_maps import PALETTE, at_layer
from interp.report.style import colours_for, label, legend, prepared

_SMALLEST_SCALE = 0.01


@with_fallback_fonts
@public
def patching(table: pd.DataFrame, *, value: str = "recovered", ax: Axes | None = None) -> Axes:
    """Draw patches as a heat map, with layers across and token groups, frames or heads down.

    A dot marks a cell whose interval holds 0.

    Args:
        table: From `interp.patch`: the rows of one dataset, measure and patched twin.
        value: `recovered`, which is grey where it means nothing, or `effect`.
        ax: The Axes to draw on. By default a new figure is made.
    """
    places = _places(
        table, "interp.patch", "dataset measure into method component tokens layer", "recovered effect note"
    )
    require_choice("value", value, ("recovered", "effect"))
    _require_one(table, "dataset", "measure", "into", "method")
    varying = [column for column in ("component", "tokens") if table[column].nunique() > 1] or ["tokens"]
    names = table[varying].agg(", ".join, axis=1) + places
    values = table[value].where(is_meaningful(table) | (value == "effect"))
    unsure = (table["effect_low"] <= 0) & (table["effect_high"] >= 0)
    first = table.iloc[0]
    limit = 1.0 if value == "recovered" else _scale(values)
    unit = "share of the gap recovered" if value == "recovered" else f"change in the {first['measure']}"
    ax = _layer_grid(names, table["layer"], values, unsure, limit, unit, ax)
    fixed = [first[column] for column in ("component", "tokens") if column not in varying]
    ax.set_title(
        label(f"{first['dataset']}: {first['measure']}\n{', '.join([*fixed, ''])}into the {first['into']}"), fontsize=10
    )
    return ax


@with_fallback_fonts
@public
def knockout(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Draw knockouts as a heat map, with each window's first layer across. A dot marks a cell whose interval holds 0.

    Args:
        table: From `interp.knockout`: the rows of one dataset and measure.
        ax: The Axes to draw on. By default a new figure is made.
    """
    places = _places(table, "interp.knockout", "dataset condition measure path layer", "last_layer effect low high")
    _require_one(table, "dataset", "measure")
    table = table.assign(place=places).sort_values("condition", kind="stable")
    names = table["path"].str.replace(">", " → ") + ("\n" + table["condition"].fillna("") + table["place"]).str.rstrip()
    unsure = (table["low"] <= 0) & (table["high"] >= 0)
    first = table.iloc[0]
    ax = _layer_grid(names, table["layer"], table["effect"], unsure, _scale(table["effect"]), "change", ax)
    window = int((table["last_layer"] - table["layer"]).max()) + 1
    ax.set_xlabel(f"first of {window} blocks cut" if window > 1 else "block cut")
    ax.set_title(label(f"{first['dataset']}: {first['measure']}"), fontsize=10)
    return ax


@with_fallback_fonts
@public
def logit_lens(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Plot what the lens reads at each layer, with a line for each condition.

    Args:
        table: From `interp.logit_lens`: the rows of one dataset and measure.
        ax: The Axes to draw on. By default a new figure is made.
    """
    places = _places(table, "interp.logit_lens", "dataset condition measure layer", "value low high")
    _require_one(table, "dataset", "measure")
    ax = prepared(ax)
    table = table.assign(condition=table["condition"].fillna("").replace("", "all clips") + places)
    for condition, colour in colours_for(table["condition"]).items():
        rows = table[table["condition"] == condition]
        ax.plot(rows["layer"], rows["value"], ".-", color=colour, label=condition)
        ax.fill_between(rows["layer"], rows["low"], rows["high"], color=colour, alpha=0.15, linewidth=0)
    first = table.iloc[0]
    unit = "log-odds of abstaining" if first["measure"] == MARGIN else "log-probability of the answer"
    ax.set(xlabel="layer", ylabel=unit)
    ax.set_title(label(f"{first['dataset']}: {first['measure']}"), fontsize=10)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    legend(ax)
    return ax


@with_fallback_fonts
@public
def lens_map(table: pd.DataFrame, clip: Clip, *, layer: int, frame: int | None = None, ax: Axes | None = None) -> Axes:
    """Draw the lens over one frame. A patch is dimmed where the word is unlikely, and shows its log-probability.

    Args:
        table: From `interp.lens_map`: the rows of one word. All of them set the scale, so that clips can be compared.
        clip: The clip to draw.
        layer: The layer to draw.
        frame: Which of the sampled frames. By default the last.
        ax: The Axes to draw on. By default a new figure is made.
    """
    require_table(table, "interp.lens_map", "id layer word frame row column", "frames log_prob left top right bottom")
    table = at_layer(table, layer)
    own = table[table["id"].astype(str) == clip.id]
    if own.empty or clip.video is None:
        raise InterpError(f"clip {clip.id!r} is not in the table, which has {listing(table['id'].unique())}")
    _require_one(own, "word")
    pixels = clip.video.sample(int(own["frames"].iloc[0])).pixels
    frame = len(pixels) - 1 if frame is None else frame
    if not 0 <= frame < len(pixels):
        raise InterpError(f"frame is {frame}; the model was given frames 0 to {len(pixels) - 1}")
    own = own[own["frame"] == own["frame"][own["frame"] <= frame].max()]  # A token may stand for several frames.
    grid = own.pivot(index="row", columns="column", values="log_prob").to_numpy()
    lowest, highest = table["log_prob"].quantile([0.5, 1])
    veil = np.zeros((*grid.shape, 4))
    veil[..., 3] = 0.7 * np.clip((highest - grid) / max(highest - lowest, _SMALLEST_SCALE), 0, 1)
    ax = prepared(ax, (4.0, 4.0))
    height, width = pixels.shape[1:3]
    ax.imshow(pixels[frame if clip.static_frame is None else clip.static_frame], extent=(0, width, height, 0))
    box = width * own["left"].min(), width * own["right"].max(), height * own["bottom"].max(), height * own["top"].min()
    ax.imshow(veil, extent=box, interpolation="nearest")
    if grid.shape[1] <= 10:
        for left, top, log_prob in zip(own["left"], own["top"], own["log_prob"], strict=True):
            plate = {"facecolor": "black", "alpha": 0.5, "pad": 1, "linewidth": 0}
            ax.text(
                width * (left + 0.01),
                height * (top + 0.01),
                f"{log_prob:.0f}",
                va="top",
                fontsize=7,
                color="white",
                bbox=plate,
            )
    ax.set(xlim=(0, width), ylim=(height, 0))
    ax.set_axis_off()
    ax.set_title(label(f"{clip.condition or clip.id}: “{own['word'].iloc[0]}” at layer {layer}"), fontsize=10)
    return ax


def _places(table: pd.DataFrame, maker: str, keys: str, others: str) -> pd.Series:
    """Check a table, and give the words that set apart the lines of answers at different places in the reply."""
    require_table(table, maker, f"{keys} answer_at" if "answer_at" in table else keys, others)
    return places_in_words(table)


def _require_one(table: pd.DataFrame, *columns: str) -> None:
    for column in columns:
        if table[column].nunique() > 1:
            raise InterpError(f"the table has the {column}s {listing(table[column].unique())}; give the rows of one")


def _scale(values: pd.Series) -> float:
    return max(float(values.abs().fillna(0).max()), _SMALLEST_SCALE)


def _layer_grid(
    names: pd.Series, layers: pd.Series, values: pd.Series, dotted: pd.Series, limit: float, unit: str, ax: Axes | None
) -> Axes:
    row_of, rows = pd.factorize(names)
    column_of, columns = pd.factorize(layers, sort=True)
    grid = np.full((len(rows), len(columns)), np.nan)
    grid[row_of, column_of] = values
    ax = prepared(ax, (7.0, 1.6 + 0.3 * len(rows)))
    image = ax.imshow(grid, cmap=PALETTE, vmin=-limit, vmax=limit, aspect="auto", interpolation="nearest")
    shown = (dotted & (values.abs() > 0.1 * limit)).to_numpy()  # A blank cell needs no warning.
    ax.plot(column_of[shown], row_of[shown], ".", color="black", markersize=2)
    ax.figure.colorbar(image, ax=ax, label=label(unit))
    ticks = range(0, len(columns), -(-len(columns) // 16))
    ax.set_xticks(ticks, [str(columns[tick]) for tick in ticks], fontsize=8)
    ax.set_yticks(range(len(rows)), [label(name) for name in rows], fontsize=8)
    ax.set_xlabel("layer")
    ax.spines[:].set_visible(False)
    return ax
