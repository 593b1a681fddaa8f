"""TransformerLens: a second back end, and results in its own terms."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor
from transformer_lens import ActivationCache
from transformer_lens.model_bridge import TransformerBridge
from transformers.utils import ModelOutput

from interp.core.activations import Activations
from interp.core.arguments import public
from interp.core.edits import Edit
from interp.core.errors import InterpError
from interp.core.sites import ATTENTION_MASK, HookPoint
from interp.models.hooks.blocks import BlockPaths
from interp.models.hooks.edits import BatchEdits, require_all_tokens
from interp.models.hooks.hooked import Hooked, StopPassError, Visit
from interp.models.transformers_types import Arguments

# The first that a bridge has. Some blocks norm what their attention and MLP give before they add it.
_COMPONENT_HOOKS = {
    "heads": ("attn.o.hook_in",),
    "attention": ("ln1_post.hook_out", "attn.hook_out"),
    "mlp": ("ln2_post.hook_out", "mlp.hook_out"),
}


class Bridged(Hooked):
    """The TransformerLens back end, which goes through a `TransformerBridge`'s hook points."""

    def __init__(self, bridge: TransformerBridge, paths: BlockPaths) -> None:
        super().__init__(bridge.original_model, paths)
        self._bridge = bridge

    def visit_pass(self, arguments: Arguments, visit: Visit, points: list[HookPoint], finish: bool) -> ModelOutput:
        def visit_point(point: HookPoint, values: Tensor, hook: object) -> Tensor:
            if point.component == "heads" and values.ndim == 4:  # A bridge gives heads an axis of their own.
                edited = visit(point, values.flatten(2)).unflatten(2, values.shape[2:])
            else:
                edited = visit(point, values)
            if point == points[-1] and not finish:
                raise StopPassError
            return edited

        def visit_mask(point: HookPoint, _: object, args: tuple, kwargs: Arguments) -> tuple[tuple, Arguments]:
            return visit(point, (args, kwargs))

        masked = [point for point in points if point.component == ATTENTION_MASK]
        hooks = [(_hook_name(self._bridge, each), partial(visit_point, each)) for each in points if each not in masked]
        with self._bridge.hooks(fwd_hooks=hooks), ExitStack() as stack:
            for point in masked:  # A bridge has no hook point for a mask.
                attention = self._bridge.blocks[point.layer].attn
                stack.enter_context(attention.register_forward_pre_hook(partial(visit_mask, point), with_kwargs=True))
            return self.module(**arguments)


@public
def activation_cache(acts: Activations, bridge: Any = None) -> ActivationCache:
    """Convert recorded activations to a TransformerLens `ActivationCache`.

    Args:
        acts: From `interp.record`.
        bridge: A `TransformerBridge` of the same model. Only the cache's methods that use weights need it.

    Returns:
        Every layer as `[clip, 1, d_model]`, where the one position is the site that was read. Layer k is both
        `resid_pre` of block k and `resid_post` of the block before.
    """
    if acts.site.component != "residual":
        raise InterpError(f"the activations are of {acts.site}; record the residual stream for an ActivationCache")
    tensors: dict[str, Tensor] = {}
    for layer, values in enumerate(acts):
        tensor = torch.tensor(values, dtype=torch.float32)[:, None]
        is_last = layer == len(acts) - 1
        tensors["ln_final.hook_in" if is_last else f"blocks.{layer}.hook_resid_pre"] = tensor
        if layer > 0:
            tensors[f"blocks.{layer - 1}.hook_resid_post"] = tensor
    return ActivationCache(tensors, bridge)


def edit_hook(bridge: Any, edit: Edit) -> tuple[str, Callable[..., Tensor]]:
    """Make one of a bridge's `fwd_hooks` from an edit of all tokens, or of each pass's last."""
    if edit.tokens != "last":
        require_all_tokens(edit, "a TransformerLens hook")
    if edit.point.whole.component == "heads":
        raise InterpError("an edit of heads has no TransformerLens hook here; give the bridge to interp.load")

    def apply(values: Tensor, hook: object) -> Tensor:
        is_last = torch.arange(values.shape[1])[None] == values.shape[1] - 1
        return BatchEdits((edit,)).apply(edit.point, values, {"last": is_last})

    return _hook_name(bridge, edit.point), apply


def _hook_name(bridge: Any, point: HookPoint) -> str:
    if point.vision:
        raise InterpError("a bridge's vision tower cannot be hooked; give interp.load the model's name or folder")
    if point.component != "residual":
        names = [f"blocks.{point.layer}.{name}" for name in _COMPONENT_HOOKS[point.whole.component]]
        return next(name for name in names if name in bridge.hook_dict)
    if point.layer < bridge.cfg.n_layers:
        return f"blocks.{point.layer}.hook_in"
    return "ln_final.hook_in" if "ln_final.hook_in" in bridge.hook_dict else f"blocks.{point.layer - 1}.hook_out"
