"""Figures of an audit's static biases."""

from matplotlib.axes import Axes

from interp.core.arguments import public
from interp.core.errors import InterpError
from interp.methods.trove.audit import Audit
from interp.methods.trove.scores import MIN_ECS
from interp.report.fonts import with_fallback_fonts
from interp.report.frames import frame_rows
from interp.report.style import COLOURS, GREY, label, legend, prepared, reference_line
from interp.stats.permutation import SIGNIFICANT

_NUMBERED = 5
_LIGHT_GREY = "#cccccc"


@with_fallback_fonts
@public
def bias_scatter(audit: Audit, *, ax: Axes | None = None) -> Axes:
    """Plot ECS against SBS for every class and cluster that has both.

    Biases lie above and right of the dotted lines. The first five are numbered, and have their 95% intervals.

    Args:
        audit: From `interp.find_static_biases` or `interp.audit_arrays`.
        ax: The Axes to draw on. By default a new figure is made.

    Returns:
        The Axes that were drawn on.
    """
    ax = prepared(ax)
    cells = audit.candidates.dropna(subset=["ecs", "sbs"])
    kept = cells["reason"] == ""
    significant = cells["significant"]
    for rows, name, face, edge in (
        (~kept, "filtered out", _LIGHT_GREY, _LIGHT_GREY),
        (kept & ~significant, "lead", "none", COLOURS[1]),
        (significant, f"bias, q < {SIGNIFICANT}", COLOURS[1], COLOURS[1]),
    ):
        ax.scatter(cells["ecs"][rows], cells["sbs"][rows], s=34, facecolors=face, edgecolors=edge, label=name)
    for number, bias in audit.biases[:_NUMBERED].iterrows():
        ax.hlines(bias["sbs"], bias["ecs_low"], bias["ecs_high"], COLOURS[1], linewidth=0.7, alpha=0.5)
        ax.vlines(bias["ecs"], bias["sbs_low"], bias["sbs_high"], COLOURS[1], linewidth=0.7, alpha=0.5)
        ax.annotate(str(number), (bias["ecs"], bias["sbs"]), (5, 3), textcoords="offset points", fontsize=8)
    reference_line(ax, audit._chance)
    ax.axvline(MIN_ECS, color=GREY, linewidth=0.8, linestyle=":", zorder=0)
    ax.set(xlim=(-1.05, 1.08), xlabel="ECS (accuracy without the cluster − with it)")
    ax.set(ylim=(-0.03, 1.06), ylabel="SBS (still frames' belief in the wrong class)")
    legend(ax)
    return ax


@with_fallback_fonts
@public
def bias_gallery(audit: Audit, bias: int = 0, *, ax: Axes | None = None) -> Axes:
    """Show a bias as two rows of frames: its cluster's most typical, and those from the harmed class's errors.

    Args:
        audit: From `interp.find_static_biases`.
        bias: A row number of `audit.biases`.
        ax: The Axes to draw on. By default a new figure is made.

    Returns:
        The Axes that were drawn on.
    """
    if not 0 <= bias < len(audit.biases):
        raise InterpError(f"there is no bias {bias}; {audit.summary}")
    row = audit.biases.iloc[bias]
    cluster = int(row["cluster"])
    typical = audit.typical_frames(cluster)
    in_errors = audit.typical_frames(cluster, mispredicted_label=row["label"])
    ax = frame_rows([("most\ntypical", typical), ("in the\nerrors", in_errors)], ax=ax)
    doubt = "" if row["significant"] else ", perhaps by chance"
    ax.set_title(
        f"“{label(row['label'])}” taken for “{label(row['mistaken_for'])}”{doubt}\n"
        f"accuracy {row['accuracy_with']:.0%} with this feature (n = {row['n_with']}), "
        f"{row['accuracy_without']:.0%} without (n = {row['n_without']})",
        fontsize=10,
    )
    return ax
