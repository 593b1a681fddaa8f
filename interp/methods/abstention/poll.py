"""Putting prompts to a model judge, and collecting its votes."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from interp.compute.completions import completions
from interp.core.clips import Clip, ClipSet
from interp.core.errors import InterpWarning
from interp.core.files import Cache
from interp.core.model import Completion, Decoding, Model
from interp.methods.abstention.judge_prompts import read_choice
from interp.methods.abstention.responses import REFUSED

_LOCAL_DECODING = Decoding(max_new_tokens=512, temperature=0.0)
# An endpoint counts hidden reasoning too, and a judge that runs out before its verdict loses the vote.
_REMOTE_DECODING = Decoding(max_new_tokens=4096, temperature=0.0)


@dataclass
class Poll:
    """Puts prompts to model judges. `failures` counts the votes that were lost, other than by a refusal."""

    cache: Cache
    failures: int = 0

    def choices(self, model: Model, prompts: Sequence[str], words: Sequence[str]) -> Float[np.ndarray, " prompt"]:
        """Return the index of the word that the judge picks for each prompt; NaN for an empty prompt or a lost vote."""
        responses = self._responses(model, list(dict.fromkeys(filter(None, prompts))))
        picked = {
            prompt: None if response.finish == REFUSED else read_choice(response.text, words)
            for prompt, response in responses.items()
        }
        lost = [response for prompt, response in responses.items() if picked[prompt] is None]
        if lost:
            self.failures += sum(response.finish != REFUSED for response in lost)
            cause = lost[0].problem if lost[0].finish == "failed" else f"{lost[0].finish}: {lost[0].text[:80]!r}"
            warnings.warn(
                f"the judge {model.identity.name} gave no readable verdict on {len(lost)} of {len(responses)} texts "
                f"({cause}); those votes are missing",
                InterpWarning,
                stacklevel=5,
            )
        return np.array([picked.get(prompt) for prompt in prompts], float)

    def _responses(self, model: Model, prompts: Sequence[str]) -> dict[str, Completion]:
        if not prompts:
            return {}
        clips = ClipSet(Clip(str(number), question=prompt) for number, prompt in enumerate(prompts))
        decoding = _LOCAL_DECODING if model.sites else _REMOTE_DECODING
        return dict(zip(prompts, completions(model, clips, "{question}", decoding, [], self.cache), strict=True))
