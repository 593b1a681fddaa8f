"""A simulated accelerator, `sim:0` and `sim:1`, that holds CPU data and refuses what CUDA refuses.

Importing it cannot be undone, and must come before any backward pass, so it needs a process of its own. It is torch's
back end for devices written in Python, with a tensor subclass that carries the index and the data. `STATS` counts the
bytes that are live, and past its `limit` the device runs out of memory in CUDA's words. Kernels, and so rounding, are
the CPU's, but for those that `KERNELS` replaces.
"""

import types
import weakref

import torch
from torch.utils.backend_registration import _DummyBackendModule, _setup_privateuseone_for_python_backend

NAME = "sim"
aten = torch.ops.aten
CPU = torch.device("cpu")


class _Backend(_DummyBackendModule):
    def device_count(self):
        return 4

    def get_amp_supported_dtype(self):
        return [torch.float16, torch.bfloat16]

    def empty_cache(self):
        pass

    def synchronize(self, *_):
        pass

    def get_rng_state(self, *_):
        return torch.get_rng_state()

    def set_rng_state(self, *_):
        pass


_setup_privateuseone_for_python_backend(NAME, backend_module=_Backend())
torch.autograd.set_multithreading_enabled(False)  # The engine has a queue for index 0 only.
torch.accelerator.empty_cache = lambda: None  # accelerate calls it, and a Python back end has no allocator.

STATS = types.SimpleNamespace(live=0, peak=0, limit=None)
KERNELS = {}
_storages = {}


def _free(key):
    STATS.live -= _storages.pop(key)


def _account(data):
    storage = data.untyped_storage()
    key = storage._cdata
    if key not in _storages:
        size = storage.nbytes()
        if STATS.limit is not None and STATS.live + size > STATS.limit:
            raise torch.OutOfMemoryError(f"CUDA out of memory. Tried to allocate {size} bytes (simulated)")
        _storages[key] = size
        STATS.live += size
        STATS.peak = max(STATS.peak, STATS.live)
        weakref.finalize(storage, _free, key).atexit = False


def _indexed(device):
    device = torch.device(device)
    return torch.device(NAME, 0) if device.type == NAME and device.index is None else device


class SimTensor(torch.Tensor):
    @staticmethod
    def __new__(cls, data, device=None, requires_grad=False):
        if device is None:  # accelerate rebuilds a weight as type(weight)(value, requires_grad=...).
            return torch.nn.Parameter(data, requires_grad)
        _account(data)
        self = torch.Tensor._make_wrapper_subclass(
            cls,
            data.shape,
            strides=data.stride(),
            storage_offset=data.storage_offset(),
            dtype=data.dtype,
            device=_indexed(device),
            requires_grad=False,
        )
        self.held = data
        return self

    def __init__(self, *_, **__):
        pass

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __repr__(self):
        return f"{self.held!r} on {self.device}"

    def numpy(self, *, force=False):
        if force:
            return self.detach().cpu().numpy()
        raise TypeError(f"can't convert {self.device} device type tensor to numpy. Use Tensor.cpu() first.")

    def tolist(self):  # torch refuses this for any subclass; CUDA allows it.
        return self.held.tolist()

    def __format__(self, spec):
        return format(self.item(), spec) if self.dim() == 0 else object.__format__(self, spec)

    def __deepcopy__(self, memo):
        copied = self.detach().clone().requires_grad_(self.requires_grad)
        return torch.nn.Parameter(copied, self.requires_grad) if getattr(self, "_is_param", False) else copied

    def dequantize(self):  # Code that takes every subclass for a quantised tensor.
        return self

    def data_ptr(self):
        return self.held.data_ptr()

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        return _run(func, args, kwargs or {})


_ANY_DEVICES = {aten.copy_.default, aten._has_compatible_shallow_copy_type.default}
_INDEX_PUTS = {aten.index_put_.default, aten.index_put.default, aten._index_put_impl_.default}
_TAKE_HOST_SCALARS = {aten.fill_.Tensor, aten.masked_fill_.Tensor, aten.masked_fill.Tensor, aten.where.self}


def _common_device(func, args, tensors):
    if func in _ANY_DEVICES:
        return args[0].device
    if func is aten.index.Tensor:
        if any(each is not None and each.device not in (CPU, args[0].device) for each in args[1]):
            raise RuntimeError(f"indices should be on the CPU or on the indexed tensor's device, {args[0].device}")
        return args[0].device
    if func in _INDEX_PUTS:  # ATen moves the indices, and a value of no dimensions.
        tensors = [args[0]] + [args[2]] * bool(args[2].dim())
    elif torch.Tag.pointwise in func.tags or func in _TAKE_HOST_SCALARS or func.__name__.startswith("_foreach"):
        written = args[0] if func._schema.is_mutable else None
        tensors = [each for each in tensors if each.dim() or each.device != CPU or each is written]
    devices = list(dict.fromkeys(each.device for each in tensors))
    if len(devices) > 1:
        raise RuntimeError(f"{func} expected all tensors on one device, but found {devices[0]} and {devices[1]}")
    return devices[0] if devices else CPU


def _mapped(function, value):
    """Operators take and give tensors, alone or in lists. torch's own tree_map is several times slower."""
    if isinstance(value, torch.Tensor):
        return function(value)
    if isinstance(value, list | tuple):
        return type(value)([_mapped(function, each) for each in value])
    return value


def _run(func, args, kwargs):
    tensors = []

    def held(tensor):
        tensors.append(tensor)
        return getattr(tensor, "held", tensor)

    own_args, own_kwargs = _mapped(held, args), {name: _mapped(held, each) for name, each in kwargs.items()}
    source = _common_device(func, args, tensors)
    target = _indexed(kwargs["device"]) if kwargs.get("device") is not None else source
    if target.type == NAME and "device" in own_kwargs:
        own_kwargs["device"] = CPU
    generator = own_kwargs.get("generator")
    if generator is not None and generator.device.type != target.type:
        raise RuntimeError(f"expected a generator on {target.type}, but found one on {generator.device.type}")
    result = KERNELS.get(func, func)(*own_args, **own_kwargs)
    given = {id(getattr(each, "held", each)): each for each in tensors} if func._schema.is_mutable else {}

    def wrapped(value):
        if id(value) not in given:
            return SimTensor(value, target) if target.type == NAME else value
        outer = given[id(value)]
        if (outer.shape, outer.stride()) != (value.shape, value.stride()):  # unsqueeze_, resize_, out=...
            outer.data = SimTensor(value, outer.device)
        return outer

    return _mapped(wrapped, result)


# Factories have no tensor to dispatch on, and torch.tensor(..., device=) copies with subclasses switched off.
_library = torch.library.Library("aten", "IMPL")
for _op in (
    aten.empty.memory_format,
    aten.empty_strided.default,
    aten.arange.default,
    aten.arange.start,
    aten.arange.start_step,
    aten.eye.default,
    aten.eye.m,
    aten.linspace.default,
):
    _library.impl(_op, lambda *args, _op=_op, **kwargs: _run(_op, args, kwargs), "PrivateUse1")
_library.impl(
    aten._copy_from.default,
    lambda source, into, non_blocking=False: _run(aten.copy_.default, (into, source), {}),
    "PrivateUse1",
)
