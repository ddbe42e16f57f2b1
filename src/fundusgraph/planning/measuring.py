"""Profiling each network in a separate process, whose peak memory is then the network's."""

import resource
import sys
from collections.abc import Sequence
from dataclasses import asdict

import torch

from fundusgraph.core.errors import FundusgraphError
from fundusgraph.core.formats import MEASUREMENT, Record
from fundusgraph.core.progress import say
from fundusgraph.planning.networks import Network
from fundusgraph.planning.processes import CallError, call_in_process
from fundusgraph.planning.profiling import Profile, profile_grader, profile_segmenter
from fundusgraph.study.layout import Layout
from fundusgraph.study.measurements import read_measurement
from fundusgraph.study.plan import Compute
from fundusgraph.study.specs import RunSpec, SegmenterSpec
from fundusgraph.training.hardware import Hardware, set_up_hardware
from fundusgraph.training.memory import explain_lack_of_memory


def measure_all(
    networks: Sequence[Network], layout: Layout, compute: Compute, threads: int, steps: int
) -> None:
    """Profile each network, unless that was done on this hardware, and store its jobs' hours."""
    threads = min(threads, compute.threads or threads)
    hardware = call_in_process(f"{__name__}:_describe", compute, threads)
    for number, network in enumerate(networks, 1):
        record = read_measurement(layout, network.id)
        if record.get("hardware") != hardware or "predict_seconds" not in record:
            say(f"Measuring {number} of {len(networks)}: {network.label}")
            arguments = (network, layout, compute, threads, steps)
            try:
                record = call_in_process(f"{__name__}:measure", *arguments)
            except CallError as error:
                record = {"failure": str(error)}
        # The workflow cannot count eyes, so it is told how long each kind of job takes.
        hours = {job: known for job, work in network.jobs.items() if (known := work.hours(record))}
        jobs = {**record.get("job_hours", {}), **hours}
        folder = layout.measurement(network.id)
        MEASUREMENT.write(folder, {**record, "hardware": hardware, "job_hours": jobs})


@explain_lack_of_memory()
def measure(network: Network, layout: Layout, compute: Compute, threads: int, steps: int) -> Record:
    """Profile one network in this process, and add the peak memory of the device and the host."""
    hardware = set_up_hardware(compute.device, compute.precision, threads, job=True)
    torch.manual_seed(0)
    profile = _profile(network, layout, hardware, steps)
    unit = 1 if sys.platform == "darwin" else 1024
    peak = host = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
    if hardware.device.type == "cuda":
        peak = torch.cuda.max_memory_reserved(hardware.device)
    elif hardware.device.type == "mps":
        peak = torch.mps.driver_allocated_memory()
    on_gpu = hardware.device.type != "cpu"
    return {**asdict(profile), "peak_bytes": peak, "host_bytes": host, "on_gpu": on_gpu}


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
