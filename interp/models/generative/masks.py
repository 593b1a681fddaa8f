"""Attention masks for tokens that continue a prompt."""

from inspect import signature

import torch
from jaxtyping import Bool, Int
from torch import Tensor
from transformers import PreTrainedModel

_FULL = "full_attention"
_SLIDING = "sliding_attention"


def continuation_problem(module: PreTrainedModel, is_recurrent: bool) -> str:
    """Say why a model cannot be given its own positions and attention mask for each new token, if it cannot.

    Other types of layer pass only if the model's adapter says that it `is_recurrent`.
    """
    config = module.config.get_text_config()
    layer_types = {*(getattr(config, "layer_types", None) or ()), *getattr(config, "attention_layers", ())}
    takes_positions = "position_ids" in signature(type(module).forward).parameters
    has_unknown_layers = layer_types - {_FULL, _SLIDING} and not is_recurrent
    if has_unknown_layers or getattr(config, "alibi", False) or not takes_positions:
        return (
            f"a {type(module).__name__} can be recorded, but interp generates only with full or sliding attention "
            "and explicit positions; serve it behind an endpoint for responses"
        )
    if config._attn_implementation not in ("sdpa", "eager"):
        return f"{config._attn_implementation} takes no custom mask; call model.set_attn_implementation('sdpa') first"
    return ""


def attention_mask(
    module: PreTrainedModel, visible: Bool[Tensor, "row new key"], distances: Int[Tensor, "#row new key"]
) -> Tensor | dict[str, Tensor]:
    """Make the mask that `forward` takes, or one for each type of layer where the model has both.

    `visible` says which keys each new token may see, and `distances` how many real tokens back they lie.
    """
    config = module.config.get_text_config()
    layer_types = getattr(config, "layer_types", None)
    window = getattr(config, "sliding_window", None)

    def additive(allowed: Tensor) -> Tensor:
        return torch.where(allowed, 0.0, torch.finfo(module.dtype).min).to(module.dtype)[:, None]

    if not window or (layer_types and _SLIDING not in layer_types):
        return additive(visible)
    within_window = additive(visible & (distances < window))
    return {_FULL: additive(visible), _SLIDING: within_window} if layer_types else within_window
