"""The SLURM profile, through the real executor plugin and stand-ins for the scheduler."""

import os
import re
import subprocess
import sys

import yaml

from fundusgraph.data.phantom.layouts import write_stand_ins
from fundusgraph.study.resolve import load_study
from fundusgraph.study.settings import Settings
from tests.helpers import REPOSITORY, Project
from tests.slurm.scheduler import ACCOUNT, Scheduler

STUDY = {
    "splits": 1,
    "compute": {"device": "auto", "threads": None, "runs_per_job": 1},
    "tables": {"main": {"rows": ["mvgfdr"]}},
    "figures": {"map": None},
    "resources": {
        "stages": {"predict": {"threads": 1, "memory_gb": 6, "minutes": 5}},
        "models": {"standard": {"threads": 1, "memory_gb": 9, "minutes": 100}},
    },
}


def on_slurm(folder, commands, *arguments, status=0):
    command = [sys.executable, "-m", "snakemake", "--snakefile", REPOSITORY / "Snakefile"]
    command += ["--profile", REPOSITORY / "workflow/profiles/slurm"]
    command += ["--slurm-init-seconds-before-status-checks=1", "--seconds-between-status-checks=1"]
    done = subprocess.run(
        [*command, *arguments, "download=false"],
        cwd=folder,
        env={**os.environ, "PATH": f"{commands}{os.pathsep}{os.environ['PATH']}"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    assert done.returncode == status, done.stdout
    return done.stdout


def test_a_timeout_is_named_and_retried_and_an_unusable_gpu_stops_the_job(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    project = Project(tmp_path).write_study(**STUDY)
    assert not any(project.run("manifest", "split", "cache"))
    scheduler = Scheduler(tmp_path / "scheduler")
    flags = ["--retries=1", "--default-resources", f"slurm_account={ACCOUNT}"]
    commands = scheduler.install(timeouts=1)
    said = on_slurm(tmp_path, commands, *flags, "--config", "study=tiny.yaml", status=1)

    asked = ("partition", "account", "requeue", "gpus", "cpus_per_task", "mem", "time", "state")
    assert [tuple(map(job.get, asked)) for job in scheduler.jobs] == [
        ("gpu", ACCOUNT, True, 1, 1, 9000, 100 + 5, "TIMEOUT"),
        ("gpu", ACCOUNT, True, 1, 1, 9000, 200 + 10, "FAILED"),
    ]
    assert "SLURM job 1 reached its time limit of 01:45:00" in said
    assert "SLURM job 2 failed" in said
    assert "message: None" not in said
    (log,) = project.output.glob("logs/train/*")
    assert "This job was given a GPU, and torch cannot use it" in log.read_text()
    assert not project.times("models/*/*")


def test_each_run_of_the_paper_study_is_one_job_with_its_models_resources(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rehearsal = load_study(Settings.load({"study": "rehearsal"}))
    write_stand_ins(tmp_path / "data", rehearsal.photographed.values())
    commands = Scheduler(tmp_path / "scheduler").install()
    log = on_slurm(tmp_path, commands, "--dry-run", "--config", "study=paper", "splits=1")

    groups = re.findall(r"Group job run .*\n((?:(?:    .*)?\n)+)", log)
    rules = [re.findall(r"^    rule (\w+):", text, re.MULTILINE) for text in groups]
    assert len(groups) == len(load_study(Settings.load({"study": "paper", "splits": 1})).trained)
    assert {tuple(names) for names in rules} == {("predict", "train")}
    kinds = yaml.safe_load((REPOSITORY / "config/resources.yaml").read_text())["models"]
    for model, kind in (("paragraph", "large"), ("mvgfdr", "standard")):
        train = next(text for text in groups if f"-{model}-" in text).split("rule train:")[1]
        asked = dict(re.findall(r"(mem_mb|runtime|gpu)=(\d+)", train))
        need = {"mem_mb": 1000 * kinds[kind]["memory_gb"], "runtime": kinds[kind]["minutes"]}
        assert {key: int(value) for key, value in asked.items()} == {**need, "gpu": 1}
