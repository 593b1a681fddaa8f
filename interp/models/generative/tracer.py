"""Many changes to one prompt's run, each of which recomputes only the tokens and the layers that it can reach."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from interp.core.edits import Edit, MaskAttention, Replace
from interp.core.model import ModelInput
from interp.core.sites import HookPoint
from interp.core.tracing import Change, Knockout, Lens, Measure, Outcome, Patch
from interp.models.generative.adapter import GenerativeAdapter
from interp.models.generative.batches import Batch, pixel_batch, single_prompt_batch, stacked
from interp.models.generative.measuring import Measuring, Run
from interp.models.generative.prefixes import reusable_length
from interp.models.hooks.attribution import Attribution
from interp.models.hooks.edits import BatchEdits
from interp.models.hooks.hooked import Hooked
from interp.models.hooks.tokens import NoSuchTokensError, members


@dataclass(frozen=True)
class _Pass:
    """How some changes can run together.

    They share a prefix of `start` tokens. If `staggered`, each branches off at its own layer, and else all at the
    lowest of them. With `copies`, each has its own row from the input on. A change in the vision tower runs `alone`.
    """

    start: int
    staggered: bool = False
    copies: bool = False
    alone: Change = None


class PromptTracer:
    """Implements `interp.core.tracing.Tracer`. `shared_blocks` attend with the keys and values of blocks below."""

    def __init__(
        self,
        adapter: GenerativeAdapter,
        hooked: Hooked,
        shared_blocks: range,
        inputs: tuple[ModelInput, ModelInput | None],
        changes: Sequence[Change],
        measures: Sequence[Measure],
    ) -> None:
        self._adapter = adapter
        self._hooked = hooked
        self._shared_blocks = shared_blocks
        self._input, donor = inputs
        self._measuring = Measuring(adapter, hooked, measures, self._input.prompt)
        patched = {change.point for change in changes if isinstance(change, Patch)}
        self._from_pixels = any(point.vision for point in patched)
        lensed = {HookPoint(change.layer) for change in changes if isinstance(change, Lens)}
        # The vision tower is read for its number of tokens.
        counted = {min(patched)} if self._from_pixels else set()
        self._plain = self._measuring.run(self._batch(self._input), BatchEdits(), lensed | counted)
        self._donor = self._measuring.run(self._batch(donor), BatchEdits(), patched) if donor and patched else None

    def _batch(self, model_input: ModelInput, copies: int = 1) -> Batch:
        if self._from_pixels:
            return pixel_batch(self._adapter, self._hooked.module, model_input)
        return single_prompt_batch(self._adapter, self._hooked.module, model_input, copies)

    def outcomes(self, changes: Sequence[Change]) -> list[Outcome]:
        outcomes: dict[Change, Outcome] = {None: self._outcome(self._plain, 0)}
        passes: dict[_Pass, dict[Change, tuple[Edit, ...]]] = defaultdict(dict)
        for change in filter(None, changes):
            try:
                edits = self._edits(change)
            except NoSuchTokensError as error:
                outcomes[change] = Outcome(problem=str(error))
                continue
            passes[self._pass_for(change, edits[0])][change] = edits
        for kind, together in passes.items():
            outcomes |= self._run(kind, together)
        return [outcomes[change] for change in changes]

    def estimates(self, patches: Sequence[Patch]) -> list[Outcome]:
        outcomes = {}
        edits = {}
        for patch in patches:
            try:
                edits[patch] = self._from_donor(patch)
            except NoSuchTokensError as error:
                outcomes[patch] = Outcome(problem=str(error))
        if edits:
            attribution = Attribution(list(edits.values()))
            start = min(self._pass_for(patch, edit).start for patch, edit in edits.items())
            (values,) = self._measuring.run(self._from(start, self._plain.batch), attribution).values
            effects = np.array([attribution.effects(value) for value in values]).T
            estimates = self._plain.values[0].numpy() + effects
            outcomes |= {patch: Outcome(tuple(row)) for patch, row in zip(edits, estimates.tolist(), strict=True)}
        return [outcomes[patch] for patch in patches]

    def _edits(self, change: Patch | Knockout | Lens) -> tuple[Edit, ...]:
        if isinstance(change, Patch):
            return (self._from_donor(change),)
        if isinstance(change, Lens):
            return (_replacement(self._plain, HookPoint(change.layer), "last+reply", self._hooked.residuals[-1]),)
        for tokens in (change.tokens, change.keys):
            self._count(self._plain, tokens)
        return tuple(MaskAttention(layer, change.tokens, change.keys) for layer in range(change.first, change.last + 1))

    def _from_donor(self, patch: Patch) -> Replace:
        assert self._donor is not None
        own, donors = (self._count(run, patch.tokens, patch.point.vision) for run in (self._plain, self._donor))
        if own != donors:
            fewer, more = sorted((own, donors))
            raise NoSuchTokensError(f"twins with {fewer} and {more} {patch.tokens!r} tokens cannot be aligned")
        return _replacement(self._donor, patch.point, patch.tokens, patch.point)

    def _count(self, run: Run, tokens: str, vision: bool = False) -> int:
        """Count a group's tokens in the prompt, and raise if it has none there or after it."""
        length = run.in_prompt[min(run.in_prompt)].shape[1] if vision else run.batch.lengths[0]
        count = int(members(run.batch.masks, tokens, length, vision).sum())
        if not count and not members(None, tokens, 1):
            raise NoSuchTokensError(f"the prompt has no {tokens!r} tokens")
        return count

    def _pass_for(self, change: Change, first_edit: Edit) -> _Pass:
        if self._from_pixels:
            return _Pass(0, alone=change)
        batch = self._plain.batch
        changed = members(batch.masks, f"{first_edit.tokens}+last", batch.lengths[0])[0]
        start = reusable_length(self._adapter, batch.masks["visual"][0], int(changed.nonzero().min()))
        layer = first_edit.point.layer
        if layer < self._adapter.count_unbranched_blocks(self._hooked.module):
            return _Pass(start, copies=True)
        # A block that shares another's keys needs them in one row, or in as many rows as it has itself.
        return _Pass(start, staggered=not self._shared_blocks or layer >= self._shared_blocks.start)

    def _from(self, start: int, batch: Batch) -> Batch:
        """Leave the tokens before `start` to the keys and values of the plain run."""
        if not start:
            return batch
        prefixes = [self._plain.continuation.prefix(start)] * len(batch.rows)
        return stacked(self._adapter, self._hooked.module, batch.rows, prefixes)

    def _run(self, kind: _Pass, edits_of: dict[Change, tuple[Edit, ...]]) -> dict[Change, Outcome]:
        changes = sorted(edits_of, key=lambda change: edits_of[change][0].point.layer)
        rows: list[Change] = [None, *changes] if kind.staggered else changes
        batch = self._batch(self._input, len(rows)) if kind.copies else self._plain.batch
        interventions = [edits_of.get(change) for change in rows]
        edits = BatchEdits(interventions, staggered=kind.staggered, prompt_masks=batch.masks)
        run = self._measuring.run(self._from(kind.start, batch), edits)
        return {change: self._outcome(run, row) for row, change in enumerate(rows) if change is not None}

    def _outcome(self, run: Run, row: int) -> Outcome:
        return Outcome(tuple(run.values[row].tolist()), self._adapter.tokenizer.decode([int(run.top_tokens[row])]))


def _replacement(run: Run, source: HookPoint, tokens: str, point: HookPoint) -> Replace:
    """Make the edit that puts a run's activations of these tokens at `source` into `point`."""
    (prompt,) = run.in_prompt[source]
    reply = run.in_reply[source][0] if source in run.in_reply else prompt[:0]
    in_prompt = members(run.batch.masks, tokens, len(prompt), source.vision)[0]
    in_reply = members(None, tokens, len(reply))[0]
    return Replace(point, prompt[in_prompt].numpy(), reply[in_reply].numpy(), tokens)
