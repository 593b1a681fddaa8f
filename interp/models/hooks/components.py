"""Finding the module whose input or output is a hook point's tensor."""

from dataclasses import dataclass
from typing import Literal

from torch import nn
from transformers import PreTrainedConfig, PreTrainedModel

from interp.core.errors import InterpError
from interp.core.sites import ATTENTION_MASK, COMPONENTS, NOT_IN_RECURRENT_BLOCKS, HookPoint, Stack
from interp.models.hooks.blocks import BlockPaths, find_vision_blocks

_ATTENTIONS = ("self_attn", "attn", "attention", "self_attention")
_LINEAR_ATTENTIONS = ("linear_attn",)
_OUTPUT_PROJECTIONS = ("o_proj", "out_proj", "c_proj", "proj", "dense", "projection_layer")
_MLPS = ("mlp", "feed_forward")
# Where a block norms what its attention and its MLP give, the norms' outputs are what joins the residual stream.
_NORMS_AFTER = (
    {"attention": "post_attention_layernorm", "mlp": "post_feedforward_layernorm"},
    {"attention": "post_self_attn_layernorm", "mlp": "post_mlp_layernorm"},
)


@dataclass(frozen=True)
class Tap:
    """A module's dotted path, and which of its tensors is meant: its first argument, its result or its mask."""

    path: str
    side: Literal["input", "output", "mask"]


def _taps_and_sizes(
    module: nn.Module, paths: BlockPaths, config: PreTrainedConfig, vision: bool
) -> tuple[dict[HookPoint, Tap], Stack]:
    """Find every hook point of one tower. A component counts only if all the blocks that could have it do."""
    blocks = list(module.get_submodule(paths.blocks).children())
    by_block = [_block_taps(block, f"{paths.blocks}.{layer}") for layer, block in enumerate(blocks)]
    recurrent = tuple(layer for layer, block in enumerate(blocks) if _first_child(block, _LINEAR_ATTENTIONS))
    excused = [{*own, *(NOT_IN_RECURRENT_BLOCKS if layer in recurrent else ())} for layer, own in enumerate(by_block)]
    taps = {
        HookPoint(layer, component, vision): tap
        for layer, own in enumerate(by_block)
        for component, tap in own.items()
        if all(component in others for others in excused)
    }
    end = Tap(paths.final_norm, "input") if paths.final_norm else Tap(f"{paths.blocks}.{len(blocks) - 1}", "output")
    taps[HookPoint(len(blocks), vision=vision)] = end
    return taps, _sizes(taps, config, recurrent)


def _block_taps(block: nn.Module, path: str) -> dict[str, Tap]:
    taps = {"residual": Tap(path, "input")}
    if linear_attention := _first_child(block, _LINEAR_ATTENTIONS):
        taps["attention"] = Tap(f"{path}.{linear_attention}", "output")
    elif attention := _first_child(block, _ATTENTIONS):
        # An indexer groups the keys that the mask leaves, so hiding some would also change which others it picks.
        if not _first_child(getattr(block, attention), ("indexer",)):
            taps[ATTENTION_MASK] = Tap(f"{path}.{attention}", "mask")
        taps["attention"] = Tap(f"{path}.{attention}", "output")
        if projection := _first_child(getattr(block, attention), _OUTPUT_PROJECTIONS):
            taps["heads"] = Tap(f"{path}.{attention}.{projection}", "input")
    if mlp := _first_child(block, _MLPS):
        taps["mlp"] = Tap(f"{path}.{mlp}", "output")
    for norms in _NORMS_AFTER:
        if _first_child(block, (norms["mlp"],)):
            taps |= {component: Tap(f"{path}.{norm}", "output") for component, norm in norms.items()}
    return taps


def _first_child(module: nn.Module, names: tuple[str, ...]) -> str | None:
    return next((name for name in names if isinstance(getattr(module, name, None), nn.Module)), None)


def find_tower(module: PreTrainedModel, paths: BlockPaths, vision: bool) -> tuple[dict[HookPoint, Tap], Stack]:
    """Give the taps and the sizes of the blocks at `paths`, or of the vision tower that feeds them."""
    if not vision:
        return _taps_and_sizes(module, paths, module.config.get_text_config(), vision)
    vision_paths = find_vision_blocks(module)
    if vision_paths is None or not hasattr(module.config, "vision_config"):
        raise InterpError(f"interp finds no vision tower in a {type(module).__name__}; leave out the tower")
    return _taps_and_sizes(module, vision_paths, module.config.vision_config, vision)


def _sizes(taps: dict[HookPoint, Tap], config: PreTrainedConfig, recurrent: tuple[int, ...]) -> Stack:
    heads = getattr(config, "num_attention_heads", None) or getattr(config, "num_heads", 0)
    found = {point.component for point in taps} - (set() if heads else {"heads"})
    components = tuple(each for each in (*COMPONENTS, ATTENTION_MASK) if each in found)
    d_model = getattr(config, "embed_dim", None) or config.hidden_size
    return Stack(max(point.layer for point in taps), d_model, heads, components, recurrent)
