"""The judges of a run, and their verdicts. Every study that judges text does it through a `Panel`."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from interp.core.errors import InterpError
from interp.core.files import Cache
from interp.core.model import Generates, Model
from interp.methods.abstention import judge_prompts
from interp.methods.abstention.options import RULES
from interp.methods.abstention.poll import Poll
from interp.methods.abstention.responses import split_reasoning
from interp.methods.abstention.rules.verdicts import judge_by_rules
from interp.models.loading import load

Judge = Callable[[str, str, str], Any]
_Case = tuple[str, str, str]
"""What a judge sees: a question, its true answer (empty for a void) and a response."""


@dataclass
class Panel:
    """One judge or several, with the arguments of `interp.judge`, and any `sorter` of confabulations."""

    cache: Cache
    judges: Sequence[Model | str | Judge] = (RULES,)
    tolerance: float | None = None
    only_unsettled: bool = False
    sorter: Model | None = None

    def __post_init__(self) -> None:
        self.poll = Poll(self.cache)
        if not self.judges or any(isinstance(each, str) and each != RULES for each in self.judges):
            raise InterpError(f"judges is {list(self.judges)}; give {RULES!r}, models from interp.load, or functions")
        if self.tolerance is not None and not 0 <= self.tolerance < math.inf:
            raise InterpError(f"tolerance is {self.tolerance}; give how far a number may be off, as 0 or more")
        if self.only_unsettled and all(each == RULES for each in self.judges):
            raise InterpError(
                "only the unsettled responses are to be passed on, but the rules are the only judge; add one"
            )

    @property
    def models(self) -> list[Model]:
        return [each for each in (*self.judges, self.sorter) if isinstance(each, Model)]

    @property
    def names(self) -> list[str]:
        """The judges, as run.json and a report name them."""
        return [each.identity.name if isinstance(each, Model) else str(each) for each in self.judges]

    def without_endpoints(self) -> "Panel":
        """The panel of one job of an array. It may have no network, and two jobs could pay for the same vote."""
        kept = [each for each in self.judges if not isinstance(each, Model) or each.sites]
        return replace(self, judges=kept) if any(each != RULES for each in kept) else Panel(self.cache)

    def verdicts(self, cases: Sequence[_Case], readable: Bool[np.ndarray, " row"]) -> pd.DataFrame:
        """Return `abstained`, `correct`, each vote if there are several judges, and `unsettled`, a row a case.

        A verdict is 1, 0 or NaN. Text that is not `readable` goes to no judge, and neither abstains nor is correct.
        """
        has_truth = np.array([bool(truth) for _, truth, _ in cases])
        by_rules = np.zeros((3, len(cases)))
        if self.only_unsettled or RULES in self.judges:
            by_rules[:, readable] = _rule_verdicts(list(compress(cases, readable)), self.tolerance)
        unsettled = by_rules[2] == 1
        asked = unsettled if self.only_unsettled else readable

        # Each judge's votes, [judge, row], are those of the rules on the rows that it is not asked about.
        abstained = np.tile(by_rules[0], (len(self.judges), 1))
        correct = np.tile(by_rules[1], (len(self.judges), 1))
        for seat, member in enumerate(self.judges):
            if not isinstance(member, str):
                votes = _votes(member, list(compress(cases, asked)), self.tolerance, self.poll)
                abstained[seat, asked], correct[seat, asked] = votes
                vote_lost = np.isnan(abstained[seat]) | (has_truth & np.isnan(correct[seat]))
                unsettled = unsettled & vote_lost
        correct[:, ~has_truth] = np.nan

        columns = {"abstained": majority(abstained), "correct": majority(correct)}
        columns["correct"][has_truth & (columns["abstained"] == 1)] = 0
        if len(self.judges) > 1:
            settled_by_rules = readable & ~asked
            for seat in range(len(self.judges)):
                columns[f"abstained_{seat + 1}"] = np.where(settled_by_rules, np.nan, abstained[seat])
                columns[f"correct_{seat + 1}"] = np.where(settled_by_rules, np.nan, correct[seat])
        return pd.DataFrame(columns).assign(unsettled=unsettled)


def load_panel(options: Any, cache: Cache, device: str | None = None) -> Panel:
    """Return the panel that a study's options name. No weights load until a vote is not in the cache."""
    judges = [name if name == RULES else _load_judge(name, cache, device) for name in options.judges]
    sorter = _load_judge(name, cache, device) if (name := getattr(options, "sort_with", None)) else None
    return Panel(cache, judges, getattr(options, "tolerance", None), options.only_unsettled, sorter)


def _load_judge(name: str, cache: Cache, device: str | None) -> Model:
    model = load(name, device=device, cache=cache)
    if not isinstance(model, Generates):
        raise InterpError(f"{model.identity.name} does not generate text, so it cannot judge; name a language model")
    return model


def _rule_verdicts(cases: Sequence[_Case], tolerance: float | None) -> Float[np.ndarray, "3 row"]:
    """Return the rules' `abstained`, `correct` and `unsettled`. Cases that recur are judged once."""
    verdicts = {case: judge_by_rules(*case, tolerance) for case in dict.fromkeys(cases)}
    return np.array([verdicts[case] for case in cases], float).reshape(-1, 3).T


def _votes(
    member: Model | Judge, cases: Sequence[_Case], tolerance: float | None, poll: Poll
) -> Float[np.ndarray, "2 row"]:
    """Return one judge's votes on `abstained` and `correct`. It is shown no reasoning."""
    finals = [(question, truth, split_reasoning(response)[1]) for question, truth, response in cases]
    if not isinstance(member, Model):
        return _function_votes(member, finals)
    on_abstention = [judge_prompts.abstention_prompt(question, final) for question, _, final in finals]
    on_correctness = [
        judge_prompts.correctness_prompt(question, truth, final, tolerance) if truth else ""
        for question, truth, final in finals
    ]
    return poll.choices(member, on_abstention + on_correctness, judge_prompts.NO_YES).reshape(2, -1)


def _function_votes(function: Judge, cases: Sequence[_Case]) -> Float[np.ndarray, "2 row"]:
    verdicts = [function(*case) for case in cases]
    for verdict in verdicts:
        if np.shape(verdict) != (2,) or any(vote is pd.NA or vote not in (True, False, None) for vote in verdict):
            raise InterpError(f"a judge gave {verdict!r}; it must give (abstained, correct), each True, False or None")
    return np.array(verdicts, float).reshape(-1, 2).T


def majority(votes: Float[np.ndarray, "judge item"]) -> Float[np.ndarray, " item"]:
    """Return the vote that most of the judges who voted gave, or NaN for a tie or where none voted."""
    ayes = (votes == 1).sum(axis=0)
    noes = (votes == 0).sum(axis=0)
    return np.where(ayes == noes, np.nan, ayes > noes)


def agreement(votes: Float[np.ndarray, "judge item"]) -> dict[str, float]:
    """Measure unanimity and Fleiss' κ over the items on which every judge voted.

    κ = (observed − chance) / (1 − chance). `observed` is the share of pairs of judges that agree on an item, and
    `chance` is p² + (1 − p)², where p is the share of ayes among all votes. κ is NaN if all votes are the same.
    """
    judges = len(votes)
    complete = ~np.isnan(votes).any(axis=0)
    ayes = votes[:, complete].sum(axis=0)
    if not len(ayes):
        return {"items": 0, "unanimity": np.nan, "kappa": np.nan}
    disagreeing_pairs = ayes * (judges - ayes)
    observed = 1 - 2 * np.mean(disagreeing_pairs) / (judges * (judges - 1))
    aye_share = ayes.mean() / judges
    chance = aye_share**2 + (1 - aye_share) ** 2
    kappa = (observed - chance) / (1 - chance) if chance < 1 else np.nan
    return {"items": len(ayes), "unanimity": float(np.mean(disagreeing_pairs == 0)), "kappa": float(kappa)}
