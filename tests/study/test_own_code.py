"""A user's own model: when it is trained again, and when its code may run."""

import json
import os
import shutil
import sys

import pytest

from fundusgraph.cli import main
from fundusgraph.core.csvfile import read_csv
from fundusgraph.core.errors import ConfigError, FormatError
from fundusgraph.core.formats import MODEL, PREDICTIONS
from fundusgraph.grading import grade
from fundusgraph.training.model_folder import load_model
from tests.helpers import Project

MINE = """
from torch import nn
from fundusgraph.models import GradingModel, Output
from scales import SCALE

class MeanColour(GradingModel):
    def __init__(self, context):
        super().__init__(context)
        self.head = nn.Linear(3, context.grades)

    def grade(self, batch):
        colour = SCALE * batch.images.mean(dim=(1, 3, 4))
        return Output.from_logits(self.head(colour), colour)
"""
# What release 0.1.0 gave as the id of this run, and stored as its `source`.
RELEASED_ID, RELEASED_SOURCE = "phantom-meancolour-split1-619b5607ad59", "f6979bed99f9"
STUDY = {
    "splits": 1,
    "models": {"colour": {"model": "mine:MeanColour"}},
    "tables": {"main": {"rows": ["colour"]}},
    "figures": {"map": None},
}


def forget():
    for name in ("mine", "scales"):
        sys.modules.pop(name, None)


@pytest.fixture
def project(tmp_path, monkeypatch):
    """The working folder is not on the path, as under the `fundusgraph` command."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [folder for folder in sys.path if folder])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "mine.py").write_text(MINE)
    (tmp_path / "scales.py").write_text("SCALE = 1\n")
    yield Project(tmp_path).write_study(**STUDY)
    forget()


def trained(project):
    assert not any(project.run("manifest", "split", "cache", "train", "predict"))
    forget()
    return project.output / "models" / run_id(project)


def run_id(project, **settings):
    (name,) = project.study(**settings).runs
    return name


def test_changed_code_is_trained_anew_and_the_old_run_is_kept(project):
    first = trained(project)
    weights = (first / "weights.safetensors").read_bytes()
    (project.folder / "mine.py").write_text(f"# A comment.\n{MINE}")
    assert run_id(project) == first.name

    (project.folder / "scales.py").write_text("SCALE = 9\n")
    second = trained(project)
    assert (second / "weights.safetensors").read_bytes() != weights
    assert (first / "weights.safetensors").read_bytes() == weights
    (project.folder / "scales.py").write_text("SCALE = 1\n")
    assert run_id(project) == first.name


def test_a_reviewer_rebuilds_the_tables_without_the_code(project):
    model = trained(project)
    for name in ("mine.py", "scales.py"):
        (project.folder / name).unlink()
    shutil.rmtree(model)
    assert main(["report", "--from-predictions=true", *project.options]) == 0
    assert [row["run"] for row in read_csv(project.output / "runs.csv")] == [model.name]


def test_a_job_stops_if_the_code_changes_under_it(project):
    study = project.study()
    (project.folder / "scales.py").write_text("SCALE = 2\n")
    with pytest.raises(ConfigError, match="has changed since this job was planned"):
        study.code.require_unchanged("mine:MeanColour")


@pytest.fixture
def released(project):
    folder = project.output / "predictions" / RELEASED_ID / "phantom"
    PREDICTIONS.write(folder, {"model": {"source": RELEASED_SOURCE}})
    return project


def test_a_run_of_release_0_1_0_stays_until_its_code_changes(released):
    assert run_id(released) == RELEASED_ID
    released.study().claim_folder()
    (released.folder / "mine.py").write_text(f"# A comment.\n{MINE}")
    assert run_id(released) == RELEASED_ID
    (released.folder / "scales.py").write_text("SCALE = 2\n")
    assert run_id(released) != RELEASED_ID


@pytest.mark.parametrize("name", ["mine.py", "scales.py"])
def test_a_run_of_release_0_1_0_is_not_taken_for_code_that_was_edited_since(released, name):
    path = released.folder / name
    path.write_text(path.read_text() + "SCALE = 2\n")
    os.utime(path, (path.stat().st_mtime + 5,) * 2)
    assert run_id(released) != RELEASED_ID


def test_a_users_class_loads_only_once_its_module_is_named(project, capsys):
    model = trained(project)
    photograph = min(project.output.glob("data/phantoms/*/images/*.png"))
    command = ["grade", str(model), str(photograph), "--out=out", "--no-page", "--threads=1"]
    assert main(command) == 1
    assert "--trust mine" in capsys.readouterr().err
    assert main([*command, "--trust=min"]) == 1
    with pytest.raises(FormatError, match="--trust mine"):
        load_model(model)
    assert "mine" not in sys.modules

    assert main([*command, "--trust=mine"]) == 0
    (row,) = read_csv(project.folder / "out/grades.csv")
    (result,) = grade(model, photograph, trust="mine", threads=1)
    assert float(row["p0"]) == pytest.approx(result.probabilities[0], abs=1e-6)


def test_a_module_inside_a_models_folder_is_not_run(project, monkeypatch):
    model = trained(project)
    (model / "sent.py").write_text("open('ran', 'w').close()")
    record = json.loads(MODEL.path(model).read_text())
    record["settings"]["model"]["target"] = "sent:Net"
    MODEL.write(model, record)
    monkeypatch.chdir(model)
    with pytest.raises(FormatError, match="does not come with fundusgraph"):
        grade(".", project.folder, trust="mine")
    assert not (model / "ran").exists()
