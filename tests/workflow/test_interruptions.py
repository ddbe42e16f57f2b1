"""A study that is killed, or whose writes fail, ends with the tables of an unbroken one."""

import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.helpers import REPOSITORY, Project

# What shows that a stage is in the middle of its work.
SIGNS = {
    "caching": ["data/cache/.*.partial"],
    "segmentation": ["checkpoints/lesions-*/checkpoint.pt"],
    "generation": ["data/generated/*/*/*.png"],
    "training": ["checkpoints/*-split*/checkpoint.pt"],
}


def kill_during(stages, command, folder, output):
    """Run until one of `stages` is at work, kill the whole process group, and say which it was."""

    def signs(stage):
        try:
            return {path for pattern in SIGNS[stage] for path in output.glob(pattern)}
        except FileNotFoundError:  # A folder was renamed while it was listed.
            return set()

    before = {stage: signs(stage) for stage in stages}
    with subprocess.Popen(command, cwd=folder, start_new_session=True) as process:
        while process.poll() is None:
            for stage in stages:
                if signs(stage) - before[stage]:
                    os.killpg(process.pid, signal.SIGKILL)
                    return stage
            time.sleep(0.002)
    pytest.fail(f"The workflow ended with {process.returncode} before any of {stages} was seen.")


def run_out_of_space(command, folder, kilobytes):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000 * kilobytes,) * 2)

    done = subprocess.run(command, cwd=folder, preexec_fn=limit, capture_output=True, text=True)
    assert done.returncode
    assert "free disk space" in done.stderr


def run_with_interruptions(command, folder, output, stages):
    """Run the study through kills and full disks, and return its tables.

    The limits on a file's size stop an image cache, and then a checkpoint.
    """
    run_out_of_space(command, folder, 100)
    assert not list(output.glob("data/cache/phantom-*/*"))
    stages = set(stages)
    while stages:
        stages.remove(killed := kill_during(stages, command, folder, output))
        print(f"Killed during {killed}.")
    run_out_of_space(command, folder, 100)
    subprocess.run(command, cwd=folder, check=True)
    assert not [*output.rglob("*.partial"), *output.glob("checkpoints/*")]
    return tables(output)


def tables(output):
    return {path.name: path.read_bytes() for path in output.glob("tables/*")}


def test_a_tiny_study_survives_kills_and_failed_writes(finished, tmp_path):
    assert (
        finished.write_study(figures={"map": None}).snakemake("from_predictions=true").returncode
        == 0
    )
    project = Project(tmp_path).write_study(figures={"map": None})
    command = [sys.executable, "-m", "snakemake", "--snakefile", REPOSITORY / "Snakefile"]
    command += ["--cores", "2", "--config", "study=tiny.yaml"]
    made = run_with_interruptions(command, tmp_path, project.output, ["caching", "training"])
    assert len(made) == 3
    assert made == tables(finished.output)


@pytest.mark.slow
def test_the_demo_survives_a_kill_in_each_long_stage_and_failed_writes(tmp_path):
    if not os.environ.get("FUNDUSGRAPH_DEMO"):
        pytest.skip("set FUNDUSGRAPH_DEMO to the results folder of a finished demo")
    command = ["make", "demo", f"CONFIG=results={tmp_path}"]
    made = run_with_interruptions(command, REPOSITORY, tmp_path / "demo", SIGNS)
    assert len(made) == 27
    assert made == tables(Path(os.environ["FUNDUSGRAPH_DEMO"]) / "demo")
