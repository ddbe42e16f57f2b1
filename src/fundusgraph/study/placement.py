"""Where the workflow's jobs run, and the threads and GPUs that each may take there."""

import math
import os
import subprocess
from collections.abc import Sequence
from functools import cached_property

from fundusgraph.study.measurements import MeasuredRequests
from fundusgraph.study.plan import Study, runs_of
from fundusgraph.study.resources import ResourceRequest

# The stages that run a network on the study's device.
_ON_DEVICE = (
    *("generator", "generate", "segmenter", "score", "findings"),
    *("train", "predict", "explain", "plan", "doctor"),
)
# The workflow sets this environment variable for the jobs that it has reserved a GPU for.
GIVEN_GPU = "FUNDUSGRAPH_GIVEN_GPU"


def local_gpus() -> int:
    """Count this machine's visible GPUs through the driver, as Snakemake may have no torch."""
    try:
        listed = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True, timeout=30)
    except (OSError, subprocess.TimeoutExpired):
        return 0
    count = sum(line.startswith("GPU ") for line in listed.stdout.splitlines())
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return count
    names = [name.strip() for name in visible.split(",")]
    return min(count, sum(name.isdecimal() or name.startswith(("GPU-", "MIG-")) for name in names))


class Placement:
    """The resources of a study's jobs, on a `cluster` or else on `cores` of this machine."""

    def __init__(self, study: Study, cores: int, cluster: bool) -> None:
        self._study, self._cores, self._cluster = study, cores, cluster
        self._kinds = {
            name: row.resources for row in study.rows for name in runs_of([row], candidates=True)
        }

    @cached_property
    def gpus(self) -> int:
        """The number of this machine's GPUs that the study may use."""
        device = self._study.compute.device
        if self._cluster or device == "cpu":
            return 0
        return 1 if ":" in device else local_gpus()

    @property
    def on_gpu(self) -> bool:
        """Whether the study's networks run on GPUs."""
        device = self._study.compute.device
        return device.startswith("cuda") or (device == "auto" and (self._cluster or self.gpus > 0))

    def request(self, stage: str, ids: Sequence[str]) -> ResourceRequest:
        """Return what a job that builds these items in turn asks for, as measured or configured."""
        resources, parts = self._study.resources, []
        for name in ids or [""]:
            train = stage == "train"
            guess = resources.models[self._kinds[name]] if train else resources.stages[stage]
            parts.append(self._measured.correct(stage, name, guess))
        return ResourceRequest.in_turn(parts)

    @cached_property
    def _measured(self) -> MeasuredRequests:
        return MeasuredRequests(self._study, self.on_gpu)

    def threads(self, stage: str, ids: Sequence[str]) -> int:
        """Return the number of threads for a job.

        A stage that asks for one thread gets one. Any other gets `compute.threads` for each process
        if that is set. Otherwise it gets what it asks for on a cluster, and on one machine all
        cores, or one GPU's share of them.
        """
        asked, compute = self.request(stage, ids).threads, self._study.compute
        if asked > 1 and compute.threads:
            # A batched job runs several processes side by side, if they need share no GPU.
            processes = math.ceil(len(ids) / compute.runs_per_job) or 1
            return compute.threads * (1 if self._cluster or self.on_gpu else processes)
        if self._cluster or asked == 1:
            return asked
        sharing = self.gpus if stage in (*_ON_DEVICE, "base") else 1
        return max(self._cores // (sharing or 1), 1)

    def gpu(self, stage: str) -> int:
        """Return the number of GPUs that a job of this stage takes: 1 or 0."""
        return int(self.on_gpu and stage in _ON_DEVICE)
