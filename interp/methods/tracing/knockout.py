"""`interp.knockout`: forbid some tokens to attend to others over a window of blocks."""

import math
import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd

from interp.compute.stacks import stack_of
from interp.compute.traces import require_traceable
from interp.core.arguments import public
from interp.core.clips import ClipSet
from interp.core.edits import Knockout
from interp.core.errors import InterpError, InterpWarning, require_at_least
from interp.core.files import Cache
from interp.core.model import Model
from interp.core.sites import ATTENTION_MASK, Stack
from interp.methods.probing.direction import Direction
from interp.methods.tracing.patching import listed
from interp.methods.tracing.runs import first_problem, layers_of_component, lone_subjects, run_table
from interp.stats.ratios import scene_mean, scene_p_value

_PATHS = ("visual>question+suffix", "visual>last+reply", "question+suffix>last+reply")


@public
def knockout(
    model: Model,
    clips: ClipSet,
    *,
    paths: Sequence[str] | None = None,
    layers: Sequence[int] | None = None,
    window: int | None = None,
    measure: str | Direction | Sequence[str | Direction] = "answer",
    regime: str = "standard",
    cache: Cache = None,
) -> pd.DataFrame:
    """Cut one path of attention over a window of blocks, for every path and window in turn.

    Args:
        model: A local generative model.
        clips: Any clips with questions. A void is measured on the answer of its pair's control.
        paths: Each is two token groups, in the direction in which information flows: `visual>question` forbids the
            question's tokens to attend to the frames'. `earlier>visual` keeps each frame from
            those before it. By default from the frames to the text after them, and from
            each of those to the last token and the reply.
        layers: The first block of each window. By default every block whose attention is not linear.
        window: How many blocks a knockout spans, or fewer at the model's end. By default a sixth of them, or
            one where some have linear attention.
        measure: One or several of `answer`, `margin` and a `Direction`, as in `interp.patch`.
        regime: `standard`, `guided`, `raw`, or a prompt that holds `{question}`.
        cache: The cache folder, or False for none. By default `INTERP_CACHE`, else `./cache`.

    Returns:
        A row for each dataset, condition, measure, path and window, which runs from `layer` to `last_layer`. `effect`
        is the mean change from the `plain` run, `low` and `high` bound it, `p_value` tests it against 0, and `n`
        counts the clips. `answer_at` is as in `interp.patch`.
    """
    require_traceable(model)
    filmed = any(clip.video for clip in clips)
    stack = stack_of(model, False, cache)
    cuts = knockouts(stack, paths, layers, window, filmed, model.identity.name)
    if stack.recurrent:
        message = (
            f"{len(stack.recurrent)} of the {stack.blocks} blocks of {model.identity.name} have linear attention, "
            "which no knockout cuts, so a small effect does not show that a path is unused"
        )
        warnings.warn(message, InterpWarning, stacklevel=1)
    runs = run_table(model, lone_subjects(model, clips, listed(measure), regime, cache), cuts, regime, cache)
    if runs["value"].isna().all():
        raise InterpError(f"nothing could be knocked out, because {runs['problem'].iloc[0]}; choose other paths")
    if problem := first_problem(runs):
        warnings.warn(f"of the knockouts, {problem}", InterpWarning, stacklevel=1)
    rows = []
    keys = ["dataset", "condition", "measure", "answer_at"]
    for (*names, change), own in runs.groupby([*keys, "change"], sort=False):
        cut = cuts[int(str(change))]
        made = own[own["problem"] == ""]
        changes = (made["value"] - made["plain"]).to_numpy()
        scenes = made["scene"].to_numpy(str)
        effect, low, high = scene_mean(changes, scenes) if len(made) else (math.nan,) * 3
        p_value = np.minimum(2 * scene_p_value(changes * np.sign(effect), scenes), 1)
        place = {"path": f"{cut.keys}>{cut.tokens}", "layer": cut.first, "last_layer": cut.last}
        result = {"effect": effect, "low": low, "high": high, "p_value": p_value}
        result |= {"n": len(made), "plain": made["plain"].mean()}
        rows.append(dict(zip(keys, names, strict=True)) | place | result)
    return pd.DataFrame(rows)


def knockouts(
    stack: Stack, paths: Sequence[str] | None, layers: Sequence[int] | None, window: int | None, filmed: bool, name: str
) -> list[Knockout]:
    firsts = layers_of_component(stack, ATTENTION_MASK, layers, False, name)
    if window is None:
        window = 1 if stack.recurrent else max(stack.blocks // 6, 1)
    require_at_least("window", window, 1)
    lasts = [min(first + window, stack.blocks) - 1 for first in firsts]
    for first, last in zip(firsts, lasts, strict=True):
        if within := [block for block in stack.recurrent if first <= block <= last]:
            raise InterpError(
                f"a window of {window} from block {first} takes in block {within[0]} of {name}, whose linear "
                "attention cannot be knocked out; use a window of 1"
            )
    if paths is None:
        paths = _PATHS if filmed else _PATHS[-1:]
    cuts = []
    for path in dict.fromkeys(paths or [""]):
        keys, arrow, tokens = (part.strip() for part in path.partition(">"))
        if not arrow:
            raise InterpError(f"the path {path!r} has no '>'; write two token groups, as in 'visual>question'")
        cuts += [Knockout(first, last, tokens, keys) for first, last in zip(firsts, lasts, strict=True)]
    return cuts
