"""The models that the package holds."""

import json

import cv2
import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

from fundusgraph.cli import main
from fundusgraph.core.csvfile import read_csv
from fundusgraph.core.errors import ConfigError
from fundusgraph.core.formats import MODEL
from fundusgraph.data.datasets.idrid import read_idrid
from fundusgraph.grading import grade
from fundusgraph.models.backbones.published import BY_HAND, PublishedBackbone
from fundusgraph.shipping.stage import MOST_BYTES
from fundusgraph.study.ready import PACKAGED, ready_grader
from fundusgraph.study.resolve import load_study
from fundusgraph.study.settings import Settings
from tests.helpers import Project, drawn_eye


@pytest.fixture(scope="module")
def backbone():
    published = PublishedBackbone(**MODEL.read(ready_grader())["published_backbone"])
    try:
        published.weights()
    except ConfigError:
        pytest.skip("needs the ready grader's backbone")
    return published


def test_they_are_small_hold_no_picture_and_are_what_the_study_makes():
    files = [path for path in PACKAGED.rglob("*") if path.is_file()]
    assert sum(path.stat().st_size for path in files) <= MOST_BYTES
    assert {path.suffix for path in files} == {".safetensors", ".json", ".md", ".csv", ".txt"}
    lines = [line for path in PACKAGED.rglob("seen.txt") for line in path.read_text().split()]
    assert all(line.startswith("like:") for line in lines)
    shipment = load_study(Settings.load({"study": "ready"})).shipment
    assert MODEL.read(ready_grader())["made_as"] == shipment.grader.id
    made = {json.loads(path.read_text())["segmenter"] for path in PACKAGED.rglob("segmenter.json")}
    assert made == {network.id for network in shipment.segmenters.networks}


def test_grade_needs_no_model_and_a_blurred_eye_is_not_cleared(backbone, tmp_path, capsys):
    sharp = drawn_eye(0, 512, grade=0)
    (photos := tmp_path / "photos").mkdir()
    Image.fromarray(sharp).save(photos / "a_OD.png")
    Image.fromarray(cv2.GaussianBlur(sharp, (0, 0), 4)).save(photos / "b_OD.png")
    assert main(["grade", str(photos), "--out", str(tmp_path / "out"), "--threads=1"]) == 0
    first, second = read_csv(tmp_path / "out/grades.csv")
    assert (first["quality_fault"], second["quality_fault"]) == ("", "blurred")
    assert second["status"] == "review"
    assert (
        len([*tmp_path.glob("out/pictures/*-marks.svg"), *tmp_path.glob("out/*/*-heat.svg")]) == 4
    )
    assert "CC BY-SA 4.0" in (tmp_path / "out/index.html").read_text()
    assert "has changed" not in capsys.readouterr().err


def test_its_answer_for_a_drawn_eye_is_pinned(backbone, tmp_path):
    Image.fromarray(drawn_eye(3, 512)).save(tmp_path / "eye.png")
    (eye,) = grade(None, tmp_path, threads=1)
    assert eye.probabilities == pytest.approx([0.199, 0.315, 0.439, 0.043, 0.003], abs=0.01)


def test_a_backbone_that_is_placed_by_hand_is_checked(tmp_path, monkeypatch, capsys):
    (file := tmp_path / "model.safetensors").write_bytes(b"another file")
    monkeypatch.setenv(BY_HAND, str(file))
    Image.fromarray(drawn_eye()).save(tmp_path / "eye.png")
    assert main(["grade", str(tmp_path / "eye.png"), "--out", str(tmp_path / "out")]) == 1
    said = capsys.readouterr().err
    assert f"{file} is missing, or is not the backbone" in said
    assert "resolve/main/model.safetensors" in said


def test_segment_needs_no_study_and_finds_a_real_disc(data_root, tmp_path, monkeypatch):
    manifest = read_idrid(data_root.absolute() / "IDRiD")
    eye = next(
        annotation
        for annotation in manifest.annotations
        if annotation.points and not annotation.is_training
    )
    monkeypatch.chdir(tmp_path)
    assert main(["segment", str(manifest.root / eye.image), "--out", "out", "--threads=1"]) == 0
    (row,) = read_csv(tmp_path / "out/photographs.csv")
    error = np.subtract([float(row["disc_x"]), float(row["disc_y"])], eye.points["disc"])
    assert np.hypot(*error) < float(row["disc_diameter"]) / 2


def test_a_study_can_start_from_the_grader_and_borrow_the_segmenters(backbone, tmp_path):
    project = Project(tmp_path).write_study(
        splits=1,
        datasets={"phantom": {"phantom": {"train_patients": 3, "test_patients": 1}, "views": 1}},
        models={
            "tuned": {"extends": "patch_grader", "start_from": "ready", "recipe": "still"},
            "paragraph": {"segmenters": "ready"},
        },
        recipes={"still": {"epochs": 1, "learning_rate": 1e-9, "cached_copies": 0}},
        tables={"main": {"rows": ["tuned", "paragraph"]}},
        figures={"map": None},
    )
    study = project.study()
    assert (study.segmenters, [dataset.name for dataset in study.datasets.values()]) == (
        {},
        ["phantom"],
    )
    assert not any(
        main([stage, *project.options, "--rows=tuned"])
        for stage in ("manifest", "split", "cache", "train")
    )
    (tuned,) = project.output.glob("models/*/weights.safetensors")
    ours, ready = load_file(tuned), load_file(ready_grader() / "weights.safetensors")
    expected = {**backbone.weights(), **ready}
    assert all(torch.allclose(tensor, expected[name], atol=1e-6) for name, tensor in ours.items())
