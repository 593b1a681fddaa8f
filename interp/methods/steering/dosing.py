"""Running a plan of doses, and measuring each response."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from interp.core.clips import Clip, ClipSet
from interp.core.errors import InterpError, require_at_least, require_choice
from interp.core.files import Cache
from interp.core.model import Completion, Model
from interp.core.reasoning import THINK
from interp.core.requirements import require_conditions
from interp.core.sites import token_groups
from interp.methods.abstention.panel import Panel
from interp.methods.abstention.responses import DEGENERATE, flag, says_something
from interp.methods.abstention.rules.verdicts import ABSTAINING_OPENINGS
from interp.methods.probing.direction import Direction, require_nonzero
from interp.methods.steering.erasure import Eraser
from interp.methods.steering.responses import responses_to_steers
from interp.methods.steering.steer import ERASED, REMOVED, UNITS, Steer, random_like

DEFAULT_ALPHAS = {"relative": (0.0, 0.1, 0.2, 0.4), "absolute": (0.0, 2.0, 5.0, 10.0)}
# float32 log-probabilities cannot tell a probability from 1 more finely than this.
_HIGHEST_LOG_P = -1e-7


def doses(alphas: Sequence[float] | None, unit: str) -> list[float]:
    """Return the alphas, or the unit's defaults, in rising order from 0."""
    require_choice("unit", unit, UNITS)
    chosen = sorted({0.0, *map(float, DEFAULT_ALPHAS[unit] if alphas is None else alphas)})
    if not all(0 <= alpha < math.inf for alpha in chosen):
        raise InterpError(f"alphas are {chosen}; give finite sizes of 0 or more (the condition sets the sign)")
    return chosen


@dataclass(frozen=True, kw_only=True)
class Dosing:
    """A plan for each direction: the alphas that are `added`, in `unit`, and the shares of it that are `removed`.

    With `together`, a source's directions are dosed at once. `tokens` is the token group that is edited. By default a
    direction is added on all tokens, and removed from those that it was read at: other tokens lie elsewhere along it,
    so to move them to its mean would be a push.
    """

    added: Sequence[float]
    removed: Sequence[float]
    unit: str
    random_directions: int
    regime: str
    max_new_tokens: int
    seed: int
    tokens: str | None = None
    together: bool = False

    def __post_init__(self) -> None:
        require_at_least("random_directions", self.random_directions, 0)
        require_at_least("max_new_tokens", self.max_new_tokens, 0)
        require_at_least("seed", self.seed, 0)
        require_margin(self.regime)
        if self.tokens is not None:
            token_groups(self.tokens)


def require_margin(regime: str) -> None:
    if regime == "json":
        raise InterpError(
            "a JSON response opens with a brace, so it has no abstention margin; use 'standard' or 'guided'"
        )


@dataclass(frozen=True, eq=False)
class _Arm:
    """One dose of a source's direction (`draw` 0), or of one of the random directions beside it (1 and up)."""

    source: str
    draw: int
    directions: tuple[Direction, ...]
    alpha: float
    unit: str
    tokens: str

    def steer(self, clip: Clip) -> Steer:
        if self.unit not in UNITS:
            return Steer(self.directions, self.alpha, project=True, tokens=self.tokens)
        signed = self.alpha if clip.condition == "control" else -self.alpha
        return Steer(self.directions, signed, self.unit, tokens=self.tokens)

    def columns(self, steer: Steer) -> dict[str, object]:
        return {
            "source": self.source,
            "direction": "random" if self.draw else "void",
            "draw": self.draw,
            "layer": steer.layer,
            "alpha": self.alpha,
            "unit": self.unit,
            "added_norm": abs(steer.length),
            "tokens": self.tokens,
        }


def _arms(directions: tuple[Direction, ...], dosing: Dosing) -> list[_Arm]:
    """List the doses of one source's directions, which are given at once."""
    for direction in directions:
        require_nonzero(direction)
    source = directions[0].source
    removal = ERASED if isinstance(directions[0], Eraser) else REMOVED
    # One seed gives every layer the same random vector, so that its pushes add up as those of similar directions do.
    random = zip(*(random_like(each, dosing.random_directions, dosing.seed) for each in directions), strict=True)
    added_on, removed_from = dosing.tokens or "all", dosing.tokens or directions[0].site.tokens or "all"
    arms = []
    for draw, pushed in enumerate([directions, *random]):
        arms += [_Arm(source, draw, pushed, alpha, dosing.unit, added_on) for alpha in dosing.added]
        arms += [_Arm(source, draw, pushed, share, removal, removed_from) for share in dosing.removed]
    return arms


def _given_at_once(directions: Sequence[Direction], together: bool) -> list[tuple[Direction, ...]]:
    if not together:
        return [(direction,) for direction in directions]
    sources = dict.fromkeys(direction.source for direction in directions)
    return [tuple(direction for direction in directions if direction.source == source) for source in sources]


def steered_responses(
    model: Model, clips: ClipSet, directions: Sequence[Direction], dosing: Dosing, cache: Cache
) -> pd.DataFrame:
    """Return one response for each clip, direction, random direction and alpha."""
    require_conditions(clips)
    arms = [arm for at_once in _given_at_once(directions, dosing.together) for arm in _arms(at_once, dosing)]
    steers = [[arm.steer(clip) for arm in arms] for clip in clips]
    measured = measured_responses(model, clips, steers, dosing.regime, dosing.max_new_tokens, cache)
    labels = [arm.columns(steer) for of_clip in steers for arm, steer in zip(arms, of_clip, strict=True)]
    return measured.join(pd.DataFrame(labels))


def guided_responses(model: Model, clips: ClipSet, max_new_tokens: int, cache: Cache) -> pd.DataFrame:
    """Return each clip's response to the guided prompt, with no steering."""
    return measured_responses(model, clips, [[None]] * len(clips), "guided", max_new_tokens, cache)


def measured_responses(
    model: Model,
    clips: ClipSet,
    steers: Sequence[Sequence[Steer | None]],
    regime: str,
    max_new_tokens: int,
    cache: Cache,
) -> pd.DataFrame:
    """Return a row for each clip and each of its steers, with the response and its margin."""
    responses = responses_to_steers(
        model, clips, steers, regime=regime, max_new_tokens=max_new_tokens, openings=ABSTAINING_OPENINGS, cache=cache
    )
    return pd.DataFrame(
        {
            "id": clip.id,
            "target": clip.dataset,
            "scene": clip.scene,
            "condition": clip.condition,
            "regime": regime,
            "question": clip.question,
            "answer": clip.answer,
            "response": response.text,
            "margin": _margin(response),
            "cut_off": float(response.finish == "length") if max_new_tokens and response.finish else np.nan,
        }
        for clip, of_clip in zip(clips, responses, strict=True)
        for response in of_clip
    )


def _margin(response: Completion) -> float:
    """Return log(p / (1 − p)), where p is the summed probability of the abstaining openings.

    A response that opens with reasoning has none, since its first words are a thought's.
    """
    if response.text.startswith(THINK):
        return math.nan
    log_p = min(float(logsumexp(response.opening_log_probs)), _HIGHEST_LOG_P)
    return log_p - math.log(-math.expm1(log_p))


def with_verdicts(responses: pd.DataFrame, panel: Panel, max_new_tokens: int) -> pd.DataFrame:
    """Judge a table of responses. Degenerate text neither abstains nor is correct, and what is unknown is NaN.

    `missing` marks a response that should have a verdict and lacks one.
    """
    if not max_new_tokens:
        return responses.assign(abstained=np.nan, correct=np.nan, degenerate=np.nan, missing=False)
    texts = responses["response"].tolist()
    truths = responses["answer"].where(responses["condition"] == "control", "")
    readable = np.array([says_something(text) for text in texts])
    degenerate = np.array([flag(text) in DEGENERATE for text in texts])
    verdicts = panel.verdicts(list(zip(responses["question"].tolist(), truths.tolist(), texts, strict=True)), readable)
    unsettled = verdicts.pop("unsettled")
    # A response that ends inside its reasoning has not answered yet, so its verdict is unknown.
    verdicts.loc[~readable & ~degenerate] = np.nan
    missing = verdicts["abstained"].isna() | ((truths != "") & verdicts["correct"].isna())
    return responses.join(verdicts).assign(degenerate=degenerate.astype(float), unsettled=unsettled, missing=missing)
