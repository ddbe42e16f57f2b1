"""A stored model folder must keep grading, whether or not it has a card."""

import shutil
from pathlib import Path

import pytest

from fundusgraph.cli import main
from fundusgraph.core.csvfile import read_csv
from fundusgraph.data.manifest import Manifest
from fundusgraph.grading import Reading, grade
from fundusgraph.metrics.predictions import RunPredictions
from fundusgraph.study.resolve import load_study
from fundusgraph.study.settings import Settings
from tests.formats.upgrading import upgraded_copy

HERE = Path(__file__).parent


def test_a_stored_folder_gives_its_stored_grades_and_replaces_them(tmp_path):
    folder = shutil.copytree(HERE / "v1-card", tmp_path / "stored")
    rows = list(read_csv(folder / "graded/grades.csv"))
    results = grade(folder / "model", folder / "photographs", folder / "graded", threads=1)
    assert len(rows) == 4
    for row, result in zip(rows, results, strict=True):
        assert (row["id"], row["status"]) == (result.case.id, result.status)
        expected = [float(row[f"p{n}"]) for n in range(5)]
        assert result.probabilities == pytest.approx(expected, abs=1e-4)
    stored = RunPredictions.load(folder / "predictions").test
    assert [result.probabilities for result in results] == pytest.approx(
        stored.screened[0][:4], abs=1e-4
    )
    assert list(stored.by_views) == [1, 2]


@pytest.mark.parametrize("sample", ["v1", "v1-networks"])
def test_predicting_completes_an_older_folder_and_changes_nothing(sample, tmp_path, monkeypatch):
    monkeypatch.chdir(upgraded_copy(sample, tmp_path / "stored"))
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    assert main(["predict", "--study=sample.yaml", "--threads=1"]) == 0
    assert all(path.read_bytes() == content for path, content in before.items())
    study = load_study(Settings.load({"study": "sample.yaml"}))
    for run in study.runs.values():
        source, only = study.layout.source(run.dataset), Reading(subset="test")
        results = grade(study.layout.model(run), source, reading=only, threads=1)
        stored = RunPredictions.load(study.layout.predictions(run)).test
        assert [result.probabilities for result in results] == pytest.approx(
            stored.screened[0], abs=1e-4
        )


def test_a_manifest_names_its_views_from_version_3():
    assert Manifest.load(HERE / "v3/manifest").view_names == ["macula", "nasal"]
    assert Manifest.load(HERE / "v2/manifest").view_names == []
