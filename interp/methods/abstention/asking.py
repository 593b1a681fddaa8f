"""`interp.ask`: a model's responses to the clips' questions, as a table."""

import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from interp.compute.completions import completions, temperature_label
from interp.compute.inputs import marks_for
from interp.core.arguments import public
from interp.core.clips import ClipSet
from interp.core.errors import InterpError, InterpWarning, listing, require_at_least
from interp.core.files import Cache
from interp.core.model import Completion, Decoding, Model, PromptGate
from interp.core.options import MAX_NEW_TOKENS
from interp.core.regimes import JSON, JSON_KEYS, REGIMES, prompt_text
from interp.core.seen import is_seen
from interp.methods.abstention.responses import split_reasoning

_COLUMNS = ("id", "dataset", "scene", "pair", "condition", "question", "answer")


@public
def ask(
    model: Model,
    clips: ClipSet,
    *,
    regimes: Sequence[str] | None = None,
    temperature: float = 0.0,
    top_p: float = 1.0,
    strict_json: bool = False,
    repeats: int = 1,
    max_new_tokens: int = MAX_NEW_TOKENS,
    seed: int = 0,
    cache: Cache = None,
) -> pd.DataFrame:
    """Put each clip's question to the model.

    Args:
        model: From `interp.load`.
        clips: The clips to ask about.
        regimes: How to ask. Each is `standard`, `guided`, `json`, `raw`, or a prompt that holds `{question}`. By
            default `standard`, or for a gated model the regime that its gate was fitted under.
        temperature: The sampling temperature. Decoding is greedy at 0.
        top_p: Sample only from the likeliest tokens that together have this probability.
        strict_json: Hold the responses of the regime `json` to its schema. A local model needs the extra `schema`.
        repeats: How many times to sample each response. More than one needs a temperature above 0.
        max_new_tokens: The longest response, reasoning included.
        seed: The seed for sampling.
        cache: The cache folder, or False for none. By default `INTERP_CACHE`, else `./cache`.

    Returns:
        A row for each regime, repeat and clip, not yet judged. `response` is the raw text, and `reasoning` any trace
        that came with it. `finish` is `stop`, `length` (cut off), `gated`, `refused` where an endpoint sent a refusal
        in place of a response, or `failed` where it gave no finished response. Asking again retries only the failed.
        A gated model adds its `gate_score`, whether it `covered` the clip, and `fitted_on`, which marks the clips whose
        scenes gave the gate. Scores leave those out. A gate over tokens adds the `gate_word` that gave the score, and
        one that steers says which responses were `steered`.
    """
    gate = model.gate
    if regimes is None:
        regimes = [(gate and gate.regime) or "standard"]
    decodings = decodings_by_regime(regimes, temperature, top_p, strict_json, repeats, max_new_tokens)
    if gate:
        _check_gate(gate, model, regimes)
    name = model.identity.label + model.gate_label
    parts = []
    for regime, decoding in decodings.items():
        decoded_alike = [other for other in decodings if decodings[other] == decoding]
        for repeat in range(repeats):
            given = completions(model, clips, regime, decoding, [seed, repeat], cache, decoded_alike)
            _report_failures(model, given)
            parts.append(
                clips.table[list(_COLUMNS)].assign(
                    model=name + temperature_label(given),
                    regime=regime,
                    repeat=repeat,
                    response=[completion.text for completion in given],
                    reasoning=[completion.reasoning or split_reasoning(completion.text)[0] for completion in given],
                    finish=[completion.finish for completion in given],
                    gate_score=np.array([completion.gate_score for completion in given], float),
                    covered=[completion.covered for completion in given],
                    gate_word=[completion.gate_word for completion in given],
                )
            )
    responses = pd.concat(parts, ignore_index=True)
    if gate is None:
        return responses.drop(columns=["gate_score", "covered", "gate_word"])
    seen = clips.column("id")[is_seen(clips, marks_for(model, clips, cache), gate.fitted_on)]
    if len(seen):
        message = f"the gate was fitted on the scenes of {listing(seen, 3)}, so scores leave those clips out"
        warnings.warn(message, InterpWarning, stacklevel=3)
    responses["fitted_on"] = responses["id"].isin(seen)
    if gate.edits:
        responses["steered"] = (responses["gate_score"] > gate.threshold) & responses["covered"]
    return responses if gate.over_tokens else responses.drop(columns="gate_word")


def _check_gate(gate: PromptGate, model: Model, regimes: Sequence[str]) -> None:
    gate.require_fits(model.identity)  # Weights in memory may have changed since the gate was put on.
    for regime in regimes:
        if regime != gate.regime:
            message = (
                f"the gate was calibrated under the regime {gate.regime!r}, so its rate does not hold for {regime!r}"
            )
            warnings.warn(message, InterpWarning, stacklevel=4)


def decodings_by_regime(
    regimes: Sequence[str], temperature: float, top_p: float, strict_json: bool, repeats: int, max_new_tokens: int
) -> dict[str, Decoding]:
    """How `ask` decodes under each regime. Raises for options that it cannot take."""
    if not regimes:
        raise InterpError(f"no regime is given; choose from {listing(REGIMES)}, or give a text with {{question}}")
    # Making a prompt is what checks a regime.
    for regime in regimes:
        prompt_text(regime, "")
    decoding = Decoding(max_new_tokens, float(temperature), float(top_p))
    require_at_least("repeats", repeats, 1)
    if repeats > 1 and not temperature:
        raise InterpError("greedy decoding gives the same response each time; set a temperature, or leave repeats at 1")
    decodings = dict.fromkeys(regimes, decoding)
    if strict_json:
        if JSON not in decodings:
            raise InterpError(
                "strict_json applies to the regime json, which is not asked for; add it, or leave this out"
            )
        decodings[JSON] = replace(decoding, json_keys=JSON_KEYS)
    return decodings


def _report_failures(model: Model, given: Sequence[Completion]) -> None:
    problems = [completion.problem for completion in given if completion.finish == "failed"]
    cause = next(filter(None, problems), "")
    message = f"{model.identity.name} gave no reply for {len(problems)} of {len(given)} clips ({cause})"
    if len(problems) == len(given) or "" in problems:
        raise InterpError(
            f"{message}; mend that, or check the address and the key, then run again: finished responses are kept"
        )
    if problems:
        warnings.warn(f"{message}; they count as missing, and running again retries them", InterpWarning, stacklevel=3)
