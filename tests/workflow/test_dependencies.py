import re
import tomllib
from itertools import chain, combinations

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from tests.helpers import REPOSITORY

PROJECT = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]
ENVIRONMENTS = ("tables", "download", "cpu", "cuda")
FROM_CONDA = {
    "matplotlib-base": "matplotlib",
    "py-opencv": "opencv-python-headless",
    "pytorch": "torch",
    "pytorch_geometric": "torch-geometric",
}
# To conda, name=1.2 means 1.2.*, unless a build follows.
PIN = {
    "conda": re.compile(r"(?P<name>[\w-]+)(==|=(?=.+=))(?P<version>\d+(\.\d+)+)(=\w+\*)?"),
    "pip": re.compile(r"(?P<name>[\w-]+)===?(?P<version>\d+(\.\d+)+)"),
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


def environment(name):
    """Each listed package's version, under its name in pyproject.toml."""
    versions = {}
    for package, version in chain(*(listed(name, installer) for installer in PIN)):
        assert package not in versions
        versions[package] = version
    return versions


def listed(name, installer):
    entries = document(name)["dependencies"]
    lines = {
        "conda": [entry for entry in entries if isinstance(entry, str)],
        "pip": [line for entry in entries if isinstance(entry, dict) for line in entry["pip"]],
    }
    for line in lines[installer]:
        pin = PIN[installer].fullmatch(line)
        assert pin, f"{line} in envs/{name}.yaml is not an exact pin"
        yield canonicalize_name(FROM_CONDA.get(pin["name"], pin["name"])), pin["version"]


def document(name):
    return yaml.safe_load((REPOSITORY / f"envs/{name}.yaml").read_text())


def requirements(*extras):
    lines = chain(PROJECT["dependencies"], *(EXTRAS[extra] for extra in extras))
    return {canonicalize_name(wanted.name): wanted.specifier for wanted in map(Requirement, lines)}


def test_each_environment_lists_what_its_jobs_need():
    # Snakemake starts the jobs, so it lies outside their environments.
    tables = requirements().keys() - {"snakemake"}
    networks = requirements("train", "generate").keys() - {"snakemake"}
    clients = requirements("download").keys() - requirements().keys()
    found = {name: environment(name).keys() - {"python", "pip"} for name in ENVIRONMENTS}
    assert found == {
        "tables": tables,
        "download": {"filelock", "jsonschema", "pyyaml", "requests", *clients},
        "cpu": networks - {"bitsandbytes"},
        "cuda": networks,
    }


@pytest.mark.parametrize("name", ENVIRONMENTS)
def test_an_environment_pins_versions_that_pyproject_allows(name):
    allowed = requirements("train", "generate", "download")
    allowed |= {"python": SpecifierSet(PROJECT["requires-python"]), "pip": SpecifierSet()}
    versions = environment(name)
    assert "python" in versions
    assert {key: pin for key, pin in versions.items() if pin not in allowed[key]} == {}
    assert document(name)["channels"] == ["conda-forge"]


def test_a_package_has_one_version_in_all_environments():
    for first, second in combinations(map(environment, ENVIRONMENTS), 2):
        shared = first.keys() & second.keys()
        assert {key: first[key] for key in shared} == {key: second[key] for key in shared}


def test_each_device_gets_its_own_build_of_torch_and_no_other():
    versions = environment("cpu")
    cpu, cuda = (document(name)["dependencies"] for name in ("cpu", "cuda"))
    for on_conda, package in (("pytorch", "torch"), ("torchvision", "torchvision")):
        assert f"{on_conda}={versions[package]}=cpu*" in cpu
        assert f"{package}==={versions[package]}" in cuda[-1]["pip"]
    # conda would bring a second torch with any of these.
    assert {"accelerate", "peft", "timm", "torch-geometric"} <= dict(listed("cuda", "pip")).keys()
