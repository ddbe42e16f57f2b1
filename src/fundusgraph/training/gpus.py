"""Reserving a GPU for each job, and diagnosing a GPU that torch cannot use."""

import os
import tempfile
import time
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import torch

from fundusgraph.core.locks import try_lock
from fundusgraph.core.progress import say

_PAUSE = 2.0


def gpu_names(count: int) -> list[str]:
    """The UUIDs of the visible GPUs. Indices would not do: under SLURM, each job has a GPU 0."""
    visible = [name.strip() for name in os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")]
    if len(visible) >= count and all(name.startswith("MIG-") for name in visible):
        return visible[:count]
    return [str(torch.cuda.get_device_properties(index).uuid) for index in range(count)]


def gpu_fault(device: torch.device) -> str:
    """The reason why torch cannot compute on `device`, or "" if it can."""
    if not torch.backends.cuda.is_built():
        return f"torch {torch.__version__} was built without CUDA"
    try:
        torch.ones(1, device=device).add_(1).item()
    except (AssertionError, RuntimeError) as error:
        return " ".join(str(error).split())[:300].rstrip(".")
    return ""


def claim_gpu(*names: str) -> int:
    """Wait for a GPU that no other job of this user holds, lock it, and return its index.

    The lock is held until the process ends.
    """
    return _claim(names)[0]


@cache
def _claim(names: tuple[str, ...]) -> tuple[int, ExitStack]:
    # Windows has no user ids, and gives each user a temporary folder of their own.
    user = os.getuid() if os.name == "posix" else "user"
    folder = Path(tempfile.gettempdir()) / f"fundusgraph-{user}"
    waiting = False
    while True:
        for index, name in enumerate(names):
            if lock := try_lock(folder / f"gpu-{name.replace('/', '-')}"):
                return index, lock
        if not waiting:
            say("Other jobs hold every GPU that this one may use. Waiting for one.")
        waiting = True
        time.sleep(_PAUSE)
