"""Choosing a device and a dtype."""

import ctypes
import os
import sys
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

from interp.core.errors import InterpError, InterpWarning, require_choice
from interp.models.transformers_types import Arguments

if TYPE_CHECKING:
    import torch
    from transformers import PreTrainedModel

DTYPES = ("float32", "bfloat16", "float16")


def choose_device(device: str | None) -> str:
    """Check the device that is asked for. By default, choose CUDA, MPS or the CPU, whichever is there first."""
    import torch

    if device in (None, "auto"):
        if torch.cuda.is_available():
            return "cuda"
        if _has_gpu_driver() and os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1"):
            message = f"the model runs on the CPU, since {_why_no_gpu()}; or pass device 'cpu' if that is meant"
            warnings.warn(message, InterpWarning, stacklevel=1)
        return "mps" if torch.backends.mps.is_available() else "cpu"
    try:
        torch.empty(1, device=device)
    except (RuntimeError, AssertionError, ImportError) as error:
        unusable = str(device).startswith("cuda") and _has_gpu_driver() and not torch.cuda.is_available()
        advice = _why_no_gpu() if unusable else "try 'cpu', 'cuda' or 'mps'"
        raise InterpError(f"the device {device!r} is not available here; {advice}") from error
    return str(device)


def _why_no_gpu() -> str:
    import torch

    build = f"CUDA {torch.version.cuda}" if torch.version.cuda else "no CUDA"
    return (
        f"this machine has a GPU driver that torch {torch.__version__} (built with {build}) cannot use: the driver is "
        "too old for it, or no GPU is visible. Compare with `nvidia-smi`, and update the driver or install a torch "
        "built for it"
    )


def device_of(module: "PreTrainedModel") -> "torch.device | str | int":
    """Find where a model takes its tokens."""
    return first_device(module.get_input_embeddings())


def first_device(module: "torch.nn.Module") -> "torch.device | str | int":
    """Find where a module's first weights run. Those that are offloaded have no device until they are used."""
    first: Any = next(part for part in module.modules() if list(part.parameters(recurse=False)))
    device = next(first.parameters()).device
    return first._hf_hook.execution_device if device.type == "meta" else device


def weight_of(module: "PreTrainedModel", name: str, beside: "torch.Tensor") -> "torch.Tensor":
    """Fetch a weight that is used outside its module's `forward`, from another device or from where it is offloaded."""
    from accelerate.utils import align_module_device

    with align_module_device(module):
        return getattr(module, name).to(beside.device)


def move_to_model(arguments: Arguments, module: "PreTrainedModel", for_tower: bool = False) -> Arguments:
    """Put the tensors among these arguments on the model's device, and pixels in its dtype.

    A tower that is called by itself takes them on the first device, as it does inside a model that is spread.
    """
    import torch

    device = first_device(module) if for_tower else device_of(module)
    moved = dict(arguments)
    for name, value in arguments.items():
        if isinstance(value, torch.Tensor):
            are_pixels = "pixel_values" in name and value.is_floating_point()
            moved[name] = value.to(device, module.dtype if are_pixels else None)
    return moved


def choose_dtype(dtype: str | None, device: str | None) -> str:
    """Check the dtype that is asked for. By default, choose bfloat16 on a CUDA device that has it, else float32.

    The checkpoint's own dtype is ignored, because half precision is very slow on most CPUs. The dtype is part of
    every cache key, so on a machine with no GPU driver it is settled without importing torch.
    """
    if dtype is not None:
        require_choice("dtype", dtype, DTYPES)
        return dtype
    wants_cuda = _has_gpu_driver() if device in (None, "auto") else str(device).startswith("cuda")
    if not wants_cuda or not choose_device(device).startswith("cuda"):
        return "float32"
    import torch

    return "bfloat16" if torch.cuda.is_bf16_supported(including_emulation=False) else "float32"


def visible_gpus() -> list[str]:
    """List each GPU as CUDA_VISIBLE_DEVICES would name it. A batch system may have narrowed them down already."""
    if not _has_gpu_driver():
        return []
    import torch

    count = torch.cuda.device_count()
    if stated := os.environ.get("CUDA_VISIBLE_DEVICES"):
        return stated.split(",")[:count]
    return [str(index) for index in range(count)]


def _has_gpu_driver() -> bool:
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return Path("/dev/kfd").exists()  # AMD's driver, which torch also calls "cuda".
    return True
