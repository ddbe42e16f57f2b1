"""Stored segmenters and generators, and what they made, must keep opening."""

import numpy as np
import pytest
from PIL import Image

from fundusgraph.cli import main
from fundusgraph.core.csvfile import read_csv
from fundusgraph.data.eyes import RunData
from fundusgraph.data.findings import load_findings
from fundusgraph.metrics.analyses import load_analysis
from fundusgraph.metrics.predictions import RunPredictions
from fundusgraph.segmentation.image import load_image
from fundusgraph.segmentation.predictor import SegmenterPredictor
from fundusgraph.study.resolve import load_study
from fundusgraph.study.settings import Settings
from fundusgraph.training.hardware import set_up_hardware
from fundusgraph.training.inference import infer
from fundusgraph.training.model_folder import load_model
from fundusgraph.training.status import is_predicted
from tests.formats.upgrading import upgraded_copy


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(upgraded_copy("v1-networks", tmp_path / "stored"))
    return load_study(Settings.load({"study": "sample.yaml"}))


def test_a_stored_segmenter_gives_its_stored_findings(study):
    (run,) = study.runs.values()
    manifest = RunData(study.layout, run).manifest
    stored = load_findings(study.layout.findings(run.findings))
    predictor = SegmenterPredictor(
        study.layout, run.findings.segmenters, set_up_hardware("cpu", "float32")
    )
    assert sum(len(found.lesions) for found in stored.values()) > 20
    for image in manifest.images:
        found = predictor.find(load_image(manifest.root / image, crop=True)).found.lesions
        for field in found.dtype.names:
            expected = stored[manifest.checksums[image]].lesions[field]
            assert found[field] == pytest.approx(expected, abs=1e-3)


def test_a_stored_lesion_graph_gives_its_stored_predictions_analysis_and_report(study):
    (run,) = study.runs.values()
    data, stored = RunData(study.layout, run), RunPredictions.load(study.layout.predictions(run))
    assert is_predicted(data)
    probabilities, _ = infer(load_model(study.layout.model(run)), data.eyes("test"), 4)
    assert probabilities == pytest.approx(stored.test.probabilities, abs=1e-4)
    (analysis,) = map(study.layout.analysis, study.analyses.values())
    assert (load_analysis(analysis)["predictions"][:, 0] == probabilities.argmax(axis=1)).all()
    assert [main([stage, "--study=sample.yaml"]) for stage in ("figure", "report")] == [0, 0]
    scores = {row["metric"]: row["value"] for row in read_csv(study.layout.metrics)}
    assert float(scores["aupr_mean"]) == pytest.approx(0.916, abs=1e-3)


def test_a_stored_generator_gives_its_stored_pictures(study):
    files = list(study.layout.root.glob("data/generated/*/*/*.png"))
    stored = np.array([Image.open(file) for file in files], dtype=int)
    for file in files:
        file.unlink()
    assert main(["generate", "--study=sample.yaml", "--threads=1"]) == 0
    assert len(files) == 12
    assert np.abs(np.array([Image.open(file) for file in files]) - stored).max() <= 1
