"""What a forward pass gives: activations, the log-probabilities of texts, and generated tokens."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from interp.core.edits import Read
from interp.core.model import Decoding
from interp.core.sites import LANGUAGE_POOLINGS, HookPoint
from interp.models.generative.batches import Batch
from interp.models.generative.decoding import Continuation
from interp.models.generative.grammar import Grammar
from interp.models.generative.prefixes import Prefix
from interp.models.generative.rows import MarkedRow
from interp.models.hooks.tokens import members


@dataclass(frozen=True, eq=False)
class Pass:
    """Prompts that have run. `ends` has what was read of each row, and `continuations` what more tokens need."""

    rows: Sequence[MarkedRow]
    ends: Sequence[Prefix]
    continuations: Sequence[Continuation]
    read: Read
    can_join: bool

    @property
    def pooled(self) -> Float[Tensor, "row layer pooling d_model"]:
        """The layers that were pooled, in each of the `LANGUAGE_POOLINGS`."""
        sums = torch.stack([torch.stack([end.sums[layer] for layer in self.read.pooled]) for end in self.ends])
        counts = torch.tensor([[row.groups[group].sum() for group in LANGUAGE_POOLINGS.values()] for row in self.rows])
        return sums / counts.clamp(min=1)[:, None, :, None]

    def activations(self, row: int) -> dict[HookPoint, Float[Tensor, "_ _"]]:
        """A row's tokens at each point: those of the prompt, and then any that `log_probs` has run."""
        pieces = [piece for _, piece in self.ends[row].pieces]
        pieces += [piece for each in self.continuations for piece in each.read_in_reply.get(row, ())]
        found = {point: [piece[point] for piece in pieces if point in piece] for point in self.read.points}
        return {point: torch.cat(own) for point, own in found.items() if own}

    @property
    def next_logits(self) -> Float[Tensor, "row vocabulary"]:
        """Each row's logits for the first token of its response."""
        return self._in_order([each.next_logits for each in self.continuations])

    def log_probs(self, openings: Sequence[Sequence[int]]) -> Float[Tensor, "row opening"]:
        """The log-probability that each row's response starts with each list of tokens."""
        return self._in_order([each.log_probs(openings, self.read) for each in self.continuations])

    def _in_order(self, parts: list[Tensor]) -> Tensor:
        return torch.cat(parts)[torch.tensor([row for each in self.continuations for row in each.rows]).argsort()]

    def generate(
        self,
        decoding: Decoding,
        stop_tokens: Collection[int],
        seeds: Sequence[int] = (),
        only: Collection[int] | None = None,
        grammar: Grammar | None = None,
    ) -> list[list[int]]:
        """Generate the tokens of every row, or of `only` some. This uses the pass up."""
        wanted = set(range(len(self.rows)) if only is None else only)
        parts = [each for each in self.continuations if wanted.intersection(each.rows)]
        if self.can_join and len(parts) > 1:
            parts = [Continuation.joined(parts)]
        responses: dict[int, list[int]] = {}
        for part in parts:
            responses |= part.generate(decoding, stop_tokens, seeds, wanted, grammar)
        return [responses.get(row, []) for row in range(len(self.rows))]


class Reading:
    """Gathers what is read in one pass, for each row and each part of its prompt."""

    def __init__(
        self,
        batch: Batch,
        starts: list[int],
        stops: list[list[int]],
        pooled: Sequence[HookPoint],
        read: Read,
        rows: int,
    ) -> None:
        self._masks = batch.masks
        self._read = read
        self._pooled = set(pooled)
        self._sums: dict[int, Tensor] = {}
        self.taken: list[list[dict[HookPoint, Tensor]]] = [[{} for _ in stops[0]] for _ in range(rows)]
        places = (torch.arange(start, own[-1]) for start, own in zip(starts, stops, strict=True))
        parts = [torch.bucketize(each, torch.tensor(own), right=True) for each, own in zip(places, stops, strict=True)]
        self._in_part = pad_sequence(parts, True, -1)[:, None] == torch.arange(len(stops[0]))[:, None]
        in_pooling = torch.stack([batch.masks[group] for group in LANGUAGE_POOLINGS.values()], dim=1)
        self._weights = (self._in_part[:, :, None] & in_pooling[:, None]).flatten(1, 2).float()

    def keep(self, point: HookPoint, values: Tensor) -> None:
        if point in self._pooled:
            self._weights = self._weights.to(values.device)
            self._sums[point.layer] = (self._weights @ values.float()).cpu().unflatten(1, (-1, len(LANGUAGE_POOLINGS)))
        if point not in self._read.points:
            return
        chosen = members(self._masks, self._read.tokens, values.shape[1], point.vision)[:, None]
        chosen = (chosen if point.vision else chosen & self._in_part).expand(len(self.taken), -1, -1)
        for row, own in enumerate(self.taken):
            for taken, tokens in zip(own, chosen[row], strict=True):
                if tokens.any():
                    taken[point] = self._read.reduce(_row(values, row)[tokens.nonzero()[:, 0]].float())

    def sums(self, row: int, part: int) -> dict[int, Tensor]:
        return {layer: _row(sums, row)[part] for layer, sums in self._sums.items()}


def _row(values: Tensor, row: int) -> Tensor:
    """A row that branches off above this point is still the first row here."""
    return values[row if row < len(values) else 0]
