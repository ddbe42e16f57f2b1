"""Choosing the device and the precision, and setting the process up for them."""

import ctypes
import os
import platform
import re
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import nn

from fundusgraph.core.errors import ConfigError
from fundusgraph.core.progress import detail
from fundusgraph.study.placement import GIVEN_GPU, local_gpus
from fundusgraph.training.drivers import gpu_cure, slurm_gave_gpu
from fundusgraph.training.gpus import claim_gpu, gpu_fault, gpu_names

Module = TypeVar("Module", bound=nn.Module)
# From <malloc.h>.
_M_TRIM_THRESHOLD = -1
_M_MMAP_MAX = -4
_USER_SETTINGS = ("MALLOC_MMAP_MAX_", "MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_")


@dataclass(frozen=True)
class Hardware:
    """A device, and the precision of training on it. Weights and predictions stay float32."""

    device: torch.device
    precision: torch.dtype

    def autocast(self) -> torch.autocast:
        """The context for a forward pass in this precision."""
        mixed = self.precision != torch.float32
        return torch.autocast(self.device.type, self.precision if mixed else None, enabled=mixed)

    def scaler(self) -> torch.GradScaler:
        """A gradient scaler, which is enabled only for float16."""
        return torch.GradScaler(self.device.type, enabled=self.precision == torch.float16)

    def place(self, model: Module) -> Module:
        """Move a network to the device, in channels-last layout."""
        return model.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def describe(self) -> dict[str, str | int]:
        """The device's name, precision, threads and torch version, for a run's record."""
        if self.device.type == "cuda":
            name = torch.cuda.get_device_name(self.device)
        elif self.device.type == "mps":
            name = torch.backends.mps.get_name()
        else:
            name = str(torch.cpu.get_capabilities().get("cpu_name") or platform.machine())
        return {
            "device": name,
            "precision": str(self.precision).removeprefix("torch."),
            "threads": torch.get_num_threads(),
            "torch": str(torch.__version__),
        }


def set_up_hardware(
    device: str = "auto", precision: str = "auto", threads: int | None = None, job: bool = False
) -> Hardware:
    """Choose the device and precision, and set torch's threads and cuDNN up for them.

    With `job`, as in a study's stages, the process reserves a GPU, never falls back to the CPU, and
    logs its device.
    """
    chosen = _choose_device(device, job)
    if threads:
        torch.set_num_threads(threads)
    if chosen.type == "cuda":
        if chosen.index is not None:
            torch.cuda.set_device(chosen)
        # Benchmarking would pick convolutions by their timing, which differs from run to run.
        torch.backends.cudnn.benchmark = False
        torch.backends.cudnn.deterministic = True
        # By default, convolutions round float32 to TF32's 10 bits. Training gets its speed from
        # autocast, and what that leaves in float32, like all prediction, needs the digits.
        torch.backends.cudnn.allow_tf32 = False
        torch.backends.cuda.matmul.allow_tf32 = False
    elif chosen.type == "cpu":
        keep_freed_memory()
    dtype = _choose_precision(chosen) if precision == "auto" else getattr(torch, precision)
    hardware = Hardware(chosen, dtype)
    if job:
        line = "Device: {0} ({device}), {precision}, threads: {threads}."
        detail(line.format(chosen, **hardware.describe()))
    return hardware


def _choose_device(name: str, job: bool) -> torch.device:
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", name):
        raise ConfigError(f"There is no device '{name}'. Choose auto, cpu, mps, cuda or cuda:N.")
    if name == "mps":
        if not torch.backends.mps.is_available():
            raise ConfigError(
                "The setting 'device' is mps, and torch finds no Apple GPU. That needs a Mac with "
                "Apple silicon, and a Python and a torch that are built for arm64. Use those, or "
                "set device=cpu."
            )
        return torch.device("mps")
    gpus = torch.cuda.device_count() if name != "cpu" and torch.cuda.is_available() else 0
    if name == "cpu" or (name == "auto" and not gpus and not _is_given_gpu(job)):
        return torch.device("cpu")
    device = torch.device("cuda" if name == "auto" else name)
    if (device.index or 0) >= gpus:
        fault = "" if gpus else gpu_fault(device)
        raise _unusable(name, fault or f"it finds {gpus} CUDA devices")
    if job and device.index is not None:
        claim_gpu(gpu_names(gpus)[device.index])
    # Grading a few photographs should not wait for days of training on the only GPU.
    elif device.index is None and (job or gpus > 1):
        device = torch.device("cuda", claim_gpu(*gpu_names(gpus)))
    if fault := gpu_fault(device):
        raise _unusable(name, fault)
    return device


def _is_given_gpu(job: bool) -> bool:
    if slurm_gave_gpu():
        return True
    return job and bool(os.environ.get(GIVEN_GPU) or local_gpus())


def _unusable(name: str, fault: str) -> ConfigError:
    given = "This job was given a GPU" if name == "auto" else f"The setting 'device' is {name}"
    return ConfigError(
        f"{given}, and torch cannot use it: {fault}. {gpu_cure()} "
        "To do without a GPU, set device=cpu."
    )


def _choose_precision(device: torch.device) -> torch.dtype:
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.get_device_capability(device)[0] >= 8 else torch.float16
    if device.type == "mps":
        return torch.float32
    # Other CPUs emulate bfloat16, many times more slowly than they compute float32.
    abilities = torch.cpu.get_capabilities()
    native = abilities.get("avx512_bf16") or abilities.get("amx_bf16")
    return torch.bfloat16 if native else torch.float32


def keep_freed_memory() -> bool:
    """Tell glibc's malloc to keep freed memory, and return whether that took effect.

    glibc hands large blocks back to the system at once, so each training step on a CPU would fault
    in every activation anew. A user's malloc settings are left alone.
    """
    tuned = any(name in os.environ for name in _USER_SETTINGS)
    if tuned or "glibc.malloc" in os.environ.get("GLIBC_TUNABLES", ""):
        return False
    if platform.libc_ver()[0] != "glibc":
        return False
    mallopt = ctypes.CDLL(None).mallopt
    # -1 turns trimming off. No threshold would do: one step frees more than an int can hold.
    return bool(mallopt(_M_MMAP_MAX, 0) and mallopt(_M_TRIM_THRESHOLD, -1))
