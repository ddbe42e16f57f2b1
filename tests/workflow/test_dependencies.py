import tomllib
from itertools import chain

import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.helpers import REPOSITORY

PROJECT = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]
ON_CONDA = {
    "matplotlib": "matplotlib-base",
    "opencv-python-headless": "py-opencv",
    "torch": "pytorch",
    "torch-geometric": "pytorch_geometric",
}


def pins(name):
    lines = (REPOSITORY / f"requirements/{name}.txt").read_text().splitlines()
    pinned = [Requirement(line) for line in lines if not line.startswith("#")]
    return {pin.name: str(pin.specifier).removeprefix("==") for pin in pinned}


def test_the_pins_satisfy_pyproject_and_tables_need_no_torch():
    everything, light = pins("dev"), pins("tables")
    for wanted in map(Requirement, [*PROJECT["dependencies"], *chain(*EXTRAS.values())]):
        assert everything[canonicalize_name(wanted.name)] in wanted.specifier
    assert light.items() < everything.items()
    assert {Requirement(line).name for line in PROJECT["dependencies"]} <= light.keys()
    assert "torch" not in light


def test_the_conda_environments_follow_pyproject():
    for name, extra in (("tables", []), ("train", EXTRAS["train"])):
        wanted = [
            r for r in map(Requirement, PROJECT["dependencies"] + extra) if r.name != "snakemake"
        ]
        expected = {f"{ON_CONDA.get(r.name, r.name)}{r.specifier}" for r in wanted}
        listed = yaml.safe_load((REPOSITORY / f"envs/{name}.yaml").read_text())["dependencies"]
        assert set(listed) == {f"python{PROJECT['requires-python']}", *expected}


def test_the_download_environment_has_the_clients_of_pyproject():
    *listed, from_pip = yaml.safe_load((REPOSITORY / "envs/download.yaml").read_text())[
        "dependencies"
    ]
    assert from_pip == {"pip": EXTRAS["download"]}
    assert set(listed) - {"pip", f"python{PROJECT['requires-python']}"} < {*PROJECT["dependencies"]}


def test_the_generation_environment_adds_its_extra_to_that_of_training():
    train, generate = (
        yaml.safe_load((REPOSITORY / f"envs/{name}.yaml").read_text())["dependencies"]
        for name in ("train", "generate")
    )
    assert generate == [*train, "pip", {"pip": EXTRAS["generate"]}]
