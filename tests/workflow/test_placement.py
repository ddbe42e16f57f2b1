"""The resources that jobs ask for, and one GPU to a job."""

import os
import re
import subprocess
import sys

import pytest

from fundusgraph.core.errors import ConfigError
from fundusgraph.study.placement import Placement
from tests.helpers import Project

AUTO = {"device": "auto", "threads": None, "runs_per_job": 1}
CLAIM = """
import sys
from fundusgraph.training.gpus import claim_gpu
print(claim_gpu("a", "b"), claim_gpu("a", "b"), flush=True)
sys.stdin.read()
"""


@pytest.fixture
def four_gpus(tmp_path, monkeypatch):
    driver = tmp_path / "bin/nvidia-smi"
    driver.parent.mkdir()
    driver.write_text('#!/bin/sh\nfor n in 0 1 2 3; do echo "GPU $n: Stand-in"; done\n')
    driver.chmod(0o755)
    monkeypatch.setenv("PATH", f"{driver.parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


@pytest.mark.usefixtures("four_gpus")
@pytest.mark.parametrize(
    ("device", "visible", "cluster", "expected"),
    [
        ("auto", None, False, (4, 1, 4)),
        ("auto", "1,3", False, (2, 1, 8)),
        ("auto", "", False, (0, 0, 16)),
        ("cuda:2", None, False, (1, 1, 16)),
        ("cpu", None, False, (0, 0, 16)),
        ("auto", "", True, (0, 1, 4)),
    ],
)
def test_sixteen_cores_are_shared_between_the_gpus(
    tmp_path, monkeypatch, device, visible, cluster, expected
):
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    study = Project(tmp_path).write_study(compute=AUTO).study(device=device)
    placement, run = Placement(study, 16, cluster), [next(iter(study.runs))]
    assert (
        placement.gpus,
        placement.gpu("train"),
        placement.threads("train", run),
    ) == expected
    assert (placement.gpu("cache"), placement.threads("split", ())) == (0, 1)


@pytest.mark.usefixtures("four_gpus")
def test_snakemake_runs_no_more_jobs_than_there_are_gpus(finished):
    finished.write_study(compute=AUTO, figures={"map": None})
    planned = finished.snakemake(flags=["--dry-run"]).stdout
    assert re.search(r"rule train:(.*\n)+? +resources: .*gpu=1", planned)
    log = finished.snakemake("from_predictions=true", flags=["--printshellcmds"]).stdout
    assert re.search(r"Provided resources:\s+gpu=\D*4\b", log)


def test_a_job_asks_for_its_kinds_most_memory_and_their_time_in_all(tmp_path):
    resources = {
        "longest_minutes": 100,
        "models": {"standard": {"minutes": 5}, "huge": {"memory_gb": 99}},
    }
    project = Project(tmp_path).write_study(
        resources=resources, models={"mvgfdr": {"resources": "huge"}}
    )
    study = project.study()
    request = Placement(study, 1, True).request("train", list(study.runs))
    assert (request.memory_gb, request.minutes) == (99, 6 * 5)
    assert [study.resources.minutes(request, attempt) for attempt in (1, 2, 4)] == [30, 60, 100]
    with pytest.raises(ConfigError, match="Did you mean 'large'"):
        project.write_study(models={"mvgfdr": {"resources": "larg"}}).study()


def test_each_job_holds_a_gpu_of_its_own_until_it_dies(tmp_path):
    def start():
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        environment = {**os.environ, "TMPDIR": str(tmp_path)}
        return subprocess.Popen([sys.executable, "-c", CLAIM], env=environment, text=True, **pipes)

    with start() as first:
        assert first.stdout.readline() == "0 0\n"
        with start() as second:
            assert second.stdout.readline() == "1 1\n"
            with start() as third:
                assert "Waiting" in third.stderr.readline()
                second.kill()
                assert third.stdout.readline() == "1 1\n"


def test_the_workflow_passes_snakemakes_lint(tmp_path):
    result = Project(tmp_path).write_study().snakemake(flags=["--lint"])
    assert (result.returncode, "good condition" in result.stdout) == (0, True)
