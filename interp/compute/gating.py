"""A gate at work: a pass that reads, a score, and then generation."""

from collections.abc import Sequence
from dataclasses import replace

from interp.core.edits import Read
from interp.core.errors import InterpError
from interp.core.model import GATED_RESPONSE, Completion, Decoding, ModelInput, PromptGate
from interp.core.sites import HookPoint
from interp.core.token_activations import word_at
from interp.models.generative.model import GenerativeModel


def gated_completions(
    model: GenerativeModel, gate: PromptGate, inputs: Sequence[ModelInput], decoding: Decoding, seeds: Sequence[int]
) -> list[Completion]:
    """A prompt that the gate stops generates nothing, unless the gate has edits under which it runs again."""
    point, tokens = HookPoint(gate.layer), gate.site.tokens or "all"
    read = Read(points=(point,), tokens=tokens) if gate.over_tokens else Read(pooled=(gate.layer,))
    run = model.forward(inputs, read=read, new_tokens=decoding.max_new_tokens)
    if gate.over_tokens:
        if not all(row.members(tokens).any() for row in run.rows):
            raise InterpError(f"the gate reads the tokens {tokens!r}, and a prompt has none; give it what it lacks")
        decisions = [gate._decide(run.activations(row)[point].numpy()) for row in range(len(inputs))]
        texts = [model.token_texts(row.ids[row.members(tokens)]) for row in run.rows]
        words = [word_at(own, each.token) for own, each in zip(texts, decisions, strict=True)]
    else:
        decisions = list(map(gate._decide, run.pooled[:, :, model.sites.index(gate.site)].numpy()))
        words = [""] * len(inputs)
    passed = [row for row, each in enumerate(decisions) if not each.stopped]
    given = dict(zip(passed, model.responses(run, decoding, seeds, passed), strict=True))
    del run
    if gate.edits and (stopped := [row for row in range(len(inputs)) if row not in given]):
        steered = model.with_((*model.edits, *gate.edits), None)
        run = steered.forward([inputs[row] for row in stopped], new_tokens=decoding.max_new_tokens)
        given.update(zip(stopped, steered.responses(run, decoding, [seeds[row] for row in stopped]), strict=True))
    abstention = Completion(GATED_RESPONSE, "gated")
    return [
        replace(given.get(row, abstention), gate_score=each.score, covered=each.covered, gate_word=words[row])
        for row, each in enumerate(decisions)
    ]
