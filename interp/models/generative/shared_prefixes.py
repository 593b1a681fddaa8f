"""Running once what many prompts start with: the constant opening, and each video."""

from collections import OrderedDict
from collections.abc import Sequence

from interp.core.digests import array_digest, digest
from interp.models.generative.adapter import GenerativeAdapter
from interp.models.generative.batches import Batch, stacked
from interp.models.generative.lengths import length_limits
from interp.models.generative.masks import continuation_problem
from interp.models.generative.prefixes import Prefix, prefix_in, reusable_length
from interp.models.generative.rows import MarkedRow
from interp.models.hooks.edits import BatchEdits
from interp.models.hooks.hooked import Hooked
from interp.models.hooks.tokens import members
from interp.models.sources.hardware import device_of

KEPT_BYTES = 512 * 2**20
# After an opening, a video needs a mask of its own, which is slower than a plain causal one and grows as its square.
_LEAST_SHARE_OF_AN_OPENING = 0.05


class SharedPrefixes:
    """The unedited prefixes that one model ran last: up to `KEPT_BYTES` of them, and always the very last."""

    def __init__(self, adapter: GenerativeAdapter, hooked: Hooked) -> None:
        self.adapter = adapter
        self.hooked = hooked
        self._kept: OrderedDict[str, Prefix] = OrderedDict()
        self._bytes = 0

    def resumed(self, batch: Batch, needed: Sequence[str], new_tokens: int = 0) -> Batch:
        """Take as much as can be off the start of a batch's prompts, and run what of that is not kept yet.

        Args:
            batch: Whole prompts.
            needed: The token groups that must be in the batch's own pass, because they are edited or read there.
            new_tokens: The most tokens that will follow a prompt.
        """
        module = self.hooked.module
        if (
            not self.adapter.shares_prefixes
            or continuation_problem(module, batch.is_recurrent)
            or not length_limits(module).can_share_a_pass(max(batch.lengths) + new_tokens)
        ):
            return batch
        is_needed = members(batch.masks, "+".join([*needed, "last"]), max(batch.lengths))
        cuts = self._cuts(batch.rows, is_needed.int().argmax(dim=1).tolist())
        return stacked(self.adapter, module, batch.rows, self._prefixes(batch.rows, cuts)) if cuts else batch

    def _cuts(self, rows: Sequence[MarkedRow], first_needed: list[int]) -> list[list[int]]:
        """Give where each row's opening ends, and then its video. Each is left out unless it serves every row."""
        openings = []
        videos = []
        for row in rows:
            is_visual = row.groups["visual"]
            opening = int((is_visual | row.groups["question"]).int().argmax())
            is_worthwhile = opening >= _LEAST_SHARE_OF_AN_OPENING * len(row.ids)
            openings.append(reusable_length(self.adapter, is_visual, opening) if is_worthwhile else 0)
            videos.append(int(is_visual.nonzero().max()) + 1 if is_visual.any() else 0)
        return [
            stops
            for stops in (openings, videos)
            if all(0 < stop <= limit for stop, limit in zip(stops, first_needed, strict=True))
        ]

    def _prefixes(self, rows: Sequence[MarkedRow], cuts: list[list[int]]) -> list[Prefix]:
        """Give each row's prefix up to the last of the `cuts`. One that is not kept runs on from the cut before."""
        *earlier, stops = cuts
        starts = [row.before(stop) for row, stop in zip(rows, stops, strict=True)]
        keys = list(map(self._key, starts))
        found = {key: self._kept[key] for key in keys if key in self._kept}
        missing = {key: at for at, key in enumerate(keys) if key not in found}
        if missing:
            to_run = [starts[at] for at in missing.values()]
            own_cuts = [[each[at] for at in missing.values()] for each in earlier]
            before = self._prefixes(to_run, own_cuts) if own_cuts else []
            found |= zip(missing, self._run(to_run, before), strict=True)
        for key in dict.fromkeys(keys):
            self._keep(key, found[key])
        return [found[key] for key in keys]

    def _key(self, row: MarkedRow) -> str:
        """Name all that a prefix depends on. A model in memory can be moved to another device."""
        frames = row.source.frames
        video = "" if frames is None or row.visual is None else array_digest(frames)
        by_token = [array_digest(each.numpy()) for each in (row.ids, row.groups["question"], *row.by_token.values())]
        return digest([str(device_of(self.hooked.module)), video, by_token])

    def _run(self, rows: Sequence[MarkedRow], before: Sequence[Prefix]) -> list[Prefix]:
        hooked = self.hooked
        edits = BatchEdits()
        batch = stacked(self.adapter, hooked.module, rows, before)
        cache = batch.starting_cache(hooked.module, edits)
        arguments = batch.arguments | {"use_cache": True, "past_key_values": cache}
        layers, _ = hooked.run(arguments, edits, batch.masks, read=hooked.residuals, pool=batch.sum_up, finish=False)
        sums = batch.whole_sums(layers, range(len(layers)))
        prefixes = []
        for row, (first, length) in enumerate(zip(batch.first_keys, batch.lengths, strict=True)):
            # Copied, because a view would keep the whole batch in memory.
            view = prefix_in(cache, row, slice(first, first + length))
            keys, values = ([each.clone() for each in blocks] for blocks in (view.keys, view.values))
            prefixes.append(Prefix(keys, values, sums[row].clone()))
        return prefixes

    def _keep(self, key: str, prefix: Prefix) -> None:
        if key not in self._kept:
            self._kept[key] = prefix
            self._bytes += _size(prefix)
        self._kept.move_to_end(key)
        while self._bytes > KEPT_BYTES and len(self._kept) > 1:
            self._bytes -= _size(self._kept.popitem(last=False)[1])


def _size(prefix: Prefix) -> int:
    return sum(each.nbytes for each in (*prefix.keys, *prefix.values, prefix.sums) if each is not None)
