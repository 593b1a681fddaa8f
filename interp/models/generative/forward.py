"""The one way in which a generative model runs prompts.

A prompt is cut after its constant opening and after its video, and what lies before a cut is kept for other prompts.

In float32 a part is as good as the whole and a batch as good as one row, so prompts run in whatever way is quickest. In
half precision they differ by as much as a small effect. There every row runs alone, and by the cuts of its own prompt,
so that two results differ only by what was done to them.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from copy import copy
from dataclasses import replace

import torch

from interp.core.digests import array_digest, digest
from interp.core.edits import Edit, Intervention, Read, Replay
from interp.core.errors import InterpError
from interp.core.model import ModelInput
from interp.core.sites import HookPoint
from interp.models.generative.adapter import GenerativeAdapter
from interp.models.generative.batches import stacked
from interp.models.generative.caches import empty_cache
from interp.models.generative.decoding import Continuation
from interp.models.generative.lengths import length_limits
from interp.models.generative.masks import continuation_problem
from interp.models.generative.passes import Pass, Reading
from interp.models.generative.prefixes import NO_PREFIX, KeptPrefixes, Prefix, cache_of
from interp.models.generative.rows import MarkedRow, marked_row
from interp.models.hooks.edits import BatchEdits, called
from interp.models.hooks.hooked import Hooked
from interp.models.sources.hardware import device_of

# After an opening, a video needs a mask of its own, which is slower than a plain causal one and grows as its square.
_LEAST_SHARE_OF_AN_OPENING = 0.05


class Forward:
    """Runs prompts, keeps what `read` asks for, and leaves room for `new_tokens` after them.

    With no new tokens, a pass ends at the last point that is read. A `whole` pass starts from pixels, and like one
    with no `kept` prefixes it is not cut.
    """

    def __init__(
        self,
        adapter: GenerativeAdapter,
        hooked: Hooked,
        kept: KeptPrefixes | None,
        read: Read,
        new_tokens: int,
        whole: bool,
    ) -> None:
        self._adapter = adapter
        self._hooked = hooked
        self._module = hooked.module
        self._kept = KeptPrefixes() if kept is None else kept
        self._read = read
        self._new_tokens = new_tokens
        self._whole = whole
        self._limits = length_limits(self._module)
        self._is_half = self._module.dtype != torch.float32
        self._problem = continuation_problem(self._module, adapter.is_recurrent)
        self._is_cut = kept is not None and adapter.shares_prefixes and not (whole or self._problem)

    def __call__(self, inputs: Sequence[ModelInput], common: Intervention, own: Sequence[Intervention]) -> Pass:
        """Run several inputs, or one input once for each of the `own` interventions. `common` edits apply to all."""
        if self._new_tokens and self._problem:
            raise InterpError(self._problem)
        rows = [marked_row(self._adapter, self._module, each, self._whole) for each in inputs] * max(len(own), 1)
        interventions = own or [()] * len(rows)
        cuts = [self._cuts(row, common + its, len(own) > 1) for row, its in zip(rows, interventions, strict=True)]
        if not self._is_half and any(own):  # An unedited row is cheapest beside those that run the most.
            fewest = min(cuts)
            cuts = [its_cuts if edits else fewest for its_cuts, edits in zip(cuts, own, strict=True)]
        together: dict[Hashable, list[int]] = defaultdict(list)
        for index, row in enumerate(rows):
            # A recurrent block would take in the padding between a prompt and its reply.
            length = len(row.ids) if self._adapter.is_recurrent and self._new_tokens else 0
            alone = self._is_half or self._whole or not (own or self._is_short(row))
            together[index if alone else (length, *(cuts[index] if own else [len(cuts[index])]))].append(index)

        ends: dict[int, Prefix] = {}
        continuations = []
        for indices in together.values():
            edits, running = BatchEdits(common), indices
            if len(indices) == 1:
                edits = self._alone(rows[indices[0]], cuts[indices[0]], common + interventions[indices[0]])
            elif own:
                indices, edits = self._branched(rows[0], common, {index: own[index] for index in indices})
                running = indices[: edits.rows_in_block(-1)]
            its_rows, its_cuts = [rows[at] for at in running], [cuts[at] for at in running]
            before = self._prefixes(its_rows, its_cuts, edits)
            its_ends, continuation = self._run(its_rows, its_cuts, before, edits, indices)
            ends.update(zip(indices, its_ends, strict=True))
            continuations += [continuation] if continuation else []
        can_join = not self._adapter.is_recurrent and all(map(self._is_short, rows))
        return Pass(rows, [ends[index] for index in range(len(rows))], continuations, self._read, can_join)

    def _is_short(self, row: MarkedRow) -> bool:
        return self._limits.can_share_a_pass(len(row.ids) + self._new_tokens)

    def _cuts(self, row: MarkedRow, edits: Intervention, branches: bool) -> list[int]:
        """Give where a prompt's parts end, but for the last."""
        if not (self._is_cut and self._is_short(row)):
            return []
        visual = row.groups["visual"].nonzero()[:, 0].tolist()
        opening = int((row.groups["visual"] | row.groups["question"]).int().argmax())
        # The model makes the mask of frames that attend ahead from the whole prompt.
        is_worthwhile = opening >= _LEAST_SHARE_OF_AN_OPENING * len(row.ids)
        cuts = {opening} if is_worthwhile and not (visual and self._adapter.attends_ahead) else set()
        video_end = max(visual, default=-1) + 1
        limit = len(row.ids) - 1
        if not self._is_half or torch.is_grad_enabled():
            limit = int(row.members("+".join(["last", *(edit.tokens for edit in edits)])).int().argmax())
        if branches and not self._is_half and limit > video_end:
            cuts.add(limit)
        return sorted(cut for cut in {*cuts, video_end} if 0 < cut <= limit)

    def _alone(self, row: MarkedRow, cuts: list[int], edits: Intervention) -> BatchEdits:
        """Prepare the edits of a row that runs alone.

        A function that needs its tokens at once, where a cut parts them, is called ahead on those of a shorter pass.
        """
        masks = {group: mask[None] for group, mask in row.groups.items()}
        ready: list = []
        for edit in sorted(edits, key=lambda edit: edit.points[0].whole):
            if isinstance(edit, Edit) and not edit.tokenwise and cuts and row.members(edit.tokens)[: cuts[-1]].any():
                read = Read(points=(edit.point,), tokens=edit.tokens, reduce=torch.clone)
                ahead = Forward(self._adapter, self._hooked, self._kept, read, 0, self._whole)
                values = ahead([row.source], tuple(map(_rewound, ready)), ()).activations(0)[edit.point]
                edit = Edit(edit.point, Replay(called(edit, values), edit.function), edit.tokens)
            ready.append(edit)
        return BatchEdits(tuple(ready), prompt_masks=masks)

    def _branched(
        self, row: MarkedRow, common: Intervention, own: dict[int, Intervention]
    ) -> tuple[list[int], BatchEdits]:
        """Order one prompt's rows so that each leaves the first only at the layer of its own first edit."""
        top = len(self._hooked.residuals) - 1
        layers = {at: min((edit.points[0].layer for edit in edits), default=top) for at, edits in own.items()}
        lowest = min(layers.values())
        shared = self._adapter.shared_blocks(self._adapter.config, top)
        if lowest < self._adapter.count_unbranched_blocks(self._module):
            layers = dict.fromkeys(layers, -1)
        elif shared and lowest < shared.start:  # A block needs another's keys in one row, or in as many as it has.
            layers = dict.fromkeys(layers, lowest)
        *others, trunk = sorted(own, key=layers.__getitem__)
        order = [trunk, *others]
        masks = {group: mask[None] for group, mask in row.groups.items()}
        branches = {layers[at]: count for count, at in enumerate(others, start=2)}
        return order, BatchEdits(common, [own[at] for at in order], branches, masks)

    def _key(self, start: MarkedRow, edits: BatchEdits) -> tuple[str, Hashable] | None:
        """Name a prefix, with all that decides what is kept of it. An edited one has no key."""
        if any(start.members(edit.tokens).any() for edit in edits.common):
            return None
        video = "" if start.visual is None else start.source.frames_digest
        by_token = (start.ids, start.groups["question"], *start.by_token.values())
        is_read = self._read.points and start.members(self._read.tokens).any()
        # A model in memory can be moved to another device.
        where = str(device_of(self._module)), replace(self._read, pooled=()) if is_read else None
        return digest([video, [array_digest(each.numpy()) for each in by_token]]), where

    def _prefixes(self, rows: Sequence[MarkedRow], cuts: Sequence[list[int]], edits: BatchEdits) -> list[Prefix]:
        """Give each row's longest prefix that is kept, or that is worth a pass of its own."""
        for level in reversed(range(len(cuts[0]))):
            starts = [row.before(own[level]) for row, own in zip(rows, cuts, strict=True)]
            keys = [self._key(start, edits) for start in starts]
            found = {key: self._kept[key] for key in keys if key in self._kept}
            if found or len(set(keys)) < len(keys) or self._is_half or edits.own or torch.is_grad_enabled():
                break
        else:
            return [NO_PREFIX] * len(rows)
        for key, prefix in found.items():
            self._kept.keep(key, prefix)
        if missing := {key: at for at, key in enumerate(keys) if key not in found}:
            to_run = [starts[at] for at in missing.values()]
            its_cuts = [cuts[at][: level + 1] for at in missing.values()]
            its_edits = edits if None in missing else BatchEdits()
            with torch.no_grad():
                before = self._prefixes(to_run, [own[:-1] for own in its_cuts], its_edits)
                found.update(zip(missing, self._run(to_run, its_cuts, before, its_edits)[0], strict=True))
        return [found[key] for key in keys]

    def _run(
        self,
        rows: Sequence[MarkedRow],
        cuts: Sequence[list[int]],
        before: Sequence[Prefix],
        edits: BatchEdits,
        indices: Sequence[int] = (),
    ) -> tuple[list[Prefix], Continuation | None]:
        """Run what follows each row's prefix in one pass, and keep a new prefix at each cut on the way.

        Whole prompts have `indices`, their places in the `Pass`. Other rows end at their last cut.
        """
        starts = [prefix.length for prefix in before]
        stops = [
            sorted({len(row.ids), *(cut for cut in own if cut > start)})
            for row, own, start in zip(rows, cuts, starts, strict=True)
        ]
        leaves_prefixes = not indices or len(stops[0]) > 1
        continues = bool(indices and self._new_tokens)
        batch = stacked(self._adapter, self._module, rows, starts)
        is_recurrent = self._adapter.is_recurrent
        cache = cache_of(before, edits.rows_in_block) if any(starts) else empty_cache(self._module, is_recurrent)
        arguments = batch.arguments | {"use_cache": False}
        if leaves_prefixes or continues or any(starts):
            arguments |= {"use_cache": True, "past_key_values": cache}
        last_tokens = batch.masks["last"].int().argmax(dim=1)
        ends, end_of_row = last_tokens.unique(return_inverse=True)
        if continues:  # A list, because the last block may be on another GPU than a tensor.
            arguments["logits_to_keep"] = ends.tolist()

        pooled = self._hooked.residuals if leaves_prefixes else [HookPoint(layer) for layer in self._read.pooled]
        reading = Reading(batch, starts, stops, pooled, self._read, len(indices or rows))
        read = [*pooled, *self._read.points]
        output = self._hooked.run(arguments, edits, batch.masks, read=read, keep=reading.keep, finish=continues)

        results = []
        for at in range(len(indices or rows)):
            source = at if at < len(rows) else 0
            prefix, first = before[source], int(batch.first_keys[source])
            for part, stop in enumerate(stops[source]):
                is_cut = stop in cuts[source]
                key = self._key(rows[source].before(stop), edits) if is_cut else None
                # Copied, because a view would keep the whole batch in memory.
                layers = cache.layers if is_cut else []
                prefix = Prefix(
                    [layer.keys[at, :, first : first + stop].clone() for layer in layers],
                    [layer.values[at, :, first : first + stop].clone() for layer in layers],
                    {layer: prefix.sums.get(layer, 0) + sums for layer, sums in reading.sums(at, part).items()},
                    [*prefix.pieces, (digest([key[0], prefix.length]) if key else "", reading.taken[at][part])],
                )
                if key:
                    self._kept.keep(key, prefix)
            results.append(prefix)
        if not continues:
            return results, None
        kept_only_ends = output.logits.shape[1] == len(ends)  # Some models ignore `logits_to_keep`.
        logits = output.logits[
            range(len(indices)), (end_of_row if kept_only_ends else last_tokens).expand(len(indices))
        ]
        return results, Continuation.of(self._hooked, rows, batch, cache, edits, indices, logits)


def _rewound(edit: Edit) -> Edit:
    is_replay = isinstance(getattr(edit, "function", None), Replay)
    return replace(edit, function=copy(edit.function)) if is_replay else edit
