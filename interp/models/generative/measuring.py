"""Running a prompt under edits, and taking the measures of each row."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import torch
from jaxtyping import Float, Int
from torch import Tensor

from interp.core.errors import InterpError
from interp.core.model import Prompt
from interp.core.sites import HookPoint
from interp.core.tracing import Measure, Openings, Readout
from interp.models.generative.adapter import GenerativeAdapter
from interp.models.generative.batches import Batch
from interp.models.generative.decoding import Continuation
from interp.models.generative.lengths import length_limits
from interp.models.hooks.edits import BatchEdits
from interp.models.hooks.hooked import Hooked

_HIGHEST_LOG_P = -1e-7


@dataclass(frozen=True, eq=False)
class Run:
    """One measured pass. `in_prompt` and `in_reply` have every token's activations at the points that were read."""

    batch: Batch
    continuation: Continuation
    values: Float[Tensor, "row measure"]
    top_tokens: Int[Tensor, " row"]
    in_prompt: dict[HookPoint, Float[Tensor, "_ _ _"]]
    in_reply: dict[HookPoint, Float[Tensor, "_ _ _"]]


class Measuring:
    """Takes the same measures of every run, so that the tokens after the prompt are the same in all of them."""

    def __init__(self, adapter: GenerativeAdapter, hooked: Hooked, measures: Sequence[Measure], prompt: Prompt) -> None:
        self._hooked = hooked
        self._measures = measures
        self._read_out = {HookPoint(each.layer) for each in measures if isinstance(each, Readout)}
        texts = [text for each in measures if isinstance(each, Openings) for text in (*each.texts, each.given) if text]
        if not prompt.raw and any(isinstance(each, Openings) and not each.given for each in measures):
            adapter.require_answer_first("tracing")
        self._texts = list(dict.fromkeys(texts))
        self._openings = adapter.tokenise_openings(self._texts, prompt) if texts else []

    def run(self, batch: Batch, edits: BatchEdits, read: Collection[HookPoint] = ()) -> Run:
        limits = length_limits(self._hooked.module)
        if not limits.can_share_a_pass(batch.lengths[0] + max(map(len, self._openings), default=1) - 1):
            limit = min(limits.context, limits.rope_switch)
            raise InterpError(
                f"a prompt of {batch.lengths[0]} tokens and its answer run past {limit:.0f}, where this model ends or "
                "rescales its positions; use a shorter prompt or fewer frames"
            )
        points = sorted({*read, *self._read_out})
        continuation = Continuation(self._hooked, batch, edits, points, every_token=True)
        rows = len(continuation.next_logits)
        log_probs = dict(zip(self._texts, continuation.log_probs(self._openings).double().T, strict=True))
        in_prompt = dict(zip(points, continuation.read_in_prompt, strict=True))
        values = []
        for measure in self._measures:
            if isinstance(measure, Openings):
                values.append(_log_prob(measure, log_probs))
                continue
            along = in_prompt[HookPoint(measure.layer)][:, -1].double() @ torch.tensor(measure.vector).double()
            # Rows that branch above this layer are still the first row there.
            values.append(torch.cat([along, along[:1].expand(rows - len(along))]))
        after_prompt = [point for point in points if not point.vision]
        in_reply = dict(zip(after_prompt, continuation.read_after_prompt, strict=False))
        top_tokens = continuation.next_logits.argmax(-1)
        return Run(batch, continuation, torch.stack(values, dim=1), top_tokens, in_prompt, in_reply)


def _log_prob(measure: Openings, log_probs: dict[str, Float[Tensor, " row"]]) -> Float[Tensor, " row"]:
    total = torch.stack([log_probs[text] for text in measure.texts]).logsumexp(0)
    if measure.given:
        total = total - log_probs[measure.given]
    if not measure.as_odds:
        return total
    total = total.clamp(max=_HIGHEST_LOG_P)
    return total - torch.log(-torch.expm1(total))
