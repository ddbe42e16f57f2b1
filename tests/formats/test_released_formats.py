"""What an earlier release stored must keep opening, whole."""

from collections import Counter
from pathlib import Path

import pytest

from fundusgraph.cli import main
from fundusgraph.core.csvfile import read_csv
from fundusgraph.data.eyes import RunData
from fundusgraph.data.manifest import Manifest
from fundusgraph.data.readers.phantom import read_phantoms
from fundusgraph.metrics.predictions import RunPredictions
from fundusgraph.study.resolve import load_study
from fundusgraph.study.settings import Settings
from fundusgraph.training.inference import infer
from fundusgraph.training.model_folder import load_model
from fundusgraph.training.status import is_predicted, is_trained
from tests.formats.upgrading import upgraded_copy


@pytest.fixture(params=["v1"])
def study(request, tmp_path, monkeypatch):
    monkeypatch.chdir(upgraded_copy(request.param, tmp_path / "stored"))
    return load_study(Settings.load({"study": "sample.yaml"}))


def test_stored_runs_are_found_and_count_as_finished(study):
    runs = [RunData(study.layout, run) for run in study.runs.values()]
    assert [is_trained(data) and is_predicted(data) for data in runs] == [True, True]
    data = runs[0]
    assert Counter(data.split.parts.values()) == {"train": 8, "validation": 2, "test": 4}
    assert read_phantoms(data.manifest.root).with_checksums() == data.manifest


def test_a_stored_model_gives_its_stored_predictions(study):
    for run in study.runs.values():
        stored = RunPredictions.load(study.layout.predictions(run))
        eyes = RunData(study.layout, run).eyes("test")
        probabilities, embeddings = infer(load_model(study.layout.model(run)), eyes, 4)
        assert probabilities.std(axis=0).max() > 1e-3
        assert probabilities == pytest.approx(stored.test.probabilities, abs=1e-4)
        assert embeddings == pytest.approx(stored.embeddings, abs=1e-4)


def test_stored_predictions_give_their_table(study):
    assert main(["table", "--study=sample.yaml"]) == 0
    rows = read_csv(study.layout.table("main")["csv"])
    for row, run in zip(rows, study.runs.values(), strict=True):
        eyes = list(read_csv(study.layout.predictions(run) / "test.csv"))
        right = [
            max("01234", key=lambda g, e=eye: float(e[f"p{g}"])) == eye["label"] for eye in eyes
        ]
        assert float(row["accuracy_mean"]) == sum(right) / 4


def test_a_version_2_manifest_opens_with_its_masks_landmarks_and_copies():
    """It was made from the miniature of IDRiD, with one photograph resized into the test set."""
    manifest = Manifest.load(Path(__file__).parent / "v2/manifest")
    assert [(s.id, s.grade) for s in manifest.samples] == [
        ("train/IDRiD_001", 3),
        ("test/IDRiD_001", 1),
    ]
    assert len({manifest.picture(image) for image in manifest.images}) == 1
    assert len({manifest.checksums[image] for image in manifest.images}) == 2
    assert [len(a.mask_files) for a in manifest.segmentations()] == [4, 4]
    assert manifest.annotations[-1].points == {"disc": (70, 1), "fovea": (40, 1)}
    (leak,) = (problem for problem in manifest.problems if problem.kind == "duplicate_leak")
    assert list(leak.images) == manifest.images
