"""The device, and the precision that suits it."""

import os
import platform
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import nn

from fundusgraph.core.errors import ConfigError
from fundusgraph.training.allocator import keep_freed_memory
from fundusgraph.training.gpus import claim_gpu

Module = TypeVar("Module", bound=nn.Module)


@dataclass(frozen=True)
class Hardware:
    """`precision` is that of training's arithmetic. Weights and predictions stay float32."""

    device: torch.device
    precision: torch.dtype

    def autocast(self) -> torch.autocast:
        mixed = self.precision != torch.float32
        return torch.autocast(self.device.type, self.precision if mixed else None, enabled=mixed)

    def scaler(self) -> torch.GradScaler:
        """Only float16 has too little range for gradients."""
        return torch.GradScaler(self.device.type, enabled=self.precision == torch.float16)

    def place(self, model: Module) -> Module:
        return model.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def describe(self) -> dict[str, str | int]:
        if self.device.type == "cuda":
            name = torch.cuda.get_device_name(self.device)
        else:
            name = str(torch.cpu.get_capabilities().get("cpu_name") or platform.machine())
        return {
            "device": name,
            "precision": str(self.precision).removeprefix("torch."),
            "threads": torch.get_num_threads(),
            "torch": str(torch.__version__),
        }


def set_up_hardware(
    device: str = "auto", precision: str = "auto", threads: int | None = None
) -> Hardware:
    """Choose both, and set this process up for them."""
    chosen = _choose_device(device)
    if threads:
        torch.set_num_threads(threads)
    if chosen.type == "cuda":
        if chosen.index is not None:
            torch.cuda.set_device(chosen)
        # Benchmarking would pick convolutions by their timing, which differs from run to run.
        torch.backends.cudnn.benchmark = False
        torch.backends.cudnn.deterministic = True
    else:
        keep_freed_memory()
    dtype = _choose_precision(chosen) if precision == "auto" else getattr(torch, precision)
    return Hardware(chosen, dtype)


def _choose_device(name: str) -> torch.device:
    gpus = torch.cuda.device_count() if name != "cpu" and torch.cuda.is_available() else 0
    device = torch.device(("cuda" if gpus else "cpu") if name == "auto" else name)
    if device.type == "cuda" and (device.index or 0) >= gpus:
        raise ConfigError(
            f"The setting 'device' is {name}, but torch finds {gpus} CUDA devices. "
            "Set device=auto or device=cpu, or check the driver."
        )
    if name == "auto" and not gpus and os.environ.get("SLURM_JOB_GPUS"):
        raise ConfigError(
            "This job was given a GPU, and torch cannot use it. Check that the node's driver is "
            "new enough for this build of torch, or set device=cpu."
        )
    if device.type == "cuda" and device.index is None and gpus > 1:
        return torch.device("cuda", claim_gpu(gpus))
    return device


def _choose_precision(device: torch.device) -> torch.dtype:
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.get_device_capability(device)[0] >= 8 else torch.float16
    # Other CPUs emulate bfloat16, many times more slowly than they compute float32.
    abilities = torch.cpu.get_capabilities()
    native = abilities.get("avx512_bf16") or abilities.get("amx_bf16")
    return torch.bfloat16 if native else torch.float32
