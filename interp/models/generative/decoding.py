"""Continuing prompts: scoring given openings, and generating responses."""

from collections.abc import Collection, Sequence

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor
from torch.nn.functional import pad
from transformers import DynamicCache, TopPLogitsWarper

from interp.core.errors import InterpError
from interp.core.sites import HookPoint
from interp.models.generative.batches import Batch
from interp.models.generative.caches import empty_cache, forked, repeat_single_rows
from interp.models.generative.grammar import Grammar
from interp.models.generative.lengths import length_limits
from interp.models.generative.masks import attention_mask, continuation_problem
from interp.models.generative.prefixes import Prefix, prefix_in
from interp.models.hooks.edits import BatchEdits
from interp.models.hooks.hooked import Hooked


class Continuation:
    """Prompts that have been run once, with their keys and values kept.

    They are one prompt with a row for each edit, or several padded prompts. Later tokens are in the groups
    `reply` and `all`, and edits of any other group touch the prompt only.

    Attributes:
        read_in_prompt: At each hook point that was `read`, what `Batch.sum_up` gives, or else `every_token`.
        read_after_prompt: With `every_token`, the same of the tokens that `log_probs` last ran, if it ran any.
        next_logits: Each row's logits for the first token of its response.
    """

    def __init__(
        self,
        hooked: Hooked,
        batch: Batch,
        edits: BatchEdits,
        read: Collection[HookPoint] = (),
        *,
        every_token: bool = False,
    ) -> None:
        """Run the batch. What is `read` is the residual stream, unless it is kept for `every_token`."""
        if problem := continuation_problem(hooked.module, batch.is_recurrent):
            raise InterpError(problem)
        self._hooked = hooked
        self._batch = batch
        self._edits = edits
        self._limits = length_limits(hooked.module)
        self._device = batch.arguments["input_ids"].device
        self._cache = batch.starting_cache(hooked.module, edits)
        self._read_after_prompt = read if every_token else ()
        self.read_after_prompt: list[Tensor] = []

        last_tokens = batch.masks["last"].int().argmax(dim=1)
        ends, end_of_row = last_tokens.unique(return_inverse=True)
        arguments = batch.arguments | {
            "use_cache": True,
            "past_key_values": self._cache,
            "logits_to_keep": ends.tolist(),  # A list, because the last block may be on another GPU than a tensor.
        }
        self.read_in_prompt, output = hooked.run(
            arguments, edits, batch.masks, read=read, pool=torch.clone if every_token else batch.sum_up
        )

        rows = len(output.logits)
        self._first_keys = torch.tensor(batch.first_keys, device=self._device).expand(rows)
        self._key_ends = self._first_keys + torch.tensor(batch.lengths, device=self._device)
        self._next_positions = torch.tensor([row.next_position for row in batch.rows], device=self._device).expand(rows)
        kept_only_ends = output.logits.shape[1] == len(ends)  # Some models ignore `logits_to_keep`.
        columns = end_of_row if kept_only_ends else last_tokens
        self.next_logits = _require_finite(output.logits[range(rows), columns.expand(rows)])

    def _empty_cache(self) -> DynamicCache:
        return empty_cache(self._hooked.module, self._batch.is_recurrent)

    def prefix(self, length: int) -> Prefix:
        """Give the first tokens of the single prompt, for other runs to start from. Call it before `generate`."""
        assert not self._batch.is_recurrent, "a recurrent state cannot be cut back"
        return prefix_in(self._cache, 0, slice(length))

    def log_probs(self, openings: Sequence[Sequence[int]]) -> Float[Tensor, "row opening"]:
        """Give the log-probability that the response starts with each list of tokens. There must be a single prompt."""
        width = self._cache.get_seq_length()
        longest = max(map(len, openings), default=0)
        # An opening's last token is only predicted, so it needs no position.
        if width + longest - 1 > self._limits.context:
            raise InterpError(
                f"a prompt of {width} tokens leaves no room to score a response of {longest}, since the model takes "
                f"{self._limits.context:.0f}; shorten the prompt or the class names, or use fewer frames"
            )
        if self._limits.rescales(width, width + longest):
            return torch.stack([self._log_prob_by_rerunning(tokens) for tokens in openings], dim=1)
        return self._log_probs_on_the_cache(openings)

    def _log_prob_by_rerunning(self, tokens: Sequence[int]) -> Float[Tensor, " row"]:
        logits = self._rerun_prompt([tokens], self._empty_cache(), keep_last=len(tokens) + 1)[:, :-1]
        return logits.log_softmax(-1)[:, range(len(tokens)), list(tokens)].sum(1).cpu()

    def _log_probs_on_the_cache(self, openings: Sequence[Sequence[int]]) -> Float[Tensor, "row opening"]:
        """Score all openings from one tree of their prefixes."""
        totals = self.next_logits.log_softmax(-1)[:, [tokens[0] for tokens in openings]].cpu()
        # Each later token of an opening is one step: whose it is, the prefix that predicts it, and the token itself.
        steps = [
            (opening, tuple(tokens[:at]), tokens[at])
            for opening, tokens in enumerate(openings)
            for at in range(1, len(tokens))
        ]
        if not steps:
            return totals
        owners, prefixes, targets = zip(*steps, strict=True)
        column_of = {prefix: column for column, prefix in enumerate(dict.fromkeys(prefixes))}
        logits_after = self._logits_by_branch if self._batch.is_recurrent else self._logits_in_one_pass
        logits = logits_after(list(column_of))
        columns = [column_of[prefix] for prefix in prefixes]
        step_log_probs = logits[:, columns, list(targets)] - logits.logsumexp(-1)[:, columns]
        return totals.index_add(1, torch.tensor(owners), step_log_probs.cpu())

    def _logits_in_one_pass(self, prefixes: list[tuple[int, ...]]) -> Float[Tensor, "row prefix vocabulary"]:
        logits = self._logits_after(self._cache, self._edits, prefixes)
        self._cache.crop(-len(prefixes))
        return logits

    def _logits_by_branch(self, prefixes: list[tuple[int, ...]]) -> Float[Tensor, "row prefix vocabulary"]:
        """Run a tree of prefixes with a pass for each leaf, since a recurrent block would mix the branches of one."""
        parents = {prefix[:-1] for prefix in prefixes}
        tokens: list[tuple[int, ...]] = []
        passes = []
        for leaf in (prefix for prefix in prefixes if prefix not in parents):
            branch = [leaf[: depth + 1] for depth in range(len(leaf))]
            edits = self._edits.of_reply_tokens(slice(len(tokens), len(tokens) + len(branch)))
            passes.append((self._logits_after(forked(self._cache), edits, branch), *self.read_after_prompt))
            tokens += branch
        logits, *self.read_after_prompt = (torch.cat(parts, dim=1) for parts in zip(*passes, strict=True))
        return logits[:, [tokens.index(prefix) for prefix in prefixes]]

    def _logits_after(
        self, cache: DynamicCache, edits: BatchEdits, prefixes: list[tuple[int, ...]]
    ) -> Float[Tensor, "row prefix vocabulary"]:
        """Run a tree of prefixes in one pass. Each is its last token, which sees the prompt and its own ancestors."""
        device = self._device
        width = cache.get_seq_length()
        rows = len(self._batch.lengths)  # One, where the rows part only at an edit.
        ids = torch.tensor([prefix[-1] for prefix in prefixes], device=device).expand(rows, -1)
        depths = torch.tensor([len(prefix) - 1 for prefix in prefixes], device=device)
        is_ancestor = [[prefix[: len(other)] == other for other in prefixes] for prefix in prefixes]
        visible = pad(torch.tensor(is_ancestor, device=device), (width, 0), value=True).expand(rows, -1, -1)
        key_places = torch.cat([torch.arange(width, device=device), width + depths])
        distances = width + depths[:, None] - key_places
        positions = self._next_positions[:rows, None] + depths
        return self._extend(cache, edits, ids, positions, visible, distances[None])

    def generate(
        self,
        max_new_tokens: int,
        stop_tokens: Collection[int],
        temperature: float = 0.0,
        seeds: Sequence[int] = (),
        only: Collection[int] | None = None,
        top_p: float = 1.0,
        grammar: Grammar | None = None,
    ) -> list[list[int]]:
        """Generate each row's tokens. Rows leave the batch as they finish, which uses the continuation up.

        Rows outside `only` leave after their first token. A response ends where the model's context does.
        """
        logits = self.next_logits
        responses: list[list[int]] = [[] for _ in logits]
        running = list(range(len(responses)))
        generators = [torch.Generator().manual_seed(seed) for seed in seeds]
        width = self._cache.get_seq_length()
        longest = max(self._batch.lengths)
        max_new_tokens = int(min(max_new_tokens, self._limits.context - longest + 1))
        if max_new_tokens > 1:
            assert not self._batch.is_recurrent or min(self._batch.lengths) == width, "padding has entered the state"
            repeat_single_rows(self._cache, len(responses))
        for step in range(1, max_new_tokens + 1):
            if grammar:
                logits = grammar.masked(logits, running)
            if temperature:
                tokens = _sample(logits / temperature, top_p, [generators[row] for row in running])
            else:
                tokens = logits.argmax(-1).tolist()
            if grammar:
                grammar.advance(running, tokens)
            for row, token in zip(running, tokens, strict=True):
                responses[row].append(token)
            staying = [
                place
                for place, (row, token) in enumerate(zip(running, tokens, strict=True))
                if token not in stop_tokens and (only is None or row in only)
            ]
            if not staying or step == max_new_tokens:
                break
            if len(staying) < len(running):
                running = [running[place] for place in staying]
                self._edits = self._edits.of_rows(staying)
                self._cache.reorder_cache(torch.tensor(staying))
            so_far = [responses[row] for row in running]
            if longest + step - 1 == self._limits.rope_switch and not self._limits.dynamic:
                # LongRoPE's other frequencies start here, and the stored keys do not have them.
                self._cache = self._empty_cache()
                logits = self._rerun_prompt(so_far, self._cache, keep_last=1)[:, -1]
            else:
                logits = self._next_step(running, [each[-1] for each in so_far], width, step)
        return responses

    def _next_step(self, rows: list[int], tokens: list[int], width: int, step: int) -> Float[Tensor, "row vocabulary"]:
        """Run the `step`th token of each row's response, after prompts that were padded to `width`."""
        # Padding lies before a prompt and between it and its response, so it is masked and left out of the numbering.
        ends = self._key_ends[rows, None, None]
        key_places = torch.arange(width + step, device=self._device)
        visible = ((key_places >= self._first_keys[rows, None, None]) & (key_places < ends)) | (key_places >= width)
        padding_between = torch.where(key_places < width, width - ends, 0)
        distances = width + step - 1 - key_places - padding_between
        ids = torch.tensor(tokens, device=self._device)[:, None]
        positions = self._next_positions[rows, None] + step - 1
        return self._extend(self._cache, self._edits, ids, positions, visible, distances)[:, -1]

    def _rerun_prompt(
        self, responses: Sequence[Sequence[int]], cache: DynamicCache, keep_last: int
    ) -> Float[Tensor, "row token vocabulary"]:
        """Run the single prompt from its start with each response after it, and keep the last tokens' logits."""
        added = torch.tensor(responses, device=self._device)
        prompt_ids = self._batch.arguments["input_ids"][:1].expand(len(added), -1)
        ids = torch.cat([prompt_ids, added], dim=1)
        arguments = self._batch.arguments | {
            "input_ids": ids,
            "use_cache": True,
            "past_key_values": cache,
            "logits_to_keep": list(range(ids.shape[1] - keep_last, ids.shape[1])),
        }
        masks = {group: pad(mask[:1], (0, added.shape[1])) for group, mask in self._batch.masks.items()}
        masks["reply"] = torch.arange(ids.shape[1])[None] >= prompt_ids.shape[1]
        _, output = self._hooked.run(arguments, self._edits, masks)
        return _require_finite(output.logits[:, -keep_last:])

    def _extend(
        self,
        cache: DynamicCache,
        edits: BatchEdits,
        ids: Int[Tensor, "row token"],
        positions: Int[Tensor, "row token"],
        visible: Bool[Tensor, "row token key"],
        distances: Int[Tensor, "#row token key"],
    ) -> Float[Tensor, "edited_row token vocabulary"]:
        """Run more tokens on the stored keys and values."""
        arguments = {
            "input_ids": ids,
            "position_ids": positions,
            "attention_mask": attention_mask(self._hooked.module, visible, distances),
            "use_cache": True,
            "past_key_values": cache,
        }
        self.read_after_prompt, output = self._hooked.run(arguments, edits, read=self._read_after_prompt)
        return _require_finite(output.logits)


def _sample(logits: Float[Tensor, "row vocabulary"], top_p: float, generators: list[torch.Generator]) -> list[int]:
    """Draw each row's token with that row's own generator, so that a sample does not depend on its batch."""
    if top_p < 1:
        logits = TopPLogitsWarper(top_p)(None, logits)
    rows = zip(logits.softmax(-1).cpu(), generators, strict=True)
    return [int(torch.multinomial(probabilities, 1, generator=generator)) for probabilities, generator in rows]


def _require_finite(logits: Float[Tensor, "*shape"]) -> Float[Tensor, "*shape"]:
    if not logits.sum(dtype=torch.float32).isfinite():
        raise InterpError("the model's logits overflowed; use a smaller alpha, or dtype float32 or bfloat16")
    return logits.float()
