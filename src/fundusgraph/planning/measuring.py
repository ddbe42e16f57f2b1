"""Profiling each network in a separate process, whose peak memory is then the network's."""

import multiprocessing
import resource
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import asdict
from typing import Any

import torch

from fundusgraph.core.errors import FundusgraphError
from fundusgraph.core.formats import MEASUREMENT, Record
from fundusgraph.core.progress import say
from fundusgraph.planning.networks import Network
from fundusgraph.planning.profiling import Profile, profile_grader, profile_segmenter
from fundusgraph.study.layout import Layout
from fundusgraph.study.plan import Compute
from fundusgraph.study.specs import RunSpec, SegmenterSpec
from fundusgraph.training.hardware import Hardware, set_up_hardware
from fundusgraph.training.memory import explain_lack_of_memory

_KILLED = "Its process was killed, most likely for lack of memory."


def measure_all(
    networks: Sequence[Network], layout: Layout, compute: Compute, threads: int, steps: int
) -> None:
    """Profile each network and store the result, unless one exists for this hardware."""
    threads = min(threads, compute.threads or threads)
    hardware = _in_subprocess(_describe, compute, threads)
    for number, network in enumerate(networks, 1):
        folder = layout.measurement(network.id)
        before = MEASUREMENT.read(folder) if MEASUREMENT.path(folder).exists() else {}
        if before.get("hardware") == hardware and "seconds" in before:
            continue
        say(f"Measuring {number} of {len(networks)}: {network.label}")
        try:
            record = _in_subprocess(measure, network, layout, compute, threads, steps)
        except FundusgraphError as error:
            record = {"failure": str(error)}
        except BrokenProcessPool:
            record = {"failure": _KILLED}
        MEASUREMENT.write(folder, {"hardware": hardware, **record})


@explain_lack_of_memory()
def measure(network: Network, layout: Layout, compute: Compute, threads: int, steps: int) -> Record:
    """Profile one network in this process, and add the peak memory."""
    hardware = set_up_hardware(compute.device, compute.precision, threads, job=True)
    torch.manual_seed(0)
    return {**asdict(_profile(network, layout, hardware, steps)), "peak_bytes": _peak(hardware)}


def _profile(network: Network, layout: Layout, hardware: Hardware, steps: int) -> Profile:
    if isinstance(network.spec, RunSpec):
        return profile_grader(network.spec, hardware, steps)
    if isinstance(network.spec, SegmenterSpec):
        return profile_segmenter(network.spec, hardware, steps)
    try:
        from fundusgraph.planning.diffusion_profiling import profile_sampling, profile_tuning
    except ModuleNotFoundError as error:
        raise FundusgraphError(f"It needs {error.name}, of the extra 'generate'.") from None
    attempt = profile_tuning if network.kind == "tuning" else profile_sampling
    return attempt(network.spec, layout, hardware, steps)


def _describe(compute: Compute, threads: int) -> dict[str, str | int]:
    return set_up_hardware(compute.device, compute.precision, threads, job=True).describe()


def _peak(hardware: Hardware) -> int:
    if hardware.device.type == "cuda":
        return torch.cuda.max_memory_reserved(hardware.device)
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def _in_subprocess(function: Callable[..., Record], *arguments: Any) -> Record:
    """Call `function` in a fresh process.

    The fork server imports torch only once. It never touches CUDA, which a fork would break.
    """
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__])
    with ProcessPoolExecutor(1, context) as pool:
        return pool.submit(function, *arguments).result()
