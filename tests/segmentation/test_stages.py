import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

from fundusgraph.cli import main
from fundusgraph.core.csvfile import read_csv
from fundusgraph.core.errors import ConfigError, FormatError
from fundusgraph.core.formats import ANALYSIS, FINDINGS, SEGMENTER, SEGMENTER_SCORES
from fundusgraph.data.check.inspection import load_signatures
from fundusgraph.data.check.overlap import load_checked
from fundusgraph.data.eyes import RunData
from fundusgraph.data.findings import load_findings
from fundusgraph.data.masks import LESIONS
from fundusgraph.segmentation import splits, stages
from fundusgraph.segmentation.image import load_image
from fundusgraph.segmentation.predictor import SegmenterPredictor
from fundusgraph.segmentation.scoring import SegmentationTestSet
from fundusgraph.segmentation.segmenter import Segmenter
from fundusgraph.study.recipe import Preparation
from fundusgraph.training.checkpoint import Checkpoint
from fundusgraph.training.hardware import Hardware
from fundusgraph.training.status import is_predicted, is_trained
from tests.helpers import LESION_STAGES
from tests.networks import SWIN

CPU = Hardware(torch.device("cpu"), torch.float32)


def only(mapping):
    (value,) = mapping.values()
    return value


def folder_of(project, task):
    (folder,) = project.output.glob(f"segmenters/{task}-*")
    return folder


def findings_of(project):
    study = project.study()
    return load_findings(study.layout.findings(only(study.findings)))


def as_bytes(findings):
    return {k: [part.tobytes() for part in vars(found).values()] for k, found in findings.items()}


def test_finished_work_is_left_alone(segmented):
    patterns = (
        "segmenters/**/*.*",
        "data/findings/**/*.*",
        "models/**/*.*",
        "predictions/[als]*/**/*.*",
    )
    before = [segmented.times(pattern) for pattern in patterns]
    assert all(before)
    assert not any(segmented.run(*LESION_STAGES))
    assert [segmented.times(pattern) for pattern in patterns] == before


def test_only_training_photographs_are_trained_on(segmented):
    data = RunData(segmented.study().layout, only(segmented.study().runs))
    tested = {
        c for eye in data.split.samples(data.manifest, "test") for c in data.manifest.contents(eye)
    }
    trained_on = {
        key.decode() for key in np.load(folder_of(segmented, "lesions") / "taught.npz")["sha256"]
    }
    assert (len(trained_on), len(tested), len(trained_on & tested)) == (20, 10, 0)


def test_segmenting_and_training_a_grader_leave_the_segmenters_unchanged(segmented):
    study, files = segmented.study(), segmented.times("segmenters/*/*")
    predictor = SegmenterPredictor(study.layout, only(study.segmenter_sets), CPU)
    predictor.find(load_image(next(segmented.output.glob("data/phantoms/*/images/*")), crop=True))
    shutil.rmtree(segmented.output / "models")
    assert segmented.run("train") == [0]
    assert segmented.times("segmenters/*/*") == files
    for task, segmenter in predictor.segmenters.items():
        stored = load_file(folder_of(segmented, task) / "weights.safetensors")
        assert all(torch.equal(v, stored[k]) for k, v in segmenter.network.state_dict().items())
        assert not any(parameter.requires_grad for parameter in segmenter.network.parameters())


def test_a_borrowed_encoder_stays_as_it_was_with_its_batch_statistics(segmented):
    disc, fovea = (
        load_file(folder_of(segmented, score) / "weights.safetensors")
        for score in ("disc", "fovea")
    )
    same = {name for name in disc if torch.equal(disc[name], fovea[name])}
    assert {name for name in disc if name.startswith("encoder.")} <= same
    assert "decoder.head.weight" not in same


def test_an_interrupted_segmenter_ends_as_if_it_had_not_been(segmented, monkeypatch, capsys):
    folder, save = folder_of(segmented, "disc"), Checkpoint.save
    expected = SEGMENTER.read(folder)["weights_sha256"]
    shutil.rmtree(folder)

    def save_and_stop(self, state):
        save(self, state)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Checkpoint, "save", save_and_stop)
        assert segmented.run("segmenter") == [130]
    assert segmented.run("segmenter") == [0]
    assert "resuming after epoch 1" in capsys.readouterr().err
    assert SEGMENTER.read(folder)["weights_sha256"] == expected


def test_interrupted_segmenting_goes_on_where_it_stopped(segmented, monkeypatch):
    assert segmented.run("manifest") == [0]
    expected, find, calls = as_bytes(findings_of(segmented)), SegmenterPredictor.find, []
    shutil.rmtree(segmented.output / "data/findings")

    def find_or_stop(*arguments):
        calls.append(None)
        if len(calls) == 12:
            raise KeyboardInterrupt
        return find(*arguments)

    monkeypatch.setattr(stages, "_SAVE_EVERY", -1)
    monkeypatch.setattr(SegmenterPredictor, "find", find_or_stop)
    assert segmented.run("findings", "findings") == [130, 0]
    assert len(calls) == 30 + 1
    assert as_bytes(findings_of(segmented)) == expected


def test_a_perfect_segmenter_gets_full_marks_and_a_displaced_fovea_its_distance(segmented):
    study = segmented.study()
    dataset = only(study.datasets)
    checked = load_checked(study.layout, dataset, study.protocol(dataset))
    root = checked.manifest.root
    truths = {root / annotation.image: annotation for annotation in checked.manifest.annotations}

    class Oracle(SegmenterPredictor):
        def maps(self, fundus, task):
            truth = truths[fundus.path]
            masks = {name: root / file for name, file in truth.masks.items() if file}
            if task == "lesions":
                return fundus.lesion_maps(masks)
            if task == "disc":
                return fundus.framed(masks["disc"], 64)[None].astype(np.float32)
            start, end = np.reshape(fundus.box, (2, 2))
            x, y = (np.array(truth.points["fovea"]) / 64 - start) / (end - start) + [0, 0.13]
            axis = (np.arange(64, dtype=np.float32) + 0.5) / 64
            return np.exp(-((axis - x) ** 2 + (axis[:, None] - y) ** 2) / 0.005)[None]

    oracle = Oracle(study.layout, only(study.segmenter_sets), CPU)
    scores = {
        name: given["value"]
        for name, given in SegmentationTestSet(checked, crop=True).score(oracle).items()
    }
    assert scores["aupr_mean"] == 1
    assert min(scores["aupr_full_size_mean"], scores["disc_dice"]) > 0.9
    # A phantom's disc is 0.13 of the field across.
    assert scores["fovea_error_dd"] == pytest.approx(1, abs=0.06)
    names = ("false_lesions_per_healthy_eye", "disc_false_alarms", "fovea_found")
    assert [scores[name] for name in names] == [0, 0, 1]


@pytest.mark.parametrize("name", ["", "weights.safetensors"], ids=["folder", "file"])
def test_a_users_own_weights_give_the_same_findings_without_training(segmented, name):
    expected = as_bytes(findings_of(segmented))
    for task in ("lesions", "disc", "fovea"):
        shutil.move(folder_of(segmented, task), segmented.folder / task)
        if name:
            (segmented.folder / task / "segmenter.json").unlink()
    data = {task: {"weights": f"{task}/{name}"} for task in ("lesions", "disc", "fovea")}
    segmented.write_lesion_study(segmenters={"default": {"datasets": ["idrid"], **data}})
    assert list(segmented.study().datasets.values()) == [only(segmented.study().runs).dataset]
    assert not any(segmented.run("manifest", "segmenter", "score", "findings"))
    assert not any(segmented.output.glob("segmenters/*"))
    assert as_bytes(findings_of(segmented)) == expected


def test_weights_that_have_seen_a_test_photograph_are_refused(segmented, capsys):
    segmented.write_lesion_study(
        segmenters={
            "default": {
                "lesions": {"weights": str(folder_of(segmented, "lesions"))},
                "disc": None,
                "fovea": None,
            }
        },
        datasets={"lesion_phantom": {"split": {"train_on": ["test"], "test_on": ["train"]}}},
    )
    assert segmented.run("findings") == [1]
    assert "was trained on copies of 20 photographs" in capsys.readouterr().err
    (folder_of(segmented, "lesions") / "taught.npz").unlink()
    assert segmented.run("findings") == [1]
    assert "a leak cannot be ruled out" in capsys.readouterr().err


def test_train_only_lets_folds_use_weights_that_have_seen_some_eyes(segmented, capsys):
    given = {task: {"weights": str(folder_of(segmented, task))} for task in ("lesions", "disc")}
    folds = {"split": {"folds": 2, "validation_fraction": 0}}
    changes = {"splits": 2, "segmenters": {"default": {**given, "fovea": None}}}
    segmented.write_lesion_study(datasets={"lesion_phantom": folds}, **changes)
    assert segmented.run("findings") == [1]
    assert "was trained on copies of 20 photographs" in capsys.readouterr().err

    folds["train_only"] = {"seen_by": "default"}
    segmented.write_lesion_study(datasets={"lesion_phantom": folds}, **changes)
    assert segmented.run("split", "findings") == [0, 0]
    study = segmented.study()
    every = [RunData(study.layout, run) for run in study.runs.values()]
    tested = [
        eye.subset for network in every for eye in network.split.samples(network.manifest, "test")
    ]
    assert tested == ["test"] * 10


def test_a_segmenter_is_trained_again_for_a_new_leak_but_not_when_one_goes(segmented, monkeypatch):
    study, tested = segmented.study(), splits.tested_contents
    spec = next(kind for kind in study.segmenters.values() if kind.task == "disc")
    path = folder_of(segmented, "disc") / "taught.npz"
    leak = min(load_signatures(path))
    with monkeypatch.context() as patch:
        patch.setattr(splits, "tested_contents", lambda dataset: {**tested(dataset), leak: ""})
        stages.make_segmenter(study, spec, CPU)
    assert leak not in load_signatures(path)
    stages.make_segmenter(study, spec, CPU)
    assert leak not in load_signatures(path)


def test_weights_of_another_network_are_explained(segmented):
    spec = next(iter(segmented.study().segmenters.values()))
    with pytest.raises(ConfigError, match="holds a disc segmenter, and is named for the lesions"):
        Segmenter.load(folder_of(segmented, "disc"), spec)
    uncropped = replace(spec, recipe=replace(spec.recipe, preparation=Preparation(64, crop=False)))
    with pytest.raises(ConfigError, match=r"trained with preparation\.crop true"):
        Segmenter.load(folder_of(segmented, "lesions"), uncropped)
    with pytest.raises(ConfigError, match="Set the segmenter's 'patch' to null"):
        Segmenter.build(replace(spec, recipe=replace(spec.recipe, backbone=SWIN)))
    wider = replace(spec, method=replace(spec.method, widths=(9, 9)))
    with pytest.raises(
        FormatError, match=r"weights\.safetensors does not fit the lesions segmenter"
    ):
        Segmenter.load(folder_of(segmented, "lesions") / "weights.safetensors", wider)


def test_ready_masks_take_the_lesion_segmenters_place(segmented):
    (masks,) = segmented.output.glob("data/phantoms/*/structures")
    masks = shutil.copytree(masks, segmented.folder / "masks")
    segmented.write_lesion_study(datasets={"lesion_phantom": {"masks": "masks"}})
    assert not any(segmented.run("manifest", "findings", "train", "predict"))
    study = segmented.study()
    assert [spec.task for spec in study.segmenters.values()] == ["disc", "fovea"]
    data, findings = RunData(study.layout, only(study.runs)), findings_of(segmented)
    for annotation in data.manifest.annotations:
        found = findings[data.manifest.checksums[annotation.image]]
        assert {LESIONS[name] for name in found.lesions["type"]} == {
            name for name in LESIONS if annotation.masks[name]
        }
        assert found.disc["diameter"] == pytest.approx(0.13, abs=0.02)

    Image.new("L", (64, 64)).save(min(masks.glob("*-test-*_MA.png")))
    assert segmented.run("findings") == [0]
    assert (is_trained(data), is_predicted(data)) == (True, False)

    # Black masks are healthy eyes, and a changed mask makes the model out of date.
    for path in masks.glob("*_[MHES]?.png"):
        Image.new("L", (64, 64)).save(path)
    assert segmented.run("findings") == [0]
    assert not is_trained(data)
    assert not any(segmented.run("train"))
    assert not any(len(found.lesions) for found in findings_of(segmented).values())
    history = read_csv(study.layout.model(data.run) / "history.csv")
    assert all(0 < float(epoch["loss"]) < 10 for epoch in history)


def test_a_cropped_mask_is_refused(segmented, capsys):
    (masks,) = segmented.output.glob("data/phantoms/*/structures")
    masks = shutil.copytree(masks, segmented.folder / "masks")
    Image.new("L", (64, 48)).save(path := min(masks.iterdir()))
    segmented.write_lesion_study(datasets={"lesion_phantom": {"masks": "masks"}})
    assert segmented.run("manifest", "findings") == [0, 1]
    assert f"{path} is 64 x 48 px, and its photograph 64 x 64" in capsys.readouterr().err


def test_the_report_has_the_scores_the_fall_backs_and_the_analyses(segmented):
    assert not any(main([stage, *segmented.options]) for stage in ("table", "figure", "report"))
    study = segmented.study()
    (test,) = SEGMENTER_SCORES.read(study.layout.segmenter_scores(only(study.scored_sets)))["tests"]
    metrics = {row["metric"]: row["value"] for row in read_csv(study.layout.metrics)}
    for name in ("aupr_mean", "aupr_full_size_mean", "disc_dice", "fovea_error_dd"):
        assert float(metrics[name]) == test["scores"][name]["value"]
    assert abs(float(metrics["deletion_gap_auc_fused_annotated"])) < 4
    page = study.layout.report.read_text()
    assert "trained on 18 photographs of Drawn phantoms with masks, synthetic" in page
    assert "No fovea" in page
    assert FINDINGS.read(study.layout.findings(only(study.findings)))["sources"].keys() == {
        "lesions",
        "disc",
        "fovea",
    }


def test_an_analysis_of_another_model_is_not_drawn(segmented, capsys):
    study = segmented.study()
    folder = study.layout.analysis(study.figures["attribution"].analyses[0])
    ANALYSIS.write(folder, {**ANALYSIS.read(folder), "predictions": "other"})
    assert main(["figure", "attribution", *segmented.options]) == 1
    assert "is of another model" in capsys.readouterr().err
