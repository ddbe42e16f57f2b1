"""A stand-in for a GPU, which computes on the CPU and records what would cross to a real one.

Tensors that are sent to `GPU`, made there, or computed from such tensors are marked. As on a real
device, mixing them with unmarked ones is an error, and as on Apple's, so is float64. It sees the
calls of the thread that entered it, backward passes included, but not what a kernel does inside.
"""

import traceback
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

# Its type is "cpu", so autocast, generators and fused optimisers work on it.
GPU = torch.device("cpu", 1)
READ, BLOCKING_UPLOAD, QUEUED_UPLOAD = "read", "blocking upload", "queued upload"

_FROM_DATA = {"tensor", "as_tensor", "asarray", "new_tensor"}
# These take no values from their second tensor.
_MAY_MIX = {"__set__", "_has_compatible_shallow_copy_type", "expand_as", "view_as"}
_INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}
_READING_TAGS = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


class Transfer(NamedTuple):
    """One transfer: its kind, the torch function behind it, and the line that called that."""

    kind: str
    function: str
    line: str


def on_gpu(tensor):
    with torch._C.DisableTorchFunction():
        return getattr(tensor.untyped_storage(), "on_gpu", False)


def _mark(result, there=True):
    for tensor in _tensors(result):
        with torch._C.DisableTorchFunction():
            tensor.untyped_storage().on_gpu = there
    return result


def _tensors(*values):
    found = []
    for value in values:
        if isinstance(value, Tensor):
            found.append(value)
        elif isinstance(value, list | tuple | dict):
            found += _tensors(*(value.values() if isinstance(value, dict) else value))
    return found


def _by_device(lists, indices, group=torch._C._group_tensors_by_device_and_dtype):
    """Optimisers and gradient clipping ask C++ where their tensors are, which knows no marks."""
    return {
        (GPU if on_gpu(members[0][0][0]) else device, dtype): members
        for (device, dtype), members in group(lists, indices).items()
    }


def _is_gpu(place):
    return on_gpu(place) if isinstance(place, Tensor) else torch.device(place) == GPU


class StandInGpu(TorchFunctionMode):
    """The context in which `GPU` acts as a device.

    Attributes:
        transfers: Every read of a value or of a shape that depends on values, and every upload.
        operators: The number of operator calls on the device, views included.
    """

    def __init__(self):
        super().__init__()
        self.transfers, self.operators = [], 0
        self.computing = self.muted = False
        self._contexts = ExitStack()

    def __enter__(self):
        self._contexts.enter_context(_Operators(self))
        grouping = patch.object(torch._C, "_group_tensors_by_device_and_dtype", _by_device)
        self._contexts.enter_context(grouping)
        return super().__enter__()

    def __exit__(self, *error):
        super().__exit__(*error)
        self._contexts.close()

    @property
    def waits(self):
        """The transfers for which the host stands still until the device has caught up."""
        return [transfer for transfer in self.transfers if transfer.kind != QUEUED_UPLOAD]

    def clear(self):
        self.transfers, self.operators = [], 0

    def record(self, kind, function):
        stack = traceback.extract_stack()
        *_, frame = (f for f in stack if f.filename != __file__ and "/torch/" not in f.filename)
        line = f"{Path(frame.filename).name}:{frame.lineno}"
        self.transfers.append(Transfer(kind, function, line))

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, func.__name__
        if name == "__get__" and on_gpu(args[0]) and func.__self__.__name__ in ("device", "is_cpu"):
            return GPU if func.__self__.__name__ == "device" else False
        if name in ("to", "cpu", "type_as"):
            result = self._move(name, args, kwargs)
        elif name in _FROM_DATA:
            result = self._from_data(func, args, kwargs)
        elif name == "copy_":
            there = on_gpu(args[0])
            if there != on_gpu(args[1]):
                self._cross(there, name, any(args[2:]) or kwargs.get("non_blocking"))
            result = _mark(func(*args, **kwargs), there)
        else:
            result = self._compute(func, args, kwargs)
        if any(tensor.dtype == torch.float64 and on_gpu(tensor) for tensor in _tensors(result)):
            raise TypeError(f"{name} gives float64 on the device.")
        return result

    def _cross(self, upwards, name, non_blocking=False):
        upload = QUEUED_UPLOAD if non_blocking else BLOCKING_UPLOAD
        self.record(upload if upwards else READ, name)

    def _move(self, name, args, kwargs):
        tensor, given = args[0], [*args[1:], *kwargs.values()]
        places = [x for x in given if isinstance(x, str | torch.device | Tensor)]
        dtypes = [x.dtype if isinstance(x, Tensor) else x for x in given]
        dtype = next((x for x in dtypes if isinstance(x, torch.dtype)), tensor.dtype)
        there = _is_gpu(places[0]) if places else name != "cpu" and on_gpu(tensor)
        if crosses := there != on_gpu(tensor):
            self._cross(there, name, kwargs.get("non_blocking") or any(x is True for x in args))
        layouts = [x for x in given if isinstance(x, torch.memory_format)] or [None]
        copy = crosses or kwargs.get("copy", False)
        return _mark(tensor.to(dtype, copy=copy, memory_format=layouts[0]), there)

    def _from_data(self, func, args, kwargs):
        name, given = func.__name__, kwargs.get("device")
        data = args[name == "new_tensor"]
        there = _is_gpu(given) if given else isinstance(args[0], Tensor) and on_gpu(args[0])
        if isinstance(data, Tensor):
            if there == on_gpu(data):
                return _mark(func(*args, **{**kwargs, "device": "cpu"}), there)
            self._cross(there, name)
        else:
            for _ in filter(on_gpu, _tensors(data)):
                self.record(READ, name)
            if there:
                self.record(BLOCKING_UPLOAD, name)
        self.muted = True
        result = func(*args, **kwargs)
        self.muted = False
        return _mark(result.clone()) if there else _mark(result, False)

    def _compute(self, func, args, kwargs):
        name, tensors, given = func.__name__, _tensors(args, kwargs), kwargs.get("device")
        there = any(map(on_gpu, tensors))
        if there:
            self._check(name, args, [t for t in tensors if t.ndim and not on_gpu(t)])
        # Only a CPU reads the labels to check their range.
        classes = args[1] if name == "one_hot" and len(args) > 1 else kwargs.get("num_classes", -1)
        if name == "one_hot" and there and classes < 0:
            self.record(READ, name)
        self.computing, self.muted = _is_gpu(given) if given else there, name == "one_hot"
        try:
            result = func(*args, **kwargs)
        finally:
            self.computing = self.muted = False
        return _mark(result, _is_gpu(given)) if given else result

    def _check(self, name, args, on_host):
        """Record or refuse what a call on the device would take from the host, or give to it."""
        if name in ("numpy", "__array__"):
            raise TypeError("A tensor on the device cannot be an array.")
        if name in ("tolist", "__repr__"):
            self.record(READ, name)
        elif name in ("__getitem__", "__setitem__") and on_gpu(args[0]):
            index = args[1] if isinstance(args[1], tuple) else (args[1],)
            uploads = [*on_host, *(x for x in index if isinstance(x, list | np.ndarray))]
            if name == "__setitem__" and _tensors(index) and not _tensors(args[2]):
                uploads.append(args[2])  # A number that is written at indices goes up first.
            for _ in uploads:
                self.record(BLOCKING_UPLOAD, name)
        elif on_host and name not in _MAY_MIX:
            raise RuntimeError(f"{name} got tensors both on the device and on the host.")


class _Operators(TorchDispatchMode):
    """Marks the results of operators, and records those that must read a value."""

    def __init__(self, gpu):
        super().__init__()
        self._gpu = gpu

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs, gpu = kwargs or {}, self._gpu
        tensors = _tensors(args, kwargs)
        with torch._C.DisableTorchFunction():
            result = func(*args, **kwargs)
            if not (any(map(on_gpu, tensors)) if tensors else gpu.computing):
                return result
            gpu.operators += 1
            if not gpu.muted and _reads(func, args, kwargs):
                gpu.record(READ, func.overloadpacket.__name__)
        return _mark(result)


def _reads(func, args, kwargs):
    name = func.overloadpacket.__name__
    if name in _INDEXING:
        return any(index.dtype == torch.bool and on_gpu(index) for index in _tensors(args[1]))
    if name == "repeat_interleave":
        return kwargs.get("output_size") is None
    return name == "_linalg_check_errors" or not _READING_TAGS.isdisjoint(func.tags)
