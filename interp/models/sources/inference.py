"""The state in which a module runs, whatever state its owner has left it or torch in."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch.nn.modules import module as every_module

from interp.core.errors import InterpError


def require_no_global_hooks() -> None:
    if every_module._global_forward_hooks or every_module._global_forward_pre_hooks:
        raise InterpError(
            "torch has a hook on every module, whose effect the cache could not tell apart; remove it, and use "
            "interp.edited"
        )


@contextmanager
def for_inference(module: Callable[[], torch.nn.Module]) -> Iterator[None]:
    """No dropout, no gradients and no autocast. What is kept from here can still serve a pass with gradients.

    That holds for weights too, so `module` is a function, which may load them.
    """
    require_no_global_hooks()
    with ExitStack() as stack:
        if torch.is_inference_mode_enabled():
            stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.no_grad())
        for kind in filter(torch.is_autocast_enabled, ("cpu", "cuda", "mps")):
            stack.enter_context(torch.autocast(kind, enabled=False))
        for part in module().modules():
            if part.training:
                part.training = False
                stack.callback(setattr, part, "training", True)
        yield
