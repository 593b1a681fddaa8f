"""How a generative model scores classes, so that neither a name's length nor its familiarity decides.

    logit = log P(class | the clip) − log P(class | the same prompt with grey frames)

P is the chance of the class's text when the response is held to the classes' texts, as in constrained decoding: only a
token at which texts part has a cost, and there the tokens on offer share all the probability.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Float
from scipy.special import logsumexp

from interp.core.classes import Classes
from interp.core.model import ModelInput
from interp.models.generative.adapter import GenerativeAdapter
from interp.models.generative.passes import Pass

Tokens = tuple[int, ...]

_OPENINGS_IN_A_PASS = 64


class ClassScorer:
    """Scores the classes after any number of prompts."""

    def __init__(
        self,
        adapter: GenerativeAdapter,
        forward: Callable[..., Pass],
        greyed: Callable[..., ModelInput],
        classes: Classes,
    ) -> None:
        adapter.require_answer_first("class logits")
        self._greyed = greyed
        self._forward = forward
        count = len(classes.templates)
        self._choices = [_Choice(adapter, classes.texts[template::count]) for template in range(count)]
        self._openings = list(dict.fromkeys(each for choice in self._choices for each in choice.openings))
        self._priors: dict[object, Float[np.ndarray, " label"]] = {}
        self.longest = max(map(len, self._openings), default=1)

    def logits(self, model_input: ModelInput, run: Pass) -> Float[np.ndarray, " label"]:
        """Score a prompt that has been run. One with no video has nothing to grey out, and gets log P alone."""
        log_probs = self._log_probs(run)
        if model_input.frames is None:
            return log_probs
        key = model_input.prompt, model_input.frames.shape  # A clip's static repeats share it.
        if key not in self._priors:
            self._priors[key] = self._log_probs(self._forward([self._greyed(model_input)], new_tokens=self.longest))
        return log_probs - self._priors[key]

    def _log_probs(self, run: Pass) -> Float[np.ndarray, " label"]:
        of_opening: dict[Tokens, float] = {}
        for start in range(0, len(self._openings), _OPENINGS_IN_A_PASS):
            part = self._openings[start : start + _OPENINGS_IN_A_PASS]
            of_opening.update(zip(part, run.log_probs(part)[0].tolist(), strict=True))
        return np.mean([choice.log_probs(of_opening) for choice in self._choices], axis=0)


class _Choice:
    """A text for each class, as a tree of tokens. Each also counts with a capital, as a response is likely to start."""

    def __init__(self, adapter: GenerativeAdapter, texts: Sequence[str]) -> None:
        capitals = [text if (capital := text[:1].upper() + text[1:]) in texts else capital for text in texts]
        pairs = zip(adapter.tokenise_openings(texts), adapter.tokenise_openings(capitals), strict=True)
        self._spellings = [sorted({tuple(plain), tuple(capital)}) for plain, capital in pairs]
        # Each start of a text leads to that start and one more token, or to itself where the text ends.
        branches: dict[Tokens, set[Tokens]] = defaultdict(set)
        for tokens in (each for own in self._spellings for each in own):
            for length in range(len(tokens) + 1):
                branches[tokens[:length]].add(tokens[: length + 1])
        self._forks = {start: sorted(ways) for start, ways in branches.items() if len(ways) > 1}
        self.openings = [way for ways in self._forks.values() for way in ways]

    def log_probs(self, of_opening: dict[Tokens, float]) -> Float[np.ndarray, " label"]:
        """Give each class's log-probability, from those that a free response starts with each of the `openings`."""
        steps: dict[tuple[Tokens, Tokens], float] = {}
        for start, ways in self._forks.items():
            values = np.array([of_opening[way] for way in ways])
            if ways[0] == start:  # A text that ends here gets whatever does not go on into a longer one.
                values[0] += np.log(max(1 - np.exp(values[1:] - values[0]).sum(), 1e-6))
            steps.update(zip(((start, way) for way in ways), values - logsumexp(values), strict=True))

        def along(tokens: Tokens) -> float:
            return sum(steps.get((tokens[:length], tokens[: length + 1]), 0.0) for length in range(len(tokens) + 1))

        return np.array([np.logaddexp.reduce([along(tokens) for tokens in own]) for own in self._spellings])
