import shutil
from types import SimpleNamespace

import pytest

from fundusgraph.cli import main
from fundusgraph.core.csvfile import read_csv
from tests.helpers import LESION_STAGES, Project

_LANDMARK = {"samples": 200, "encoder_of_disc": False, "recipe": {"learning_rate": 0.03}}


@pytest.fixture(scope="session")
def whole_eye(tmp_path_factory):
    """A study with both lesion graphs, trained on eyes of two views. Tests must not change it."""
    project = Project(tmp_path_factory.mktemp("whole_eye")).write_lesion_study(
        segmenters={"default": {"disc": _LANDMARK, "fovea": {**_LANDMARK, "sigma": 50}}},
        models={"eyegraph": {"settings": {"width": 8, "heads": 2}}},
        recipes={"default": {"view_dropout": 0.25, "learning_rate": 0.01}},
        tables={"main": {"dataset": "phantom", "rows": ["eyegraph", "paragraph"]}},
        figures=dict.fromkeys(("faithfulness", "degradation", "attribution")),
    )
    assert not any(project.run(*LESION_STAGES[:-1]))
    return project


@pytest.fixture
def trained(_finished):
    """The tiny study, trained and shared. Tests must not change it."""
    return _finished


def model_of(project, kind, split=1):
    return next(project.output.glob(f"models/*-{kind}-split{split}-*"))


def phantoms_of(project):
    return next(project.output.glob("data/phantoms/phantom-*"))


@pytest.fixture
def model(trained):
    return model_of(trained, "mvgfdr")


@pytest.fixture
def photographs(trained, tmp_path):
    """A folder with two patients' photographs, named like 1_left_2.png."""
    folder = tmp_path / "photographs"
    folder.mkdir()
    for file in phantoms_of(trained).glob("images/synthetic-test-0000[12]_*"):
        shutil.copy(file, folder / file.name.removeprefix("synthetic-test-0000"))
    return folder


@pytest.fixture
def command(tmp_path, capsys):
    """Runs `fundusgraph grade`, and gives its `status`, `stderr`, `out` and `rows` by id."""

    def run(*arguments, page=False):
        out = tmp_path / "out"
        flags = ["--out", str(out), "--threads=1", "--device=cpu", *["--no-page"] * (not page)]
        status = main(["grade", *map(str, arguments), *flags])
        rows = read_csv(out / "grades.csv") if (out / "grades.csv").exists() else ()
        rows = {row["id"]: row for row in rows}
        return SimpleNamespace(status=status, stderr=capsys.readouterr().err, out=out, rows=rows)

    return run
