"""Loading a model's weights and processor, from a checkpoint or from memory, or drawing fresh weights."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy

import torch
import transformers
from transformers import PreTrainedModel

from interp.core.errors import InterpError, is_out_of_memory, listing
from interp.models.sources.checkpoints import Checkpoint
from interp.models.sources.hardware import choose_device
from interp.models.sources.in_memory import InMemory
from interp.models.sources.source import LoadOptions, Source
from interp.models.transformers_types import Processor

_USUAL_DEVIATION = 0.02  # transformers' default `initializer_range`.


def load_weights(source: Source, auto_class: str, options: LoadOptions) -> PreTrainedModel:
    """Load the transformers model. Only safetensors files are read, and every weight must be in them."""
    dtype, device = options.dtype, options.device
    try:
        if options.untrained_seed is not None:
            return untrained_module(source, auto_class, dtype, device, options.untrained_seed)
        module = source.module if isinstance(source, InMemory) else _from_files(source, auto_class, dtype, device)
        if options.adapter:
            options.adapter.put_on(module)
        return module
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
    # Outside the handler, whose traceback holds the weights that did fit.
    raise InterpError(
        f"the weights of {source.name} do not fit in memory as {dtype}; use a smaller dtype, or device 'auto' to "
        "spread them over several GPUs and main memory"
    )


def _from_files(source: Checkpoint, auto_class: str, dtype: str, device: str | None) -> PreTrainedModel:
    target = choose_device(device)
    options = {"dtype": getattr(torch, dtype), "use_safetensors": True, "output_loading_info": True}
    if device == "auto":
        options["device_map"] = "auto"
    elif "quantization_config" in source.config:  # Quantised weights cannot be moved once they are loaded.
        options["device_map"] = target
    with without_progress_bar():
        module, report = source.open(getattr(transformers, auto_class), **options)
    if report["missing_keys"]:
        raise InterpError(
            f"{source.name} lacks the weights {listing(sorted(report['missing_keys']), 3)}, "
            "which would be left random; save the whole model"
        )
    if "device_map" not in options:
        module = module.to(target)
    return module.eval().requires_grad_(False)


def load_processor(source: Source, auto_class: str = "AutoProcessor") -> Processor:
    """Load the processor, and check that it is whole.

    Where files are missing, transformers can give a blank tokenizer, or a tokenizer in place of a processor.
    """
    if isinstance(source, InMemory):
        return source.processor
    processor = source.open(getattr(transformers, auto_class))
    if auto_class == "AutoProcessor" and not hasattr(processor, "tokenizer"):
        raise source.incomplete("it has no processor for both frames and text")
    tokenizer = getattr(processor, "tokenizer", processor)
    if tokenizer.encode("a") == tokenizer.encode("b"):
        raise source.incomplete("its tokenizer has no vocabulary")
    return processor


@contextmanager
def without_progress_bar() -> Iterator[None]:
    """Hide transformers' bar for reading weights into memory, which would break up ours and fill logs."""
    previous = transformers.utils.logging.set_tqdm_hook(
        lambda make, args, options: make(*args, **options | {"disable": True})
    )
    try:
        yield
    finally:
        transformers.utils.logging.set_tqdm_hook(previous)


def untrained_module(source: Source, auto_class: str, dtype: str, device: str | None, seed: int) -> PreTrainedModel:
    """Build the model from its configuration alone, with transformers' own initialisation.

    The weights are drawn on the CPU, so that every device gets the same ones. A matrix that transformers leaves at zero
    is drawn too: Gemma 3's projector is one, and would hide the frames from the language model.
    """
    if isinstance(source, InMemory):
        build = type(source.module)._from_config
        config = deepcopy(source.module.config)
        dtype = source.dtype
        target = next((str(each.device) for each in source.module.parameters() if not each.is_meta), "cpu")
    else:
        build = getattr(transformers, auto_class).from_config
        config = source.open(transformers.AutoConfig)
        target = choose_device(device)
    with torch.random.fork_rng(devices=[]), torch.device("cpu"):
        torch.default_generator.manual_seed(seed % 2**32)  # `torch.manual_seed` would reseed the GPUs too.
        module = build(config, dtype=getattr(torch, dtype))
        for weight in module.parameters():
            if weight.ndim > 1 and not weight.any():
                torch.nn.init.normal_(weight, std=_USUAL_DEVIATION)
    return module.to(target).eval().requires_grad_(False)
