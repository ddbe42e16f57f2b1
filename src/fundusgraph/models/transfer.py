"""Uploading tensors without making the host wait for the device.

A plain `tensor.to("cuda")` returns only when the GPU has done all the work queued before it, and
the GPU then idles until the host has queued more. A copy from pinned memory just joins the queue.
"""

from collections.abc import Callable
from dataclasses import fields, is_dataclass, replace
from itertools import accumulate
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor

T = TypeVar("T")

HOST = torch.device("cpu")
# In bytes. Kernels read fastest from addresses that are multiples of this.
_ALIGNMENT = 256


class StagedUpload(Generic[T]):
    """Host tensors, copied into one pinned buffer that goes to the device in one transfer.

    Staging may be done ahead, in another thread.

    Args:
        tensors: A tensor, or tuples and dataclasses with tensors, nested in any way.
        device: Where `send` puts them.
    """

    def __init__(self, tensors: T, device: torch.device) -> None:
        self._tensors, self._device = tensors, device
        self._buffer: Tensor | None = None
        if device == HOST or device.type == "mps":  # Apple's GPUs have no pinned memory.
            return
        leaves: list[Tensor] = []
        map_tensors(leaves.append, tensors)
        sizes = (leaf.nbytes + -leaf.nbytes % _ALIGNMENT for leaf in leaves)
        *self._starts, size = accumulate(sizes, initial=0)
        self._buffer = _pinned(size, device)
        for leaf, start in zip(leaves, self._starts, strict=True):
            _view(self._buffer, start, leaf).copy_(leaf)
        # Only their shapes and types are still needed, so their memory can go.
        self._tensors = map_tensors(lambda leaf: torch.empty_like(leaf, device="meta"), tensors)

    def send(self) -> T:
        """Queue the transfer, and return the same structure with its tensors on the device."""
        if self._buffer is None:
            return map_tensors(lambda leaf: leaf.to(self._device), self._tensors)
        buffer, starts = self._buffer.to(self._device, non_blocking=True), iter(self._starts)
        return map_tensors(lambda leaf: _view(buffer, next(starts), leaf), self._tensors)


def upload(tensors: T, device: torch.device) -> T:
    """Send host tensors that need no gradient to the device, in one transfer that does not block.

    Args:
        tensors: A tensor, or tuples and dataclasses with tensors, nested in any way.
        device: Where to put them. For the CPU nothing is copied.

    Example:
        >>> edges, weights = upload((edges, weights), batch.images.device)
    """
    return StagedUpload(tensors, device).send()


def map_tensors(change: Callable[[Tensor], object], nested: T) -> T:
    """Apply `change` to each tensor in nested tuples and dataclasses, and keep all else."""

    def visit(value: Any) -> Any:
        if isinstance(value, Tensor):
            return change(value)
        if isinstance(value, tuple):
            return getattr(value, "_make", tuple)(map(visit, value))
        if is_dataclass(value) and not isinstance(value, type):
            names = [field.name for field in fields(value)]
            return replace(value, **{name: visit(getattr(value, name)) for name in names})
        return value

    return visit(nested)


def _pinned(size: int, device: torch.device) -> Tensor:
    """A buffer of bytes. torch reuses pinned memory only once the copies from it have ended."""
    if device.type != "cuda":
        return torch.empty(size, dtype=torch.uint8)
    with torch.cuda.device(device):  # A new thread would otherwise claim memory on GPU 0.
        return torch.empty(size, dtype=torch.uint8, pin_memory=True)


def _view(buffer: Tensor, start: int, like: Tensor) -> Tensor:
    return buffer[start : start + like.nbytes].view(like.dtype).view(like.shape)
