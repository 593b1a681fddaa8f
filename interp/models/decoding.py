"""Continuing prompts: scoring given replies, and generating."""

from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import accumulate
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor

from interp.core.errors import InterpError
from interp.models.edits import Edits, keeping_rows
from interp.models.hooks import Hooked


class Continuation:
    """Prompts that have been run once: one prompt with a row for each edit, or several, padded on the right.

    The edits stay on for every later token.
    """

    def __init__(
        self,
        hooked: Hooked,
        arguments: Mapping[str, Any],
        lengths: Sequence[int],
        edits: Edits,
        pool: Callable[[Tensor], Tensor] | None = None,
        layers: Collection[int] | None = None,
    ) -> None:
        self._hooked, self._edits = hooked, edits
        self._lengths = torch.tensor(lengths, device=hooked.module.device)
        ends, own_end = (self._lengths - 1).unique(return_inverse=True)
        self.pooled, output = hooked.run(
            {**arguments, "use_cache": True, "logits_to_keep": ends}, edits, pool, layers=layers
        )
        rows = len(output.logits)
        self._cache, self._lengths = output.past_key_values, self._lengths.expand(rows)
        self._logits = _finite(output.logits[range(rows), own_end.expand(rows)])
        for layer in self._cache.layers:  # Blocks below the edit ran on a single row.
            if len(layer.keys) < len(self._logits):
                layer.batch_repeat_interleave(len(self._logits))

    def log_probs(self, texts: Sequence[Sequence[int]]) -> Float[Tensor, "row text"]:
        """The log-probability that the reply starts with each token sequence.

        For a single prompt. The sequences are laid end to end in one pass, each seeing only the prompt and itself.
        """
        totals = self._logits.log_softmax(-1)[:, [tokens[0] for tokens in texts]]
        fed = [token for tokens in texts for token in tokens[:-1]]
        if not fed:
            return totals.cpu()
        device, dtype = self._logits.device, self._hooked.module.dtype
        rows, past = len(self._logits), self._cache.get_seq_length()
        owner = torch.tensor([index for index, tokens in enumerate(texts) for _ in tokens[1:]], device=device)
        step = torch.tensor([step for tokens in texts for step in range(len(tokens) - 1)], device=device)
        hidden = (owner[:, None] != owner[None]) | (step[:, None] < step[None])
        mask = torch.zeros(len(fed), past + len(fed), dtype=dtype, device=device)
        mask[:, past:].masked_fill_(hidden, torch.finfo(dtype).min)
        logits = self._extend(
            input_ids=torch.tensor(fed, device=device).expand(rows, -1),
            position_ids=(past + step).expand(rows, -1),
            attention_mask=mask.expand(rows, 1, -1, -1),
        )
        self._cache.crop(-len(fed))
        following = [token for tokens in texts for token in tokens[1:]]
        chosen = logits[:, range(len(fed)), following] - logits.logsumexp(-1)
        ends = list(accumulate(len(tokens) - 1 for tokens in texts))
        return (totals + torch.stack([part.sum(1) for part in chosen.tensor_split(ends[:-1], dim=1)], dim=1)).cpu()

    def generate(
        self,
        max_new_tokens: int,
        stop_tokens: Collection[int],
        temperature: float = 0.0,
        seeds: Sequence[int] = (),
        only: Collection[int] | None = None,
    ) -> list[list[int]]:
        """Each row's tokens. Rows leave the batch as they finish, which uses the continuation up.

        Rows outside `only` leave at once.
        """
        replies: list[list[int]] = [[] for _ in self._logits]
        running, logits, width = list(range(len(replies))), self._logits, self._cache.get_seq_length()
        generators = [torch.Generator().manual_seed(seed) for seed in seeds]
        for step in range(1, max_new_tokens + 1):
            tokens = logits.argmax(-1).tolist()
            if temperature:
                odds = zip((logits / temperature).softmax(-1).cpu(), running, strict=True)
                tokens = [int(torch.multinomial(each, 1, generator=generators[row])) for each, row in odds]
            for row, token in zip(running, tokens, strict=True):
                replies[row].append(token)
            keep = [place for place, token in enumerate(tokens) if token not in stop_tokens]
            keep = [place for place in keep if only is None or running[place] in only]
            if not keep or step == max_new_tokens:
                break
            if len(keep) < len(running):
                running = [running[place] for place in keep]
                self._edits = keeping_rows(self._edits, keep)
                self._cache.batch_select_indices(torch.tensor(keep))
            # The padding now lies between a prompt and its reply, so it is masked and left out of the numbering.
            lengths, places = self._lengths[running, None], torch.arange(width + step, device=logits.device)
            logits = self._extend(
                input_ids=torch.tensor(tokens, device=logits.device)[keep, None],
                position_ids=lengths + step - 1,
                attention_mask=(places < lengths) | (places >= width),
            )[:, -1]
        return replies

    def _extend(self, **arguments: Tensor) -> Float[Tensor, "row token vocabulary"]:
        _, output = self._hooked.run({**arguments, "past_key_values": self._cache, "use_cache": True}, self._edits)
        return _finite(output.logits)


def _finite(logits: Float[Tensor, "*shape"]) -> Float[Tensor, "*shape"]:
    if not logits.sum(dtype=torch.float32).isfinite():
        raise InterpError("the model's logits overflowed; use a smaller alpha, or dtype float32 or bfloat16")
    return logits.float()
