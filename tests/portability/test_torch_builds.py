"""`make install TORCH=...` and `--config torch=...`, which choose the build of torch."""

import shutil
import subprocess
import sys

import pytest
import yaml

from tests.helpers import REPOSITORY

# Notes its arguments, has a CUDA build installed, and knows of no build called "nonsense".
PIP = """#!/bin/sh
echo "$*" >> calls
case "$*" in
    list*) printf '%s\\n' numpy==2 nvidia-cublas==13 torch==2 torch-geometric==2 triton==3 ;;
    *nonsense*) exit 1 ;;
esac
"""
PINS = (REPOSITORY / "requirements/dev.txt").read_text().splitlines()


@pytest.fixture
def make(tmp_path):
    """Runs `make install` with a stand-in for pip, and returns pip's calls."""
    if sys.platform != "linux" or not shutil.which("make"):
        pytest.skip("only Linux has several builds of torch")
    shutil.copytree(REPOSITORY / "requirements", tmp_path / "requirements")
    for name in ("Makefile", "pyproject.toml"):
        shutil.copy(REPOSITORY / name, tmp_path)
    pip = tmp_path / ".venv/bin/pip"
    pip.parent.mkdir(parents=True)
    pip.write_text(PIP)
    pip.chmod(0o755)

    def run(*settings, fails=False):
        (tmp_path / "calls").write_text("")
        # Without the environment, through which `make test TORCH=cpu` would hand its settings on.
        command = [shutil.which("make"), "install", "TORCH_INDEX=INDEX", *settings]
        done = subprocess.run(command, cwd=tmp_path, env={"PATH": "/usr/bin:/bin"}, check=False)
        assert bool(done.returncode) == fails
        return (tmp_path / "calls").read_text().splitlines()

    return run


@pytest.mark.parametrize("build", ["cpu", "cu126"])
def test_another_build_takes_the_place_of_the_cuda_13_wheels(make, tmp_path, build):
    make()
    calls = make(f"TORCH={build}")
    assert "uninstall --yes nvidia-cublas==13 torch==2 triton==3" in calls
    assert f"install --extra-index-url INDEX/{build} --requirement .venv/dev.txt" in calls
    pins = set((tmp_path / ".venv/dev.txt").read_text().splitlines())
    torch = {pin for pin in PINS if pin.split("==")[0] in ("torch", "torchvision")}
    cuda = {pin for pin in PINS if pin.startswith(("cuda-", "nvidia-", "triton="))}
    assert len(torch) == 2
    assert pins == set(PINS) - cuda - torch | {f"{pin}+{build}" for pin in torch}


def test_the_build_is_remembered_until_another_is_named(make, tmp_path):
    make("TORCH=cpu")
    assert make() == make("TORCH=cpu") == []
    (tmp_path / ".venv/.dev-installed").unlink()
    assert make()[0] == "install --extra-index-url INDEX/cpu --requirement .venv/dev.txt"
    assert "install --requirement .venv/dev.txt" in make("TORCH=default")
    assert (tmp_path / ".venv/dev.txt").read_text().splitlines() == PINS


def test_a_build_that_does_not_exist_costs_nothing_that_is_installed(make):
    assert not any(call.startswith("uninstall") for call in make())
    (call,) = make("TORCH=nonsense", fails=True)
    assert "--dry-run" in call
    assert make() == []


def test_the_conda_environment_for_old_drivers_differs_only_in_its_build_of_torch():
    new, old = (
        yaml.safe_load((REPOSITORY / f"envs/{name}.yaml").read_text())
        for name in ("cuda", "cuda126")
    )
    index, *pins = old["dependencies"].pop()["pip"]
    wanted = new["dependencies"].pop()["pip"]
    assert old == new
    assert index.endswith("/cu126")
    assert pins == [f"{pin.replace('===', '==')}+cu126" if "===" in pin else pin for pin in wanted]
