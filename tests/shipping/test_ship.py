"""A tiny study from phantoms to shipped models, by way of cached features and true masks."""

import json
import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from fundusgraph.core.errors import DataError
from fundusgraph.data.check.overlap import load_checked
from fundusgraph.data.eyes import RunData
from fundusgraph.data.manifest import Manifest
from fundusgraph.grading import Reading, grade
from fundusgraph.metrics.predictions import RunPredictions
from fundusgraph.segmentation.segmenter import Segmenter
from fundusgraph.segmentation.stages import _require_unseen
from fundusgraph.study.split_protocol import SplitProtocol
from fundusgraph.training.model_folder import load_model
from tests.helpers import TINY_PATCH_GRADER, Project

STAGES = ("manifest", "assemble", "split", "cache", "segmenter", "score", "train", "predict")
SHIP = {"grader": "patch_grader", "dataset": "both", "segmenters": "default"}


@pytest.fixture(scope="module")
def shipped(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("shipped")).write_lesion_study(
        ship={**SHIP, "licence": "Some licence.", "limits": "Some limits."},
        datasets={
            "phantom": {"phantom": {"train_patients": 5, "test_patients": 2}},
            "both": {"pool": ["phantom", "lesion_phantom"]},
        },
        segmenters={"default": {"lesions": {"healthy": 2, "samples": 16}}},
        models={"patch_grader": TINY_PATCH_GRADER},
        recipes={"default": {"lesion_weight": 5}},
        tables={"main": {"rows": ["patch_grader"], "trained_on": "both"}},
        figures=dict.fromkeys(("faithfulness", "degradation", "attribution")),
    )
    assert not any(project.run(*STAGES, "ship"))
    return project


def test_the_shipped_grader_gives_the_predictions_that_cached_features_gave(shipped, tmp_path):
    study = shipped.study()
    (run,) = study.shipment.tests
    test = RunPredictions.load(study.layout.predictions(run)).test
    folder, source = study.layout.shipment / "ready", study.layout.source(run.dataset)
    results = grade(folder, source, tmp_path, reading=Reading(subset="test"), threads=1)
    assert [result.probabilities for result in results] == pytest.approx(test.screened[0], abs=1e-4)
    assert [result.prediction for result in results] == test.grades.tolist()
    assert len(list(tmp_path.glob("pictures/*heat.svg"))) == len(results)
    assert "The grade rests on the white contours" in (tmp_path / "index.html").read_text()


def test_a_resaved_training_photograph_is_known_though_no_checksum_is_shipped(shipped, tmp_path):
    study = shipped.study()
    source = study.layout.source(study.shipment.tests[0].dataset)
    grade(study.layout.shipment / "ready", source, tmp_path, page=False, threads=1)
    assert json.loads((tmp_path / "metrics.json").read_text())["seen_in_training"] == 20


def test_nothing_shipped_holds_a_picture_or_names_a_photograph(shipped):
    study = shipped.study()
    files = [path for path in study.layout.shipment.rglob("*") if path.is_file()]
    assert {path.suffix for path in files} == {".safetensors", ".json", ".md", ".csv", ".txt"}
    text = "".join(path.read_text() for path in files if path.suffix != ".safetensors")
    manifest = Manifest.load(study.layout.manifest(study.shipment.grader.dataset))
    assert not any(checksum in text for checksum in manifest.checksums.values())
    assert "synthetic-t" not in text
    card = (study.layout.shipment / "ready/card.md").read_text()
    for fact in ("Some licence.", "Some limits.", "show healthy eyes", "Map of evidence"):
        assert fact in card


def test_a_shipped_segmenter_is_smaller_gives_the_same_maps_and_guards_against_leaks(shipped):
    study = shipped.study()
    spec = study.shipment.segmenters.networks[0]
    whole, slim = study.layout.segmenter(spec), study.layout.shipment / "segmenters/lesions"
    assert not any("layer4" in name for name in load_file(slim / "weights.safetensors"))
    picture = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
    maps = [Segmenter.load(folder, spec).segment(picture) for folder in (whole, slim)]
    assert maps[1] == pytest.approx(maps[0], abs=1e-3)

    (source,) = spec.training_sets
    _require_unseen(slim, load_checked(study.layout, source.dataset, source.protocol))
    swapped = SplitProtocol(("test",), ("train",))
    with pytest.raises(DataError, match="was trained on copies of 20 photographs"):
        _require_unseen(slim, load_checked(study.layout, source.dataset, swapped))


def test_only_the_masks_of_training_eyes_are_learnt_from(shipped):
    study = shipped.study()
    data = RunData(study.layout, study.shipment.grader)
    train = data.split.samples(data.manifest, "train")
    expected = {eye.images[0] for eye in train if eye.id.startswith("lesion_phantom/")}
    assert {str(image.path) for image in data.annotated()} == expected
    history = (study.layout.model(data.run) / "history.csv").read_text().splitlines()[0]
    assert {"ordinal_loss", "lesion_loss"} <= {*history.split(",")}


def test_features_are_computed_once_and_training_again_gives_the_same_model(shipped):
    study = shipped.study()
    folder = study.layout.model(study.shipment.grader)
    before, stored = load_model(folder).state_dict(), shipped.times("data/features/**/*.npy")
    shutil.rmtree(folder)
    assert not any(shipped.run("train", "predict"))
    assert shipped.times("data/features/**/*.npy") == stored
    assert all(map(torch.equal, before.values(), load_model(folder).state_dict().values()))
