import json
import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

from fundusgraph.cli import main
from tests.helpers import GENERATION_STAGES, LESION_STAGES, Project

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_root():
    if not os.environ.get("FUNDUSGRAPH_DATA"):
        pytest.skip("set FUNDUSGRAPH_DATA to the folder that holds the real datasets")
    return Path(os.environ["FUNDUSGRAPH_DATA"])


@pytest.fixture(scope="session")
def _finished(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("finished"))
    project.write_study()
    assert not any(project.run("manifest", "split", "cache", "train", "predict"))
    return project


@pytest.fixture
def finished(_finished, tmp_path):
    """A copy of the tiny study, trained and predicted."""
    return Project(shutil.copytree(_finished.folder, tmp_path / "project"))


@pytest.fixture(scope="session")
def _segmented(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("segmented")).write_lesion_study()
    assert not any(project.run(*LESION_STAGES))
    return project


@pytest.fixture
def segmented(_segmented, tmp_path):
    """A copy of the tiny study of PARAGraph, with all but its tables and figures."""
    return Project(shutil.copytree(_segmented.folder, tmp_path / "project"))


@pytest.fixture(scope="session")
def _generated(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("generated")).write_generation_study()
    assert not any(project.run(*GENERATION_STAGES))
    return project


@pytest.fixture
def generated(_generated, tmp_path):
    """A copy of the tiny study of generated views, up to their manifests."""
    project = Project(shutil.copytree(_generated.folder, tmp_path / "project"))
    for record in project.output.glob("data/manifests/*/manifest.json"):
        record.write_text(record.read_text().replace(str(_generated.folder), str(project.folder)))
    assert project.run("assemble") == [0]
    return project


@pytest.fixture
def check(capsys):
    """Runs `fundusgraph check --json`, and adds `status`, `stderr` and `messages` by kind."""

    def run(*arguments):
        status = main(["check", *map(str, arguments), "--json"])
        captured = capsys.readouterr()
        report = json.loads(captured.out or '{"problems": []}')
        messages = {}
        for problem in report["problems"]:
            messages.setdefault(problem["kind"], []).append(problem["message"])
        return SimpleNamespace(**report, status=status, stderr=captured.err, messages=messages)

    return run
