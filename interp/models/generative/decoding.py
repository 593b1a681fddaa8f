"""Continuing prompts: scoring given openings, and generating responses."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor
from torch.nn.functional import pad
from transformers import DynamicCache, TopPLogitsWarper

from interp.core.edits import Read
from interp.core.errors import InterpError
from interp.core.model import Decoding
from interp.core.sites import HookPoint
from interp.models.generative import caches
from interp.models.generative.batches import Batch
from interp.models.generative.grammar import Grammar
from interp.models.generative.lengths import length_limits
from interp.models.generative.masks import attention_mask
from interp.models.generative.rows import MarkedRow
from interp.models.hooks.edits import BatchEdits
from interp.models.hooks.hooked import Hooked
from interp.models.hooks.tokens import members

Tokens = tuple[int, ...]


@dataclass(eq=False)
class Continuation:
    """Prompts that have run in one batch, with their keys and values kept. `rows` are their places in the `Pass`.

    Later tokens are in the groups `reply` and `all`. `places` has, for each row of the input, where its prompt starts
    and ends in the cache, and the position of its next token. One row of the input may branch into several.
    """

    hooked: Hooked
    batch: Batch
    cache: DynamicCache
    edits: BatchEdits
    rows: list[int]
    places: Int[Tensor, "_ 3"]
    next_logits: Float[Tensor, "row vocabulary"]
    read_in_reply: dict[int, list[dict[HookPoint, Tensor]]] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        hooked: Hooked,
        prompts: Sequence[MarkedRow],
        batch: Batch,
        cache: DynamicCache,
        edits: BatchEdits,
        rows: Sequence[int],
        logits: Float[Tensor, "row vocabulary"],
    ) -> "Continuation":
        firsts = batch.first_keys.tolist()
        places = [[first, first + len(row.ids), row.next_position] for first, row in zip(firsts, prompts, strict=True)]
        return cls(hooked, batch, cache, edits, list(rows), torch.tensor(places), _require_finite(logits))

    @classmethod
    def joined(cls, parts: Sequence["Continuation"]) -> "Continuation":
        """Make one batch of several, which are used up."""
        for part in parts:
            part._keep(range(len(part.rows)))
        widths = [part.cache.get_seq_length() for part in parts]
        shifts = [torch.tensor([1, 1, 0]) * (max(widths) - width) for width in widths]
        return replace(
            parts[0],
            cache=caches.joined([part.cache for part in parts]),
            edits=BatchEdits(own=[edits for part in parts for edits in part.edits.own]),
            rows=[row for part in parts for row in part.rows],
            places=torch.cat([part.places + shift for part, shift in zip(parts, shifts, strict=True)]),
            next_logits=torch.cat([part.next_logits for part in parts]),
        )

    def _keep(self, staying: Sequence[int]) -> None:
        """Give every row its own keys, values and edits, and let all but these leave the batch."""
        count = len(self.rows)
        caches.fill_rows(self.cache, count)
        if len(staying) < count:
            self.cache.reorder_cache(torch.tensor(staying))
        own = self.edits.own or [()] * count
        self.edits = BatchEdits(own=[self.edits.common + own[at] for at in staying])
        self.places = self.places.expand(count, -1)[list(staying)]
        self.rows = [self.rows[at] for at in staying]

    def log_probs(self, openings: Sequence[Sequence[int]], read: Read) -> Float[Tensor, "row opening"]:
        """Score all openings from one tree of their prefixes. An opening's last token is only predicted."""
        limits = length_limits(self.hooked.module)
        length = int((self.places[:, 1] - self.places[:, 0]).max())
        longest = max(map(len, openings), default=0)
        if length + longest - 1 > limits.context:
            raise InterpError(
                f"a prompt of {length} tokens leaves no room to score a response of {longest}, since the model takes "
                f"{limits.context:.0f}; shorten the prompt or the class names, or use fewer frames"
            )
        if openings and limits.rescales(length, length + longest):
            return torch.stack([self._log_prob_by_rerunning(tokens) for tokens in openings], dim=1)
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
        trees = self._trees(list(dict.fromkeys(prefixes)))
        logits = torch.cat([self._logits_after(tree, read) for tree in trees], dim=1)
        column_of = {prefix: column for column, prefix in enumerate(prefix for tree in trees for prefix in tree)}
        columns = [column_of[prefix] for prefix in prefixes]
        step_log_probs = logits[:, columns, list(targets)] - logits.logsumexp(-1)[:, columns]
        return totals.index_add(1, torch.tensor(owners), step_log_probs.cpu())

    def _trees(self, prefixes: list[Tokens]) -> list[list[Tokens]]:
        """Divide a tree among passes. A recurrent block would mix its branches, so there each has a pass."""
        if not caches.is_recurrent(self.cache):
            return [prefixes]
        parents = {prefix[:-1] for prefix in prefixes}
        # At least two tokens, since for one the library `fla` has a kernel with no gradient.
        leaves = [prefix * 2 if len(prefix) == 1 else prefix for prefix in prefixes if prefix not in parents]
        return [[leaf[: depth + 1] for depth in range(len(leaf))] for leaf in leaves]

    def _logits_after(self, tree: list[Tokens], read: Read) -> Float[Tensor, "row prefix vocabulary"]:
        """Run each prefix as its last token, which sees the prompt and its own ancestors."""
        ids = torch.tensor([prefix[-1] for prefix in tree]).expand(len(self.places), -1)
        depths = torch.tensor([len(prefix) - 1 for prefix in tree])
        is_ancestor = torch.tensor([[prefix[: len(other)] == other for other in tree] for prefix in tree])
        return self._extend(caches.forked(self.cache), ids, depths, is_ancestor, read)

    def _log_prob_by_rerunning(self, tokens: Sequence[int]) -> Float[Tensor, " row"]:
        logits = self._rerun_prompt([tokens] * len(self.places), len(tokens) + 1)[0][:, :-1]
        return logits.log_softmax(-1)[:, range(len(tokens)), list(tokens)].sum(1).cpu()

    def generate(
        self,
        decoding: Decoding,
        stop_tokens: Collection[int],
        seeds: Sequence[int],
        wanted: Collection[int],
        grammar: Grammar | None,
    ) -> dict[int, list[int]]:
        """Generate the tokens of the `wanted` rows, which leave as they finish. The model's context ends a response."""
        limits = length_limits(self.hooked.module)
        longest = int((self.places[:, 1] - self.places[:, 0]).max())
        most = int(min(decoding.max_new_tokens, limits.context - longest + 1))
        generators = [torch.Generator().manual_seed(seed) for seed in seeds]
        staying = [at for at, row in enumerate(self.rows) if row in wanted]
        logits = self.next_logits[staying]
        self._keep(staying)
        responses: dict[int, list[int]] = {row: [] for row in self.rows}
        for step in range(1, most + 1):
            if grammar:
                logits = grammar.masked(logits, self.rows)
            if decoding.temperature:
                tokens = _sample(logits / decoding.temperature, decoding.top_p, [generators[row] for row in self.rows])
            else:
                tokens = logits.argmax(-1).tolist()
            if grammar:
                grammar.advance(self.rows, tokens)
            for row, token in zip(self.rows, tokens, strict=True):
                responses[row].append(token)
            staying = [at for at, token in enumerate(tokens) if token not in stop_tokens]
            if not staying or step == most:
                break
            if len(staying) < len(tokens):
                self._keep(staying)
            so_far = [responses[row] for row in self.rows]
            if longest + step - 1 == limits.rope_switch and not limits.dynamic:
                # LongRoPE's other frequencies start here, and the stored keys do not have them.
                logits, self.cache = self._rerun_prompt(so_far, 1)
            else:
                ids = torch.tensor([each[-1:] for each in so_far])
                logits = self._extend(
                    self.cache, ids, torch.arange(step), torch.ones(1, step, dtype=torch.bool), Read()
                )
            logits = logits[:, -1]
        return responses

    def _rerun_prompt(
        self, responses: Sequence[Sequence[int]], keep_last: int
    ) -> tuple[Float[Tensor, "row token vocabulary"], DynamicCache]:
        """Run the single prompt from its start with each response after it, and keep the last tokens' logits."""
        prompt_ids = self.batch.arguments["input_ids"][:1].expand(len(responses), -1)
        ids = torch.cat([prompt_ids, prompt_ids.new_tensor(responses)], dim=1)
        cache = caches.empty_cache(self.hooked.module, caches.is_recurrent(self.cache))
        arguments = self.batch.arguments | {
            "input_ids": ids,
            "use_cache": True,
            "past_key_values": cache,
            "logits_to_keep": list(range(ids.shape[1] - keep_last, ids.shape[1])),
        }
        added = 0, len(responses[0])
        masks = {
            group: pad(mask[:1], added, value=group in ("reply", "all")) for group, mask in self.batch.masks.items()
        }
        return _require_finite(self.hooked.run(arguments, self.edits, masks).logits[:, -keep_last:]), cache

    def _extend(
        self,
        cache: DynamicCache,
        ids: Int[Tensor, "row token"],
        depths: Int[Tensor, " reply"],
        sees: Bool[Tensor, "token reply"],
        read: Read,
    ) -> Float[Tensor, "edited_row token vocabulary"]:
        """Run more tokens. They are the last of the reply's, which lie `depths` after the prompt's end."""
        device = self.batch.arguments["input_ids"].device
        rows, count = ids.shape
        first, end, next_position = self.places.to(device).T[..., None]
        depths = depths.to(device)
        # Padding lies before a prompt and between it and its reply, so it is masked and left out of the numbering.
        keys = torch.arange(cache.get_seq_length() + count - len(depths), device=device)
        in_prompt = ((keys >= first) & (keys < end))[:, None].expand(-1, count, -1)
        visible = torch.cat([in_prompt, sees.to(device).expand(rows, -1, -1)], dim=2)
        distances = depths[-count:, None] - torch.cat([keys - end, depths.expand(rows, -1)], dim=1)[:, None]
        arguments = {
            "input_ids": ids.to(device),
            "position_ids": next_position + depths[-count:],
            "attention_mask": attention_mask(self.hooked.module, visible, distances),
            "use_cache": True,
            "past_key_values": cache,
        }

        def keep(point: HookPoint, values: Tensor) -> None:
            for row, own in zip(self.rows, values, strict=False):
                self.read_in_reply.setdefault(row, []).append({point: read.reduce(own.float().clone())})

        points = read.points if members(None, read.tokens, 1) else ()
        return _require_finite(self.hooked.run(arguments, self.edits, read=points, keep=keep).logits)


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
