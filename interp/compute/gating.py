"""A gate at work: a pass that reads, a score, and then generation."""

from collections.abc import Sequence
from dataclasses import replace

from interp.core.edits import Read
from interp.core.model import GATED_RESPONSE, Completion, Decoding, ModelInput, PromptGate
from interp.models.generative.model import GenerativeModel


def gated_completions(
    model: GenerativeModel, gate: PromptGate, inputs: Sequence[ModelInput], decoding: Decoding, seeds: Sequence[int]
) -> list[Completion]:
    """A prompt that the gate stops generates nothing, unless the gate has edits under which it runs again."""
    run = model.forward(inputs, read=Read(pooled=(gate.layer,)), new_tokens=decoding.max_new_tokens)
    scores = gate.scores(run.pooled[:, 0, model.sites.index(gate.site)].numpy()).tolist()
    passed = [row for row, score in enumerate(scores) if score <= gate.threshold]
    given = dict(zip(passed, model.responses(run, decoding, seeds, passed), strict=True))
    del run
    if gate.edits and (stopped := [row for row in range(len(inputs)) if row not in given]):
        steered = model.with_((*model.edits, *gate.edits), None)
        run = steered.forward([inputs[row] for row in stopped], new_tokens=decoding.max_new_tokens)
        given.update(zip(stopped, steered.responses(run, decoding, [seeds[row] for row in stopped]), strict=True))
    abstention = Completion(GATED_RESPONSE, "gated")
    return [replace(given.get(row, abstention), gate_score=score) for row, score in enumerate(scores)]
