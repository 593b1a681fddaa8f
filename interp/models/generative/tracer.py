"""Many changes to one prompt's run, and the measures of each."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import cast

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from interp.core.edits import EARLIER, Edit, Intervention, Knockout, Read, Replay
from interp.core.errors import InterpError
from interp.core.model import ModelInput
from interp.core.sites import HookPoint
from interp.core.tracing import Change, Lens, Measure, Outcome, Patch, PrefixLogProb, Readout
from interp.models.generative.batches import stacked
from interp.models.generative.lengths import length_limits
from interp.models.generative.model import GenerativeModel
from interp.models.generative.passes import Pass
from interp.models.hooks.edits import head_columns
from interp.models.hooks.tokens import NoSuchTokensError, from_earlier_frames, members

_HIGHEST_LOG_P = -1e-7


class Tracer:
    """One prompt that has been run, with any donor. If a change is in the vision tower, both must hold pixels."""

    def __init__(
        self,
        model: GenerativeModel,
        model_input: ModelInput,
        donor: ModelInput | None,
        changes: Sequence[Change],
        measures: Sequence[Measure],
    ) -> None:
        self._model = model
        self._input = model_input
        self._measures = measures
        of_reply = [each for each in measures if isinstance(each, PrefixLogProb)]
        if not model_input.prompt.raw and any(not each.given for each in of_reply):
            model._adapter.require_answer_first("tracing")
        # Every run takes the same measures, so that the tokens after the prompt are the same in all of them.
        self._texts = list(dict.fromkeys(text for each in of_reply for text in (*each.texts, each.given) if text))
        self._openings = model._adapter.tokenise_openings(self._texts, model_input.prompt) if self._texts else []
        self._read = Read(pooled=tuple(each.layer for each in measures if isinstance(each, Readout)))

        patched = sorted({change.point.whole for change in changes if isinstance(change, Patch)})
        self._from_pixels = any(point.vision for point in patched)
        if donor and patched:
            self._donor = _Source(self._run(donor, points=tuple(patched))[0], model)
        lensed = tuple(HookPoint(change.layer) for change in changes if isinstance(change, Lens))
        # The vision tower is read for its number of tokens.
        read = {"points": tuple(patched[:1])} if self._from_pixels else {"points": lensed, "tokens": "last+reply"}
        run, values = self._run(model_input, **read)
        self._own = _Source(run, model)
        (self.plain,) = self._outcomes(run, values)

    def _run(
        self, model_input: ModelInput, own: Sequence[Intervention] = (), **read: object
    ) -> tuple[Pass, Float[Tensor, "row measure"]]:
        longest = max(map(len, self._openings), default=1)
        wanted = replace(self._read, **read)  # type: ignore[arg-type]
        run = self._model.forward([model_input], own, wanted, longest, self._from_pixels)
        limits = length_limits(self._model._hooked.module)
        if not limits.can_share_a_pass((length := len(run.rows[0].ids)) + longest - 1):
            raise InterpError(
                f"a prompt of {length} tokens and its answer run past {min(limits.context, limits.rope_switch):.0f}, "
                "where this model ends or rescales its positions; use a shorter prompt or fewer frames"
            )
        log_probs = dict(zip(self._texts, run.log_probs(self._openings).double().T, strict=True))
        values = [
            _log_prob(each, log_probs)
            if isinstance(each, PrefixLogProb)
            else run.pooled[:, wanted.pooled.index(each.layer), 0].double() @ torch.tensor(each.vector).double()
            for each in self._measures
        ]
        return run, torch.stack(values, dim=1)

    def _outcomes(self, run: Pass, values: Float[Tensor, "row measure"]) -> list[Outcome]:
        top_tokens = self._model._adapter.tokenizer.batch_decode(run.next_logits.argmax(-1, keepdim=True).tolist())
        return list(map(Outcome, map(tuple, values.tolist()), top_tokens))

    def outcomes(self, changes: Sequence[Change], by_gradient: bool = False) -> list[Outcome]:
        if by_gradient:
            return self._estimates(cast(Sequence[Patch], changes))
        outcomes: dict[Change, Outcome] = {None: self.plain}
        edits = {}
        for change in filter(None, changes):
            try:
                edits[change] = (self._edit(change),)
            except NoSuchTokensError as error:
                outcomes[change] = Outcome(problem=str(error))
        if edits:
            outcomes.update(zip(edits, self._outcomes(*self._run(self._input, list(edits.values()))), strict=True))
        return [outcomes[change] for change in changes]

    def _estimates(self, patches: Sequence[Patch]) -> list[Outcome]:
        """The outcomes of patches to first order, from one pass.

        It makes every patch as x ← x + w · (the donor's − x), with each w at 0. So nothing changes, and a measure's
        derivative by a patch's w is that patch's effect. The heads of a layer have a w each.
        """
        outcomes = {}
        weights = {}
        edits = []
        for patch in patches:
            whole = replace(patch, point=patch.point.whole)
            try:
                if whole not in weights:
                    donors = Replay(self._from_donor(whole))
                    parts = self._model._hooked.stack(patch.point.vision).parts(whole.point.component)
                    weights[whole] = torch.zeros(parts, requires_grad=True)
                    edits.append(Edit(whole.point, partial(_nudged, donors, weights[whole]), patch.tokens))
            except NoSuchTokensError as error:
                outcomes[patch] = Outcome(problem=str(error))
        if not edits:
            return [outcomes[patch] for patch in patches]
        with torch.enable_grad(), _saving_on_the_host(self._model._hooked.module):
            (values,) = self._run(self._input, [tuple(edits)])[1]
            slopes = [dict(zip(weights, _gradients(value, list(weights.values())), strict=True)) for value in values]
        for patch in set(patches) - set(outcomes):
            heads = slice(None) if patch.point.head is None else patch.point.head
            effects = [float(each[replace(patch, point=patch.point.whole)][heads].sum()) for each in slopes]
            outcomes[patch] = Outcome(tuple(map(sum, zip(self.plain.values, effects, strict=True))))
        return [outcomes[patch] for patch in patches]

    def _edit(self, change: Patch | Knockout | Lens) -> Edit | Knockout:
        if isinstance(change, Patch):
            return Edit(change.point, Replay(self._from_donor(change)), change.tokens)
        if isinstance(change, Lens):
            values = self._own.activations[HookPoint(change.layer)]
            return Edit(self._model._hooked.residuals[-1], Replay(values), "last+reply")
        self._own.in_prompt(change.tokens)
        if change.keys != EARLIER:
            self._own.in_prompt(change.keys)
        elif not from_earlier_frames(self._own.masks, change.tokens).any():
            raise NoSuchTokensError(f"the tokens of {change.tokens!r} are those of the first frame too")
        return change

    def _from_donor(self, patch: Patch) -> Float[Tensor, "token d"]:
        own, donors = (each.in_prompt(patch.tokens, patch.point.vision) for each in (self._own, self._donor))
        if own.sum() != donors.sum():
            fewer, more = sorted((int(own.sum()), int(donors.sum())))
            raise NoSuchTokensError(f"twins with {fewer} and {more} {patch.tokens!r} tokens cannot be aligned")
        values = self._donor.activations[patch.point.whole]
        chosen = torch.cat([donors, members(None, patch.tokens, len(values) - len(donors))[0]])
        columns = head_columns(patch.point, values.shape[1], self._model._hooked.stack(patch.point.vision).heads)
        return values[:, columns][chosen]


class _Source:
    """What is kept of an unchanged run: its token groups, and what was read."""

    def __init__(self, run: Pass, model: GenerativeModel) -> None:
        self.activations = run.activations(0)
        self.masks = stacked(model._adapter, model._hooked.module, run.rows, [0]).masks

    def in_prompt(self, tokens: str, vision: bool = False) -> Bool[Tensor, " token"]:
        """Mark a group's tokens in the prompt or the vision tower, and raise if it has none there or in the reply."""
        length = len(self.activations[min(self.activations)]) if vision else self.masks["prompt"].shape[1]
        chosen = members(self.masks, tokens, length, vision)[0]
        if not chosen.any() and not members(None, tokens, 1):
            raise NoSuchTokensError(f"the prompt has no {tokens!r} tokens")
        return chosen


def _log_prob(measure: PrefixLogProb, log_probs: dict[str, Float[Tensor, " row"]]) -> Float[Tensor, " row"]:
    total = torch.stack([log_probs[text] for text in measure.texts]).logsumexp(0)
    if measure.given:
        total = total - log_probs[measure.given]
    if not measure.as_odds:
        return total
    total = total.clamp(max=_HIGHEST_LOG_P)
    return total - torch.log(-torch.expm1(total))


def _nudged(
    donors: Callable[[Tensor], Tensor], weights: Float[Tensor, " part"], values: Float[Tensor, "token d"]
) -> Float[Tensor, "token d"]:
    steps = (donors(values) - values.detach()).unflatten(1, (len(weights), -1))
    return values + (steps * weights.to(values.device)[:, None]).flatten(1)


def _gradients(result: Float[Tensor, ""], weights: list[Tensor]) -> Sequence[Tensor]:
    if not result.requires_grad:  # It was read below all the patches.
        return [torch.zeros_like(each) for each in weights]
    return torch.autograd.grad(result, weights, retain_graph=True, materialize_grads=True)


@contextmanager
def _saving_on_the_host(module: torch.nn.Module) -> Iterator[None]:
    """Keep what a backward pass needs in main memory. For a long video it is twice the size of an 8B model."""
    weights = {each.data_ptr() for each in module.parameters()}

    def pack(tensor: Tensor) -> tuple[Tensor, torch.device]:
        return tensor.detach() if tensor.data_ptr() in weights else tensor.detach().cpu(), tensor.device

    with torch.autograd.graph.saved_tensors_hooks(pack, lambda packed: packed[0].to(packed[1])):
        yield
