"""Several prompts about one video as a single row, in which a beginning that they share stands once."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import isinf

import torch
from jaxtyping import Int
from torch import Tensor
from torch.nn.functional import pad
from transformers import PreTrainedModel

from interp.models.generative.adapter import GenerativeAdapter, Row
from interp.models.generative.lengths import length_limits
from interp.models.generative.masks import attention_mask
from interp.models.sources.hardware import device_of, move_to_model
from interp.models.transformers_types import Arguments


def can_branch(adapter: GenerativeAdapter, module: PreTrainedModel) -> bool:
    """Whether a tree may have several rows. That takes a model whose mask and positions we can set."""
    return adapter.shares_prefixes and not adapter.attends_ahead and isinf(length_limits(module).rope_switch)


@dataclass(frozen=True, eq=False)
class Tree:
    """Tokens in depth-first order. Each is seen by those after it, up to its `end`, and lies `depth` from the root.

    `by_token` has the arguments of `forward` whose last axis is the tokens, `input_ids` among them.
    """

    by_token: dict[str, Tensor]
    depths: Int[Tensor, " token"]
    ends: Int[Tensor, " token"]

    def arguments(self, module: PreTrainedModel) -> Arguments:
        arguments = move_to_model({name: each.unsqueeze(-2) for name, each in self.by_token.items()}, module)
        if self.ends.min() < len(self.ends):
            depths, ends = (each.to(device_of(module), torch.int32) for each in (self.depths, self.ends))
            places = torch.arange(len(ends), device=ends.device)
            visible = (places <= places[:, None]) & (places[:, None] < ends)
            arguments["attention_mask"] = attention_mask(module, visible[None], (depths[:, None] - depths)[None])
        return arguments | {"use_cache": False}


def tree_of(rows: Sequence[Row], replies: Sequence[Sequence[int]]) -> tuple[Tree, list[Int[Tensor, " _"]]]:
    """Join prompts, each with its reply. Also give, for each, the place of each of its tokens in the tree."""
    texts = [_with_reply(row, reply, branches=len(rows) > 1) for row, reply in zip(rows, replies, strict=True)]
    paths: dict[int, Tensor] = {}
    parts: list[dict[str, Tensor]] = []
    last_ids = last_path = ends = torch.zeros(0, dtype=torch.long)
    # In sorted order, a text shares the most with the one before it.
    for at in sorted(range(len(texts)), key=lambda at: texts[at]["input_ids"].tolist()):
        ids = texts[at]["input_ids"]
        shared = int((ids[: len(last_ids)] == last_ids[: len(ids)]).cumprod(0).sum())
        parts.append({name: each[..., shared:] for name, each in (texts[at] | {"depths": _count(ids)}).items()})
        paths[at] = torch.cat([last_path[:shared], len(ends) + _count(ids[shared:])])
        ends = pad(ends, (0, len(ids) - shared))
        ends[paths[at]] = len(ends)
        last_ids, last_path = ids, paths[at]
    by_token = {name: torch.cat([part[name] for part in parts], dim=-1) for name in parts[0]}
    depths = by_token.pop("depths")
    return Tree(by_token, depths, ends), [paths[at] for at in range(len(texts))]


def _with_reply(row: Row, reply: Sequence[int], branches: bool) -> dict[str, Tensor]:
    """A model takes the tokens' types only to make its own positions and mask, so a tree that branches has none."""
    by_token = {"input_ids": torch.cat([row.ids, row.ids.new_tensor(reply)])}
    if not branches:
        by_token |= {name: pad(each, (0, len(reply))) for name, each in row.by_token.items()}
    if branches or "position_ids" in row.by_token:
        positions = row.by_token.get("position_ids", _count(row.ids))
        by_token["position_ids"] = torch.cat([positions, positions[..., -1:] + 1 + torch.arange(len(reply))], dim=-1)
    return by_token


def _count(tokens: Int[Tensor, " token"]) -> Int[Tensor, " token"]:
    return torch.arange(len(tokens))
