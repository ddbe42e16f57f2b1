"""`fundusgraph doctor`, and the cures for a GPU that torch cannot use."""

import getpass
import json
import os
import pkgutil
import re
import socket

import numpy as np
import pytest
import torch

from fundusgraph.cli import main
from fundusgraph.core.errors import ConfigError, TrainingError
from fundusgraph.planning import checks, doctor
from fundusgraph.planning.processes import CallError, call_in_process
from fundusgraph.study.placement import GIVEN_GPU
from fundusgraph.training.hardware import set_up_hardware
from tests.helpers import REPOSITORY, Project

NETWORKS = ("check_grader", "check_segmenter", "check_generator")


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Sets up a GPU that torch cannot use: nvidia-smi's line for it, and torch's CUDA version."""

    def set_up(card, cuda="13.0"):
        listing = f'[ "$1" = -L ] && echo "GPU 0: Stand-in" || echo "{card}"'
        script = tmp_path / "nvidia-smi"
        script.write_text(
            f"#!/bin/sh\n{listing if card else 'echo No devices were found; exit 6'}\n"
        )
        script.chmod(0o755)
        monkeypatch.setattr(torch.version, "cuda", cuda)

    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    for name in ("CUDA_VISIBLE_DEVICES", "SLURM_JOB_GPUS", "SLURM_STEP_GPUS"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    return set_up


@pytest.fixture
def examine(tmp_path, monkeypatch, capsys):
    """Runs the command with its checks in this process. `stand_ins` replace checks by name."""

    def run(*flags, **stand_ins):
        def call(function, *arguments, **_):
            try:
                check = stand_ins.get(function.partition(":")[2]) or pkgutil.resolve_name(function)
                return check(*arguments)
            except Exception as error:
                raise CallError.of(error) from None

        monkeypatch.setattr(doctor, "call_in_process", call)
        status = main(["doctor", "--json", "--threads=1", f"--out={tmp_path}", *flags])
        printed = capsys.readouterr().out
        assert printed == (tmp_path / "doctor.json").read_text()
        report = json.loads(printed)
        assert report["passed"] == (status == 0)
        return status, {check["name"]: check for check in report["checks"]}, printed

    return run


def passing(*_):
    return {"difference_from_cpu": 0}


def test_every_kind_of_network_passes_on_the_cpu(examine, monkeypatch):
    # The others take the same steps.
    kinds, every = ["paragraph", "disc segmenter", "generator"], doctor._small_checks
    monkeypatch.setattr(
        doctor, "_small_checks", lambda folder: [c for c in every(folder) if c.name in kinds]
    )
    status, found, _ = examine("--device=cpu")
    trained = {name: check["found"] for name, check in found.items() if "on" in check}
    assert (status, list(trained)) == (0, kinds)
    for result in trained.values():
        assert len(set(result["losses"])) == 2
        assert result["difference_from_cpu"] < 1e-5
    assert found["mvgfdr at full size"]["status"] == "skipped"


@pytest.mark.parametrize(
    ("card", "cuda", "cure"),
    [
        ("NVIDIA A100, 535.104.05, 8.0", "13.0", r"driver 535.104.05 is too old.*TORCH=cu126"),
        ("Tesla V100, 580.65.06, 7.0", "13.0", r"V100.* 7.0, is too old for this.*TORCH=cu126"),
        ("Tesla V100, 470.57.02", "13.0", r"is too old.*updated to 525.*TORCH=cu126"),
        ("Tesla K80, 470.57.02, 3.7", "13.0", r"No build of this torch supports"),
        ("NVIDIA B200, 570.86.10, 10.0", "13.0", r"updated to 580 or newer\. To do"),
        ("NVIDIA B200, 580.65.06, 10.0", "12.6", r"too new for this torch.*TORCH=default"),
        ("NVIDIA H100, 580.65.06, 9.0", None, r"this one is for the CPU.*CUDA 13.0"),
        ("Tesla V100, 580.65.06, 7.0", None, r"this one is for the CPU.*TORCH=cu126"),
        ("NVIDIA H100, 580.65.06, 9.0", "13.0", r"suit this torch.*exclusive mode"),
    ],
)
def test_a_training_job_is_told_the_cure_for_its_gpu(machine, card, cuda, cure):
    machine(card, cuda)
    with pytest.raises(ConfigError, match=cure):
        set_up_hardware(job=True)


def test_a_job_on_a_node_without_its_gpu_is_told_so(machine, monkeypatch):
    machine(None)
    with pytest.raises(ConfigError, match="driver shows no GPU"):
        set_up_hardware("cuda")
    monkeypatch.setenv(GIVEN_GPU, "1")
    with pytest.raises(ConfigError, match="SLURM handed out a GPU that is not there"):
        set_up_hardware(job=True)


def test_it_names_a_gpu_that_slurm_gave_and_goes_on_with_the_cpu(machine, examine, monkeypatch):
    machine(None)
    monkeypatch.setenv("SLURM_STEP_GPUS", "0")
    devices = []

    def check(*arguments):
        devices.append(arguments[-1].device)
        return passing()

    status, found, _ = examine(**dict.fromkeys(NETWORKS, check))
    assert (status, devices) == (1, ["cpu"] * 7)
    assert (
        "SLURM handed out a GPU that is not there (nvidia-smi: No dev" in found["device"]["problem"]
    )


def test_a_gpu_is_measured_at_full_size_and_a_failure_names_nobody(examine, monkeypatch):
    monkeypatch.setattr(getpass, "getuser", lambda: "alice")
    monkeypatch.setattr(socket, "gethostname", lambda: "node7.clinic.example")

    def fail(*_):
        raise RuntimeError(
            "alice_1 at node7.clinic.example (node7) cannot open '/srv/eye unit/a.so', "
            r"/data/trial/b, ~/trial or C:\Users\trial from http://proxy.clinic:80"
        )

    def measure(network, *_):
        return {"seconds": 0.01, "predict_seconds": 0, "at_once": 8, "peak_bytes": 1}

    device = {"kind": "cuda", "device": "Stand-in", "precision": "bfloat16", "threads": 4}
    stand_ins = {**dict.fromkeys(NETWORKS, passing), "check_segmenter": fail, "measure": measure}
    status, found, text = examine(check_device=lambda _: device, **stand_ins)
    assert (status, found["generator"]["status"]) == (1, "passed")
    assert "cannot open <path>" in found["disc segmenter"]["problem"]
    assert found["disc segmenter"]["traceback"][-1].endswith(" in fail")
    assert not re.search(f"alice|node7|clinic|unit|trial|{re.escape(str(REPOSITORY))}", text)
    # 100 epochs of 80% of MFIDDR's 6,462 training eyes.
    hours = found["mvgfdr at full size"]["found"]["run_hours"]
    assert hours == pytest.approx(100 * 5170 * 0.01 / 3600)


def test_another_file_of_the_reports_name_is_not_overwritten(tmp_path, capsys):
    (tmp_path / "doctor.json").write_text('{"name": "mine"}')
    assert main(["doctor", f"--out={tmp_path}"]) == 1
    assert "name another folder with --out" in capsys.readouterr().err
    assert (tmp_path / "doctor.json").read_text() == '{"name": "mine"}'


def test_outputs_that_differ_from_the_cpus_fail():
    on_cpu = np.array([[3.0, 4], [3, 4], [3, 4]])
    found = checks.compare([on_cpu + np.array([[0.04, 0], [0, 0], [5, 0]])], [on_cpu])
    assert found == {"difference_from_cpu": pytest.approx(0.008)}
    for wrong in (1.02 * on_cpu, np.nan * on_cpu):
        with pytest.raises(TrainingError, match="Do not train on this device"):
            checks.compare([on_cpu, wrong], [on_cpu, on_cpu])


def test_a_lost_checkpoint_or_an_idle_step_fails():
    saved, other = torch.zeros(2), torch.ones(2)
    with pytest.raises(TrainingError, match="not those that were saved"):
        checks.require_resumed(saved, other, 2 * other)
    with pytest.raises(TrainingError, match="unchanged"):
        checks.require_resumed(saved, saved, saved)


@pytest.mark.parametrize(
    ("call", "seconds", "kind"),
    [
        (("os:_exit", 3), None, "killed"),
        (("signal:pause",), 0.1, "timeout"),
        (("math:sqrt", -1), None, "ValueError"),
    ],
)
def test_a_check_that_dies_or_hangs_ends_only_its_own_process(call, seconds, kind):
    with pytest.raises(CallError) as caught:
        call_in_process(*call, seconds=seconds)
    assert caught.value.kind == kind
    assert call_in_process("json:loads", '{"next": 1}') == {"next": 1}


def test_its_job_asks_for_a_gpu_and_needs_no_dataset(tmp_path):
    project = Project(tmp_path).write_study(
        compute={"device": "cuda"}, tables={"main": {"dataset": "drtid"}}
    )
    planned = project.snakemake(flags=["doctor", "--dry-run"])
    assert planned.returncode == 0, planned.stdout
    assert re.findall(r"rule (\w+):", planned.stdout) == ["doctor"]
    assert re.search(r"resources: .*runtime=15, gpu=1", planned.stdout)
