"""Where the workflow's jobs run, and what each may take there."""

import os
import subprocess
from collections.abc import Sequence
from functools import cached_property

from fundusgraph.study.plan import Study, runs_of
from fundusgraph.study.resources import Need

# The stages that run a network on the study's device.
ON_DEVICE = (
    "generator",
    "generate",
    "segmenter",
    "score",
    "findings",
    "train",
    "predict",
    "explain",
    "plan",
)
# The workflow sets this variable for jobs that it has a GPU for.
GIVEN_GPU = "FUNDUSGRAPH_GIVEN_GPU"


def local_gpus() -> int:
    """Asks the driver, as Snakemake's interpreter may have no torch."""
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
    """On a `cluster`, or else on `cores` of this machine."""

    def __init__(self, study: Study, cores: int, cluster: bool) -> None:
        self._study, self._cores, self._cluster = study, cores, cluster
        self._kinds = {name: row.resources for row in study.rows for name in runs_of([row])}

    @cached_property
    def gpus(self) -> int:
        """How many of this machine's the study may use."""
        device = self._study.compute.device
        if self._cluster or device == "cpu":
            return 0
        return 1 if ":" in device else local_gpus()

    @property
    def on_gpu(self) -> bool:
        device = self._study.compute.device
        return device.startswith("cuda") or (device == "auto" and (self._cluster or self.gpus > 0))

    def need(self, stage: str, items: Sequence[str] = ("",)) -> Need:
        resources = self._study.resources
        if stage == "train":
            return Need.in_turn([resources.models[self._kinds[item]] for item in items])
        return Need.in_turn([resources.stages[stage]] * len(items))

    def threads(self, stage: str, items: Sequence[str] = ("",)) -> int:
        """On one machine, a job that gains from threads takes all, or its GPU's share of them."""
        asked, network = self.need(stage, items).threads, stage in (*ON_DEVICE, "base")
        if asked > 1 and self._study.compute.threads:
            return self._study.compute.threads
        if self._cluster or asked == 1:
            return asked
        return max(self._cores // (self.gpus or 1 if network else 1), 1)

    def gpu(self, stage: str, items: Sequence[str] = ()) -> int:
        runs = self._study.runs
        read_only = stage == "predict" and items and not any(runs[item].has_model for item in items)
        return int(self.on_gpu and stage in ON_DEVICE and not read_only)
