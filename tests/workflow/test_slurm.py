"""The SLURM profile, through the real executor plugin and stand-ins for the scheduler."""

import os
import re
import subprocess
import sys

import yaml

from fundusgraph.cli import main
from fundusgraph.data.phantom.layouts import write_stand_ins
from fundusgraph.study.resolve import load_study
from fundusgraph.study.settings import Settings
from tests.helpers import REPOSITORY, Project
from tests.slurm.scheduler import ACCOUNT, Scheduler, rules_of

EPOCHS = 30
# One run, long enough to be interrupted twice.
STUDY = {
    "splits": 1,
    "compute": {"device": "cpu", "threads": None, "runs_per_job": 1},
    "recipes": {"default": {"epochs": EPOCHS}},
    "tables": {"main": {"rows": ["mvgfdr"]}},
    "figures": {"map": None},
    "resources": {
        "stages": {
            "manifest": {"threads": 2, "memory_gb": 3, "minutes": 10},
            "cache": {"threads": 3, "memory_gb": 5, "minutes": 7},
            "predict": {"threads": 1, "memory_gb": 6, "minutes": 5},
        },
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


def test_a_study_outlasts_a_timeout_and_a_pre_emption(tmp_path):
    for name in ("cluster", "local"):
        (tmp_path / name).mkdir()
    cluster = Project(tmp_path / "cluster").write_study(**STUDY)
    scheduler = Scheduler(tmp_path / "scheduler")
    commands = scheduler.install(["TIMEOUT", "PREEMPTED"], "results/*/checkpoints/*/checkpoint.pt")
    account = ["--default-resources", f"slurm_account={ACCOUNT}"]
    on_slurm(cluster.folder, commands, *account, "--config", "study=tiny.yaml")

    flags = ("partition", "gpus", "cpus_per_task", "mem", "time", "states")
    assert [(rules_of(job), *map(job.get, flags)) for job in scheduler.jobs] == [
        ("manifest", "cpu", None, 2, 3000, 10, ["COMPLETED"]),
        ("cache", "cpu", None, 3, 5000, 7, ["COMPLETED"]),
        ("predict train", "cpu", None, 1, 9000, 100 + 5, ["TIMEOUT"]),
        ("predict train", "cpu", None, 1, 9000, 200 + 10, ["PREEMPTED", "COMPLETED"]),
    ]
    assert {(job["account"], job["requeue"]) for job in scheduler.jobs} == {(ACCOUNT, True)}
    (log,) = cluster.output.glob("logs/train/*")
    resumed = re.search(rf"resuming after epoch (\d+) of {EPOCHS}", log.read_text())
    assert int(resumed[1]) >= 2

    local = Project(tmp_path / "local").write_study(**STUDY | {"compute": {"device": "cpu"}})
    assert not any(local.run("manifest", "split", "cache", "train", "predict"))
    assert main(["table", "main", *local.options]) == 0
    for name in ("tables/main.csv", "tables/main.md", "tables/main.tex"):
        assert (cluster.output / name).read_text() == (local.output / name).read_text()
    weights = [
        next(project.output.glob("models/*/weights.safetensors")) for project in (cluster, local)
    ]
    assert weights[0].read_bytes() == weights[1].read_bytes()


def test_a_job_stops_if_torch_cannot_use_the_gpu_that_it_was_given(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    project = Project(tmp_path).write_study(
        **STUDY | {"compute": {"device": "auto", "runs_per_job": 1}}
    )
    assert project.snakemake(flags=["--until", "split", "cache", "--quiet", "all"]).returncode == 0
    scheduler = Scheduler(tmp_path / "scheduler")
    flags = ["--retries=0", "--default-resources", f"slurm_account={ACCOUNT}"]
    on_slurm(tmp_path, scheduler.install(), *flags, "--config", "study=tiny.yaml", status=1)

    assert [(job["partition"], job["gpus"]) for job in scheduler.jobs] == [("gpu", "1")]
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
