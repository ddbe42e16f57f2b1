"""`fundusgraph doctor`: which checks it runs, their time limits, and the cures for failures."""

import os
import platform
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from fundusgraph import __version__
from fundusgraph.core.formats import Record
from fundusgraph.planning.counts import DatasetCounts
from fundusgraph.planning.networks import networks_of
from fundusgraph.planning.processes import CallError, call_in_process
from fundusgraph.study.plan import Compute, Study
from fundusgraph.study.provenance import commit
from fundusgraph.study.resolve import load_study
from fundusgraph.study.settings import Settings

_PACKAGES = (
    *("torch", "torchvision", "torch-geometric", "timm", "diffusers", "transformers", "peft"),
    *("bitsandbytes", "numpy", "opencv-python-headless", "snakemake"),
)
# The graders that are tried, each with a table of the paper study that has it. Vim stands for the
# models with a selective scan, which no other has.
_GRADERS = {
    "mvgfdr": "mvgfdr_table7",
    "paragraph": "paragraph_table2",
    "eyegraph": "missing_views",
    "vim": "mvgfdr_table2",
}
_FULL_SIZE = ("mvgfdr", "paragraph")
_TIMED_STEPS = {"gpu": 10, "cpu": 2}

_REINSTALL = (
    "Install fundusgraph with its extras [train,generate] into a new environment, which in a clone "
    "is `make install`."
)
_CURES = {
    "timeout": "See with nvidia-smi whether another job holds the GPU, or raise --minutes.",
    "killed": f"Give it more memory. If it has enough, a library has crashed. {_REINSTALL}",
    "ModuleNotFoundError": _REINSTALL,
    "ImportError": _REINSTALL,
    "OSError": f"Check the free space in TMPDIR, or whether a library is missing. {_REINSTALL}",
}
_UNKNOWN_CURE = (
    "Try --precision float32, and then --device cpu, to see where it fails. Please report it."
)


@dataclass(frozen=True)
class Check:
    """A function of this package, as "module:function", with its first arguments."""

    name: str
    function: str
    arguments: tuple[Any, ...] = ()


class Doctor:
    """Runs the checks, each in a process of its own, and gathers their results in `report`.

    Args:
        compute: The device, precision and threads to try.
        minutes: The time after which no check is still running.
        on_result: Called with the report after each check.
    """

    def __init__(
        self, compute: Compute, minutes: float, on_result: Callable[[Record], None]
    ) -> None:
        self._compute, self._on_result = compute, on_result
        self._deadline = time.monotonic() + 60 * minutes
        self.report: Record = {
            "passed": None,
            "system": _describe_system(),
            "asked": {"device": compute.device, "precision": compute.precision},
            "checks": [],
        }

    def examine(self, full_size: bool = False) -> Record:
        """Run all checks, and return the report. A CPU gets the full sizes only if `full_size`."""
        with tempfile.TemporaryDirectory(prefix="fundusgraph-doctor-") as scratch:
            if self._run(Check("torch", "checks:describe_gpus")):
                self._examine_networks(Path(scratch), full_size)
        self.report["passed"] = all(check["status"] != "failed" for check in self.report["checks"])
        return self.report

    def _examine_networks(self, scratch: Path, full_size: bool) -> None:
        compute = self._compute
        device = self._run(Check("device", "checks:check_device"), compute)
        if not device:  # The CPU can still show whether the rest of the installation is sound.
            compute = replace(compute, device="cpu", precision="auto")
        on_gpu = bool(device and device["kind"] != "cpu")
        for check in _small_checks(scratch):
            if check.name == "generator" and not find_spec("diffusers"):
                self._skip(check.name, "it needs the extra [generate], as only generated views do.")
            else:
                self._run(check, compute, about={"on": device["kind"] if device else "cpu"})
        for row in _FULL_SIZE:
            if on_gpu or full_size:
                self._measure(row, scratch, compute, _TIMED_STEPS["gpu" if on_gpu else "cpu"])
            else:
                self._skip(f"{row} at full size", "a CPU is measured only with --full-size.")

    def _measure(self, row: str, scratch: Path, compute: Compute, steps: int) -> None:
        """Time a paper's model as `plan --measure` does, with the work of one of its runs."""
        study = _study("paper", [row], scratch)
        networks = networks_of(study, DatasetCounts(study.layout))
        network = next(network for network in networks if network.kind == "grader")
        (run,) = study.trained.values()
        check = Check(f"{row} at full size", "measuring:measure", (network, study.layout))

        def about(found: Record) -> Record:
            hours = network.work.hours(found)
            return {"network": network.label, "dataset": run.dataset.title, "run_hours": hours}

        self._run(check, compute, compute.threads, steps, derive=about)

    def _run(
        self,
        check: Check,
        *arguments: Any,
        about: Record | None = None,
        derive: Callable[[Record], Record] = lambda _: {},
    ) -> Record | None:
        """Run one check, and return what it found, or None if it failed."""
        started, found = time.monotonic(), None
        result: Record = {"name": check.name, **(about or {})}
        # Half of what is left, so that a check that hangs leaves time for the others.
        seconds = max(self._deadline - started, 0) / 2
        function = f"{__package__}.{check.function}"
        # The device's check says so if it waits for a GPU that another job holds.
        quiet, arguments = check.name != "device", (*check.arguments, *arguments)
        try:
            found = call_in_process(function, *arguments, seconds=seconds, quiet=quiet)
            result |= {"status": "passed", "found": {**found, **derive(found)}}
        except CallError as error:
            cure = "" if error.kind == "explained" else _CURES.get(error.kind, _UNKNOWN_CURE)
            problem = f"{str(error).rstrip('.')}. {cure}".strip()
            result |= {"status": "failed", "problem": problem, "traceback": error.frames}
        self._add({**result, "seconds": round(time.monotonic() - started, 1)})
        return found

    def _skip(self, name: str, reason: str) -> None:
        self._add({"name": name, "status": "skipped", "reason": reason})

    def _add(self, result: Record) -> None:
        self.report["checks"].append(result)
        self._on_result(self.report)


def _small_checks(scratch: Path) -> list[Check]:
    """A check for each kind of network, at its size in the rehearsal of the paper study."""
    study = _study("rehearsal", list(_GRADERS), scratch)
    runs = {row.name: row.runs[1][0] for row in study.rows if row.runs}
    checks = [Check(name, "checks:check_grader", (runs[name], scratch / name)) for name in _GRADERS]
    for spec in study.segmenters.values():
        if not spec.encoder_of:
            name = f"{spec.task} segmenter"
            checks.append(Check(name, "checks:check_segmenter", (spec, scratch / spec.task)))
    settings = Settings("rehearsal", scratch, scratch, figures=("mvgfdr_fig5",))
    (generators,) = load_study(settings, whole=True).bases.values()
    arguments = (generators, scratch / "generator")
    return [*checks, Check("generator", "diffusion_check:check_generator", arguments)]


def _study(name: str, rows: list[str], scratch: Path) -> Study:
    """The first split of some rows of a shipped study, which sees no data and no results."""
    tables = tuple(_GRADERS[row] for row in rows)
    settings = Settings(name, scratch, scratch, rows=tuple(rows), splits=(1,), tables=tables)
    return load_study(settings, whole=True)


def _describe_system() -> Record:
    """The software and the kind of machine. Nothing in it tells whose machine that is."""
    return {
        "fundusgraph": __version__,
        "commit": commit(),
        "python": platform.python_version(),
        "system": " ".join([platform.system(), platform.machine(), *platform.libc_ver()]).strip(),
        "cores": os.cpu_count(),
        "in_slurm_job": any(name in os.environ for name in ("SLURM_JOB_ID", "SLURM_STEP_GPUS")),
        "packages": {name: _version(name) for name in _PACKAGES},
    }


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None
