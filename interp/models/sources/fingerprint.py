"""Hashing a model in memory, so that the cache follows every change that the user makes to it."""

import inspect
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from accelerate.utils import align_module_device
from jaxtyping import UInt8
from nnsight.intervention.source import Controller
from torch import Tensor
from torch.nn.functional import pad
from transformers import PreTrainedModel
from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest

from interp.core.digests import array_digest, digest
from interp.core.identity import UNNAMED
from interp.models.transformers_types import Processor

_PEFT_STATE = ("active_adapters", "disable_adapters", "scaling", "merged_adapters")
_LIBRARIES = (
    "transformers",
    "transformers_modules",
    "nnsight",
    "accelerate",
    "peft",
    "bitsandbytes",
    "torch",
    "timm",
    "transformer_lens",
)
_WORDS_AT_ONCE = 2**24
_ODD = 0x2545F4914F6CDD1D
# A pass changes these, and no result depends on what the last one left.
_LEFT_BY_A_PASS = ("training", "max_seq_len_cached")


class Fingerprint:
    """Two hashes of a model and its processor. Saved directions and gates hold the first, and cache keys both."""

    def __init__(self, module: PreTrainedModel, processor: Processor) -> None:
        self._module = module
        self._processor = processor
        self._tokenizer: Processor = getattr(processor, "tokenizer", processor)
        self._checksum = ""
        self._hash = ""

    def weights(self) -> str:
        """Hash the tensors, PEFT adapters and settings. That is slow, so it waits for a quick checksum to change."""
        settings = [*_model_settings(self._module), *_processor_settings(self._processor)]
        checksums = [(name, _checksum(tensor)) for name, tensor in self._module.state_dict().items()]
        checksum = digest([settings, checksums])
        if checksum != self._checksum:
            tensors = [(name, array_digest(_bytes(tensor).cpu().numpy())) for name, tensor in _tensors(self._module)]
            self._hash = digest([settings, tensors, self._tokenizer.get_vocab()])
            self._checksum = checksum
        return self._hash

    def state(self) -> str:
        """Hash the rest: each part's class, attributes and unsaved buffers, and how the tokenizer splits.

        Code of the user's own may depend on anything, so a model that runs some is `UNNAMED`.
        """
        described = []
        is_named = True
        for path, part in self._module.named_modules():
            public = {name: value for name, value in vars(part).items() if name[0] != "_" and name != "forward"}
            functions = [type(part).forward, *filter(inspect.isroutine, public.values())]
            functions = [each for each in functions if not _name(each).startswith("accelerate.")]
            plain = {
                name: repr(value)
                for name, value in public.items()
                if isinstance(value, int | float | str) and name not in _LEFT_BY_A_PASS
            }
            rescales = getattr(part, "rope_type", None) in ("dynamic", "longrope")
            unsaved = sorted(part._non_persistent_buffers_set - ({"inv_freq"} if rescales else set()))
            buffers = [_checksum(buffer) for name in unsaved if (buffer := part._buffers[name]) is not None]
            described.append([path, type(part).__qualname__, list(map(_name, functions)), plain, buffers])
            is_named &= _runs_own_forward(part) and all(map(_is_of_a_library, [type(part), *functions]))
        state = digest([described, _splitting(self._tokenizer)])
        return state if is_named else f"{UNNAMED} {state}"


def foreign_hooks(module: PreTrainedModel) -> Iterator[str]:
    """Yield the path of each part that has a hook of the user's own."""
    for path, part in module.named_modules():
        hooks = (*part._forward_pre_hooks.values(), *part._forward_hooks.values())
        # nnsight would pass over a `forward` that was replaced on a part that accelerate moves.
        is_passed_over = hasattr(part, "_hf_hook") and not _runs_own_forward(part)
        if is_passed_over or not all(_is_of_a_library(getattr(hook, "func", hook)) for hook in hooks):
            yield path


def _name(code: Any) -> str:
    """Name a function or a class by the file that it was written in, which `functools.wraps` does not change."""
    module = getattr(code, "__globals__", {}).get("__name__") or getattr(code, "__module__", None)
    return f"{module}.{getattr(code, '__qualname__', '')}"


def _is_of_a_library(code: Any) -> bool:
    name = _name(code)
    # TransformerLens wraps a user's hook in a function of its own.
    return name.partition(".")[0] in _LIBRARIES and "HookPoint.add_hook" not in name


def _runs_own_forward(part: torch.nn.Module) -> bool:
    """Whether a part runs its class's `forward`, under whatever nnsight and accelerate have put around it."""
    forward = vars(part).get("forward", type(part).forward)
    if isinstance(forward, Controller):
        forward = forward.state.body
    elif isinstance(forward, partial) and _name(forward.func).startswith("accelerate."):
        forward = vars(part)["_old_forward"]
    if getattr(forward, "__self__", None) is part:
        forward = forward.__func__
    return forward is type(part).forward


def _splitting(tokenizer: Processor) -> object:
    """Describe how a tokenizer splits text. Padding and truncation are left out, since every call sets them."""
    options = [getattr(tokenizer, name, None) for name in ("split_special_tokens", "eos_token", "chat_template")]
    if backend := getattr(tokenizer, "backend_tokenizer", None):
        parts = (backend.model, backend.normalizer, backend.pre_tokenizer, backend.post_processor, backend.decoder)
        options += [part and xxh3_64_hexdigest(part.__getstate__()) for part in parts]
    return repr([options, tokenizer.added_tokens_decoder])


def _model_settings(module: PreTrainedModel) -> list[object]:
    config = {key: value for key, value in module.config.to_dict().items() if key != "_name_or_path"}
    peft_layers = [part for part in module.modules() if hasattr(part, "adapter_layer_names")]
    peft_state = [[getattr(layer, name, None) for name in _PEFT_STATE] for layer in peft_layers]
    stop_tokens = module.generation_config.eos_token_id if module.can_generate() else None
    return [repr(config), repr(peft_state), stop_tokens]


def _processor_settings(processor: Processor) -> list[str]:
    tokenizer: Processor = getattr(processor, "tokenizer", processor)
    parts: list[Processor] = [getattr(processor, name, None) for name in ("image_processor", "video_processor")]
    settings = [part.to_json_string() for part in (processor, *parts) if hasattr(part, "to_json_string")]
    return [*settings, repr(processor.chat_template), repr(tokenizer.encode("a")), str(len(tokenizer))]


def _tensors(module: PreTrainedModel) -> Iterator[tuple[str, Tensor]]:
    """Yield every tensor by name. Those that are offloaded are brought back, one part at a time."""
    for name, tensor in module.state_dict().items():
        if not tensor.is_meta:
            yield name, tensor
            continue
        path, _, attribute = name.rpartition(".")
        with align_module_device(part := module.get_submodule(path), "cpu"):
            yield name, getattr(part, attribute).detach()


def _bytes(tensor: Tensor) -> UInt8[Tensor, " byte"]:
    plain = tensor if type(tensor) is Tensor else tensor.dequantize()
    return plain.reshape(-1).view(torch.uint8)


def _checksum(tensor: Tensor) -> tuple[str, int] | None:
    """Hash a tensor quickly, where it lies. A plain sum would miss a change of signs, whose bits cancel."""
    if tensor.is_meta:
        return None
    flat = _bytes(tensor)
    if flat.is_cpu:
        return str(tensor.dtype), xxh3_64_intdigest(flat.numpy().data)
    total = 0
    for part in flat.split(8 * _WORDS_AT_ONCE):
        words = pad(part, (0, -len(part) % 8)).clone().view(torch.int64)
        words += torch.arange(len(words), device=words.device) * _ODD
        for _ in range(2):
            words = (words ^ (words >> 32)) * _ODD
        total = (total * _ODD + int((words ^ (words >> 32)).sum())) % 2**64
    return str(tensor.dtype), total
