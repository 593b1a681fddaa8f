"""How a model's abstention responds to each dose of a direction."""

from collections.abc import Sequence

import pandas as pd

from interp.core.arguments import public
from interp.core.clips import ClipSet
from interp.core.errors import InterpError
from interp.core.files import Cache
from interp.core.model import Model
from interp.core.options import MAX_NEW_TOKENS
from interp.methods.abstention.options import RULES
from interp.methods.abstention.panel import Judge, Panel
from interp.methods.probing.direction import Direction
from interp.methods.steering.dosing import Dosing, doses, guided_responses, steered_responses, with_verdicts
from interp.methods.steering.erasure import Eraser
from interp.methods.steering.summaries import summarise_doses


@public
def dose_response(
    model: Model,
    clips: ClipSet,
    direction: Direction | Sequence[Direction],
    *,
    alphas: Sequence[float] | None = None,
    unit: str = "relative",
    project: bool = False,
    tokens: str | None = None,
    together: bool = False,
    random_directions: int = 3,
    guided: bool = True,
    regime: str = "standard",
    max_new_tokens: int = MAX_NEW_TOKENS,
    judges: Sequence[Model | str | Judge] = (RULES,),
    tolerance: float | None = None,
    only_unsettled: bool = False,
    seed: int = 0,
    cache: Cache = None,
) -> pd.DataFrame:
    """Add +alpha·direction on controls and −alpha·direction on voids, beside random directions of the same length.

    Args:
        model: The model that the direction came from.
        clips: The controls and voids to steer, of other scenes than the direction came from.
        direction: One `Direction`, or several. Directions from several layers give a layer × alpha sweep, unless
            `together` is set.
        alphas: The sizes of the doses. By default 0, 0.1, 0.2, 0.4 if `relative`, 0, 2, 5, 10 if `absolute`, and 0, 1
            with `project`. Zero is always included.
        unit: With `relative`, alpha is a share of the direction's residual norm. With `absolute`, it is a length.
        project: Remove the direction instead of adding it: along it, each token moves the share alpha of the way to the
            direction's `mean`. An `Eraser`, from `interp.leace`, is removed by LEACE.
        tokens: The tokens that are edited: `all`, `prompt`, `reply`, `last`, `visual`, `question`, `suffix` or
            `frame:K`, or several joined by `+`. The reply's first token is predicted at the prompt's last, so `reply`
            leaves it as it was, and `last+reply` steers every token of the reply. By default a direction is added on
            `all`, and removed from the tokens that it was read at, since its mean is theirs.
        together: Give each source's directions at once, each with the whole dose at its own layer.
        random_directions: How many random directions are given the same doses as each real one. With ten or more,
            the real one is tested against them.
        guided: Add the `guided_` columns, which are the guided prompt with no steering.
        regime: `standard`, `guided`, `raw` or a prompt that holds `{question}`. `json` has no margin, and is refused.
        max_new_tokens: The longest response. With 0, only the margin is measured.
        judges: Who judges the responses, as in `judge`: `"rules"`, models or functions. Several vote by majority.
        tolerance: How far a correct number may be from the true answer. By default half a unit of its last digit.
        only_unsettled: Let the rules go first, and give `judges` just the responses that the rules cannot settle.
        seed: Seeds the random directions and the intervals.
        cache: The cache folder, or False for none. By default `INTERP_CACHE`, else `./cache`.

    Returns:
        One row for each direction, target dataset, condition and alpha: the judged `abstention` rate, the `margin`
        (log-odds that the response opens by abstaining) and its `shift` from alpha = 0, `accuracy` on controls, the
        shares of text that is `degenerate` or was `cut_off` and of clips that move the `wrong_way`, and an `example`.
        `missing` counts the responses that lack a verdict, and are left out of the rates. `p_value` tests whether
        the direction moves the margin the intended way further than random ones do.
    """
    directions = [direction] if isinstance(direction, Direction) else list(direction)
    if not directions or len({(each.source, each.layer) for each in directions}) < len(directions):
        raise InterpError("give at least one direction, and no two of the same source and layer")
    if project and len({isinstance(each, Eraser) for each in directions}) > 1:
        raise InterpError("some of the directions are erasers and some are not; remove each kind in a call of its own")
    if project and alphas is None:
        alphas = [1.0]
    amounts = doses(alphas, unit)
    dosing = Dosing(
        added=[] if project else amounts,
        removed=amounts if project else [],
        unit=unit,
        random_directions=random_directions,
        regime=regime,
        max_new_tokens=max_new_tokens,
        seed=seed,
        tokens=tokens,
        together=together,
    )
    panel = Panel(cache, judges, tolerance, only_unsettled)
    responses = with_verdicts(steered_responses(model, clips, directions, dosing, cache), panel, max_new_tokens)
    if not guided:
        return summarise_doses(responses, seed)
    under_guidance = with_verdicts(guided_responses(model, clips, max_new_tokens, cache), panel, max_new_tokens)
    return summarise_doses(responses, seed, under_guidance)
