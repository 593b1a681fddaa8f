"""Choosing a device and a dtype."""

import ctypes
import sys
from pathlib import Path

from interp.core.errors import InterpError, require_choice

DTYPES = ("float32", "bfloat16", "float16")


def choose_device(device: str | None) -> str:
    """The device asked for, checked; else CUDA, MPS or the CPU, whichever is there first."""
    import torch

    if device is None:
        return "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    try:
        torch.empty(1, device=device)
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InterpError(f"the device {device!r} is not available here; try 'cpu', 'cuda' or 'mps'") from error
    return device


def choose_dtype(dtype: str | None, device: str | None) -> str:
    """bfloat16 on a CUDA device that has it, else float32.

    The checkpoint's own dtype is ignored, because half precision is very slow on most CPUs. The dtype is part of
    every cache key, so on a machine with no GPU driver it is settled without importing torch.
    """
    if dtype is not None:
        require_choice("dtype", dtype, DTYPES)
        return dtype
    wants_cuda = _has_gpu_driver() if device is None else device.startswith("cuda")
    if not wants_cuda or not choose_device(device).startswith("cuda"):
        return "float32"
    import torch

    return "bfloat16" if torch.cuda.is_bf16_supported(including_emulation=False) else "float32"


def _has_gpu_driver() -> bool:
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return Path("/dev/kfd").exists()  # AMD's driver, which torch also calls "cuda".
    return True
