"""Telling a cluster from one machine, and saying how SLURM ended a job."""

import logging
import os

import pytest

from fundusgraph.study.cluster import explain_failure, submits_jobs
from tests.helpers import REPOSITORY

PROFILE = ["--profile", str(REPOSITORY / "workflow/profiles/slurm")]


@pytest.fixture
def program(tmp_path, monkeypatch):
    """Writes a program into the first folder of the PATH."""
    monkeypatch.setenv("PATH", os.fspath(tmp_path), prepend=os.pathsep)
    monkeypatch.chdir(tmp_path)

    def write(name, output=""):
        (tmp_path / name).write_text(f"#!/bin/sh\necho '{output}'\n")
        (tmp_path / name).chmod(0o755)

    return write


def test_the_executor_and_not_sbatch_says_whether_jobs_go_to_a_cluster(program, capsys):
    for name in ("sbatch", "scontrol"):
        program(name)
    assert not submits_jobs(8, None, ["--cores=8"])
    assert not submits_jobs(8, 4, ["--cores=8", "--jobs=4"])
    assert submits_jobs(None, 100, PROFILE)
    # Snakemake gives a dry run one core, so these two differ only in their arguments.
    assert submits_jobs(1, 100, [*PROFILE, "--dry-run"])
    assert not submits_jobs(1, 100, ["--jobs=100", "--dry-run"])
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    ("accounts", "message"),
    [
        ("TIMEOUT|23:00:00", "SLURM job 7 reached its time limit of 23:00:00. Finished work"),
        ("OUT_OF_MEMORY|01:00:00", "SLURM job 7 ran out of memory. Raise its memory_gb"),
        ("CANCELLED by 1000|01:00:00", "SLURM job 7 ended as CANCELLED by 1000."),
        ("", "The executor's words"),
        (None, "The executor's words"),
    ],
)
def test_a_failed_job_or_group_says_how_it_ended(program, tmp_path, monkeypatch, accounts, message):
    monkeypatch.setenv("PATH", os.fspath(tmp_path))
    if accounts is not None:
        program("sacct", accounts)
    job, words = {"external_jobid": "7"}, "The executor's words"
    group = logging.makeLogRecord({"event": "group_error", "msg": words, **job})
    single = logging.makeLogRecord(
        {"event": "job_error", "rule_msg": words, "aux": job, "indent": False}
    )
    assert explain_failure(group)
    assert explain_failure(single)
    assert group.msg.startswith(message)
    assert single.rule_msg.startswith(message)
