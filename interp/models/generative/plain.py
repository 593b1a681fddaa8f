"""One prompt through transformers with torch's own hooks: what `doctor` holds the fast paths to."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import pad

from interp.core.edits import Edit
from interp.models.hooks.hooked import Hooked
from interp.models.sources.hardware import move_to_model
from interp.models.transformers_types import Arguments


@dataclass(frozen=True, eq=False)
class PlainPass:
    """What the plain model gives at the prompt's last token, and at each token of a response after it."""

    residuals: Float[Tensor, "layer token d"]
    log_probs: Float[Tensor, "token vocabulary"]


@torch.no_grad()
def plain_pass(hooked: Hooked, prompt: Arguments, response: Sequence[int] = (), edit: Edit | None = None) -> PlainPass:
    """Run a prompt and a response as one text, with no stored keys. The edit is made to every token."""
    arguments = move_to_model(_with_response(prompt, response), hooked.module)
    kept = 1 + len(response)
    with _recording(hooked, edit, kept) as residuals:
        logits = hooked.module(**arguments, use_cache=False).logits
    return PlainPass(torch.stack(residuals), logits[0, -kept:].float().log_softmax(-1).cpu())


def _with_response(prompt: Arguments, response: Sequence[int]) -> Arguments:
    ids = prompt["input_ids"]
    arguments = prompt | {"input_ids": torch.cat([ids, torch.tensor([list(response)], dtype=ids.dtype)], dim=1)}
    arguments |= {name: pad(value, (0, len(response))) for name, value in prompt.items() if name.endswith("type_ids")}
    positions = prompt.get("position_ids")
    if positions is not None:
        following = positions[..., -1:] + 1 + torch.arange(len(response))
        arguments["position_ids"] = torch.cat([positions, following], dim=-1)
    return arguments


@contextmanager
def _recording(hooked: Hooked, edit: Edit | None, tokens: int) -> Iterator[list[Tensor]]:
    """Hook every layer. The list that is yielded fills with each layer's last tokens as the model runs."""
    residuals: list[Tensor] = []

    def visit(residual: Tensor) -> Tensor:
        if edit is not None and len(residuals) == edit.point.layer:
            residual = edit.function(residual)
        residuals.append(residual[0, -tokens:].float().cpu())
        return residual

    def visit_input(_: nn.Module, args: tuple, kwargs: Arguments) -> tuple[tuple, Arguments]:
        if args:
            return (visit(args[0]), *args[1:]), kwargs
        return args, kwargs | {"hidden_states": visit(kwargs["hidden_states"])}

    blocks = list(hooked.module.get_submodule(hooked.paths.blocks))
    with ExitStack() as stack:
        for block in blocks:
            stack.enter_context(block.register_forward_pre_hook(visit_input, with_kwargs=True))
        if hooked.paths.final_norm:
            norm = hooked.module.get_submodule(hooked.paths.final_norm)
            stack.enter_context(norm.register_forward_pre_hook(visit_input, with_kwargs=True))
        else:
            stack.enter_context(blocks[-1].register_forward_hook(lambda _, args, output: visit(output)))
        yield residuals
