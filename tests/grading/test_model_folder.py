import json
import shutil

import numpy as np
import pytest

from fundusgraph.data.check.seen import TrainingHashes
from fundusgraph.data.eyes import RunData
from fundusgraph.metrics.predictions import RunPredictions
from fundusgraph.training.inference import infer
from fundusgraph.training.model_folder import load_model
from tests.grading.conftest import model_of, phantoms_of
from tests.helpers import Project

PACKED = ("card.json", "card.md", "seen.txt")


def test_the_card_tells_of_the_training_data_and_names_nobody(trained, model):
    study = trained.study()
    data = RunData(study.layout, study.runs[model.name])
    card = json.loads((model / "card.json").read_text())
    assert card["data"]["eyes_by_grade"] == np.bincount(data.eyes("train").labels).tolist()
    test = RunPredictions.load(study.layout.predictions(data.run)).test
    assert f"QWK {100 * test.value('qwk'):z.1f}" in (model / "card.md").read_text()
    assert "not a medical device" in (model / "card.md").read_text()
    eyes = len(data.eyes("train")) + len(data.eyes("validation"))
    assert len(TrainingHashes.read(model).checksums) == 2 * eyes
    assert not any("synthetic-t" in (model / name).read_text() for name in PACKED)


def test_each_eye_is_predicted_from_one_of_its_views_alone(trained, model):
    study = trained.study()
    data = RunData(study.layout, study.runs[model.name])
    test, eyes = RunPredictions.load(study.layout.predictions(data.run)).test, data.eyes("test")
    alone = [infer(load_model(model), eyes.with_views(np.arange(2) == n), 8)[0] for n in range(2)]
    kept = np.array([np.abs(answer - test.by_views[1]).max(axis=1) < 1e-6 for answer in alone])
    assert (kept.sum(axis=0) == 1).all()
    assert kept.any(axis=1).all()
    assert test.value("accuracy_views2") == test.value("accuracy")


def test_the_workflow_completes_a_folder_without_training_or_predicting(whole_eye, tmp_path):
    project = Project(shutil.copytree(whole_eye.folder, tmp_path / "project"))
    folder = model_of(project, "eyegraph")
    before, card = project.times("predictions/**/*.csv"), (folder / "card.json").read_text()
    shutil.rmtree(folder / "segmenters/disc")
    assert project.run("train", "predict") == [0, 0]
    assert project.times("predictions/**/*.csv") == before
    assert (folder / "card.json").read_text() == card
    (original,) = project.output.glob("segmenters/disc-*/weights.safetensors")
    assert (folder / "segmenters/disc/weights.safetensors").samefile(original)
    assert not list(folder.rglob("taught.npz"))


def test_a_folder_without_a_card_grades_uncalibrated(
    trained, model, photographs, command, tmp_path
):
    with_card = command(model, photographs).rows
    old = shutil.copytree(model, tmp_path / "old", ignore=lambda *_: PACKED)
    result = command(old, photographs, page=True)
    assert "not calibrated" in result.stderr
    assert "does not list what it has learnt" in command(old, phantoms_of(trained)).stderr
    for name, row in result.rows.items():
        assert row["prediction"] == with_card[name]["prediction"]
        assert (row["referable"] == "yes") == (int(row["prediction"]) >= 2)


def flip_a_byte(path):
    content = path.read_bytes()
    path.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "model.json").unlink(), "no trained head"),
        (lambda folder: (folder / "card.json").unlink(), "lacks the segmenters"),
        (
            lambda folder: flip_a_byte(folder / "weights.safetensors"),
            "not the file that was trained",
        ),
        (
            lambda folder: shutil.rmtree(folder / "segmenters/fovea"),
            "fovea/weights.safetensors is missing",
        ),
        (lambda folder: (folder / "card.json").write_text("{"), "card.json is damaged"),
        (shutil.rmtree, "does not exist"),
    ],
)
def test_a_damaged_folder_is_refused(whole_eye, photographs, command, tmp_path, damage, message):
    damage(folder := shutil.copytree(model_of(whole_eye, "eyegraph"), tmp_path / "model"))
    result = command(folder, photographs)
    assert (result.status, result.out.exists()) == (1, False)
    assert message in result.stderr


def test_what_is_near_a_model_is_pointed_to_it(trained, model, photographs, command):
    assert f"Name its folder, {model}" in command(model / "weights.safetensors", photographs).stderr
    assert str(model) in command(trained.output, photographs).stderr
    unlike = command(model, model_of(trained, "singleview"), photographs)
    assert "cannot be averaged, as they differ in their model" in unlike.stderr
