"""A lesson: all that the upper blocks need to be trained on some prompts, from one pass of the plain model."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, fields

import torch
from jaxtyping import Bool, Float, Int
from safetensors.torch import load, save
from torch import Tensor, nn
from torch.nn.functional import one_hot
from transformers import PreTrainedModel

from interp.core.errors import InterpError
from interp.core.model import ModelInput
from interp.core.teaching import Aim
from interp.models.generative.model import GenerativeModel
from interp.models.generative.rows import marked_row
from interp.models.sources.hardware import move_to_model
from interp.models.training.trees import Tree, tree_of
from interp.models.transformers_types import Arguments

TOP_TOKENS = 64
"""The plain model's probabilities are kept for this many tokens, and for all the others as one."""


@dataclass(frozen=True, eq=False)
class Lesson:
    """A tree of tokens, with the `residual` stream that enters the first block to run, and any `embeddings` it needs.

    Each target belongs to the prompt that is its `owner`, and is predicted at a `place` in the tree. It has the
    `probabilities` of some `tokens`, the likeliest first, and then of the rest. That of a prompt which is not `held` to
    the plain model is a single token.
    """

    tree: Tree
    residual: Float[Tensor, "1 token d"]
    embeddings: Float[Tensor, "..."]
    owners: Int[Tensor, " target"]
    places: Int[Tensor, " target"]
    tokens: Int[Tensor, "target top"]
    probabilities: Float[Tensor, "target top+1"]
    held: Bool[Tensor, " target"]

    def to_bytes(self) -> bytes:
        tensors = vars(self) | self.tree.by_token | {"depths": self.tree.depths, "ends": self.tree.ends}
        return save({name: each.contiguous() for name, each in tensors.items() if name != "tree"})

    @classmethod
    def from_bytes(cls, content: bytes) -> "Lesson":
        tensors = load(content)
        own = {each.name: tensors.pop(each.name) for each in fields(cls)[1:]}
        depths, ends = tensors.pop("depths"), tensors.pop("ends")
        return cls(Tree(tensors, depths, ends), **own)

    @property
    def depths(self) -> Int[Tensor, " target"]:
        """How many of its reply's tokens come before each target."""
        return torch.arange(len(self.owners)) - torch.searchsorted(self.owners, self.owners)

    def divergences(self, logits: Float[Tensor, "target vocabulary"]) -> Float[Tensor, " target"]:
        """KL(target ‖ model), which for a single token is the cross-entropy."""
        wanted = self.probabilities.to(logits.device)
        return (wanted.xlogy(wanted) - wanted * _log_shares(logits, self.tokens.to(logits.device))).sum(1)


def _log_shares(logits: Float[Tensor, "target _"], tokens: Int[Tensor, "target top"]) -> Float[Tensor, "target top+1"]:
    rest = logits.scatter(1, tokens, -torch.inf).logsumexp(1, keepdim=True)
    return torch.cat([logits.gather(1, tokens), rest], dim=1).log_softmax(1)


def logits_at(
    module: PreTrainedModel, arguments: Arguments, places: Int[Tensor, " target"]
) -> Float[Tensor, "target vocabulary"]:
    kept, column = places.unique(return_inverse=True)
    logits = module(**arguments, logits_to_keep=kept.tolist()).logits[0]
    logits = logits[(column if len(logits) == len(kept) else places).tolist()]  # Some models keep them all.
    if not logits.sum(dtype=torch.float32).isfinite():
        raise InterpError("the model's logits overflowed; use a lower learning rate, or dtype float32 or bfloat16")
    return logits.float()


def make_lesson(model: GenerativeModel, inputs: Sequence[ModelInput], aims: Sequence[Aim], block: int) -> Lesson:
    """Run the plain model on prompts about one video, and keep what enters `block` and what comes out at the top."""
    adapter, module = model._adapter, model._module
    rows = [marked_row(adapter, module, each) for each in inputs]
    replies = [
        adapter.tokenise_openings([aim.reply], each.prompt)[0] if aim.reply else []
        for each, aim in zip(inputs, aims, strict=True)
    ]
    tree, paths = tree_of(rows, replies)
    arguments = tree.arguments(module)
    if rows[0].visual is not None:
        # Once, unless a chat template puts the video after the question.
        copies = adapter.visual_mask(tree.by_token["input_ids"]).sum() // max(int(rows[0].groups["visual"].sum()), 1)
        arguments |= move_to_model(adapter.visual_arguments([rows[0].visual] * max(copies, 1)), module)
    places = [path[len(row.ids) - 1 :] for row, path in zip(rows, paths, strict=True)]
    owners = torch.cat([torch.full_like(own, at) for at, own in enumerate(places)])

    kept = {"embeddings": torch.zeros(0)}

    def keep_residual(_: nn.Module, args: tuple, kwargs: Arguments) -> None:
        kept["residual"] = (args[0] if args else kwargs["hidden_states"]).to("cpu", copy=True)

    def keep_embeddings(_: nn.Module, args: tuple, kwargs: Arguments) -> None:
        kept["embeddings"] = kwargs["inputs_embeds"].to("cpu", copy=True)

    blocks = model._hooked.paths.blocks
    with ExitStack() as stack:
        first = module.get_submodule(f"{blocks}.{block}")
        stack.enter_context(first.register_forward_pre_hook(keep_residual, with_kwargs=True))
        if adapter.embeds_for_each_block:
            tower = module.get_submodule(blocks.rpartition(".")[0])
            stack.enter_context(tower.register_forward_pre_hook(keep_embeddings, with_kwargs=True))
        logits = logits_at(module, arguments, torch.cat(places)).cpu()

    held = torch.tensor([aim.kind == "hold" for aim in aims])[owners]
    ranked = logits.clone()
    for at, (aim, reply) in enumerate(zip(aims, replies, strict=True)):
        if aim.kind != "hold":
            own = (owners == at).nonzero()[:, 0]
            stop = max(model._stop_tokens, key=lambda token: logits[own[-1], token])
            ranked[own, [*reply, stop]] = torch.inf
    tokens = ranked.topk(min(TOP_TOKENS, logits.shape[1] - 1)).indices
    shares = _log_shares(logits, tokens).exp()
    probabilities = torch.where(held[:, None], shares, one_hot(torch.tensor(0), shares.shape[1]))
    return Lesson(tree, kept["residual"], kept["embeddings"], owners, torch.cat(places), tokens, probabilities, held)
