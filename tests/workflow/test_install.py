"""What a built package carries, and the folder that `fundusgraph init` makes of it."""

import os
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

from fundusgraph.cli import main
from fundusgraph.cli.init import workflow_files
from tests.helpers import REPOSITORY, Project


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder): path.read_bytes() for path in files}


def build(source, target, folder):
    command = [sys.executable, "-m", "hatchling", "build", "-t", target, "-d", folder]
    subprocess.run(command, cwd=source, check=True, capture_output=True)
    (built,) = folder.iterdir()
    return built


def unpacked_wheel(source, folder):
    with zipfile.ZipFile(build(source, "wheel", folder / "wheel")) as archive:
        archive.extractall(folder / "site")
    return folder / "site"


@pytest.fixture
def shipped():
    return {name: (REPOSITORY / name).read_bytes() for name in workflow_files(REPOSITORY)}


def test_a_wheel_holds_the_workflow_and_writes_a_folder_that_plans(tmp_path, shipped):
    site, folder = unpacked_wheel(REPOSITORY, tmp_path), tmp_path / "my study"
    assert contents(site / "fundusgraph/_workflow") == shipped
    # So that it is the wheel's files that are written, and not the checkout's.
    (site / "fundusgraph/_workflow/envs/marker.yaml").write_text("wheel")
    command = [sys.executable, "-m", "fundusgraph", "init", folder]
    subprocess.run(command, env={**os.environ, "PYTHONPATH": str(site)}, check=True)
    assert contents(folder) == {**shipped, Path("envs/marker.yaml"): b"wheel"}

    options = {"snakefile": "Snakefile", "path": [site], "flags": ["--dry-run"]}
    planned = Project(folder).write_study().snakemake("download=false", **options)
    assert planned.returncode == 0, planned.stdout
    assert "rule train:" in planned.stdout


def test_an_sdist_builds_the_same_workflow_and_holds_no_results(tmp_path, shipped):
    with tarfile.open(build(REPOSITORY, "sdist", tmp_path / "sdist")) as archive:
        archive.extractall(tmp_path / "source", filter="data")
    (source,) = (tmp_path / "source").iterdir()
    assert contents(unpacked_wheel(source, tmp_path) / "fundusgraph/_workflow") == shipped
    assert {path.name for path in (source / ".dvc").iterdir()} == {"config", ".gitignore"}
    assert not list(source.glob("results/*/models"))


def test_init_again_restores_what_is_gone_and_keeps_what_was_changed(tmp_path, shipped, capsys):
    assert main(["init", str(tmp_path)]) == 0
    assert contents(tmp_path) == shipped
    assert "snakemake --cores all" in capsys.readouterr().out
    (tmp_path / "config/config.yaml").write_text("study: open\n")
    (tmp_path / "Snakefile").unlink()
    assert main(["init", str(tmp_path)]) == 0
    assert contents(tmp_path) == {**shipped, Path("config/config.yaml"): b"study: open\n"}
    assert "run this again:\n  config/config.yaml\n\n" in capsys.readouterr().out


def test_init_refuses_a_file(tmp_path, capsys):
    (tmp_path / "notes").write_text("mine")
    assert main(["init", str(tmp_path / "notes")]) == 1
    assert "notes is a file" in capsys.readouterr().err
