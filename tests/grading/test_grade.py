import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from fundusgraph.core.csvfile import read_csv
from fundusgraph.data.eyes import RunData
from fundusgraph.grading import Reading, Result, grade, patients_of
from fundusgraph.grading.cases import Case, GradingInputs
from fundusgraph.grading.verdict import DecisionRules
from fundusgraph.metrics.predictions import RunPredictions
from fundusgraph.metrics.table import score_table
from tests.grading.conftest import model_of, phantoms_of
from tests.grading.test_explainer import opened
from tests.helpers import Project

CHANCES = [f"p{grade}" for grade in range(5)]


def chances(rows):
    return np.array([[float(row[name]) for name in CHANCES] for row in rows])


def graded(*arguments, **options):
    return grade(*arguments, device="cpu", threads=1, page=False, **options)


def unrounded(model, source):
    """Return probabilities by id. Another batch can move the table's last decimal."""
    return {result.case.id: result.probabilities for result in graded(model, source)}


def stored(project, folder, part="test"):
    """Return a run's stored predictions, and its eyes' real ids."""
    study = project.study()
    data = RunData(study.layout, run := study.runs[folder.name])
    predictions = RunPredictions.load(study.layout.predictions(run))
    return getattr(predictions, part), [
        sample.id for sample in data.split.samples(data.manifest, part)
    ]


def test_a_copied_folder_in_a_new_process_gives_the_runs_predictions(whole_eye, tmp_path):
    folder = model_of(whole_eye, "eyegraph")
    copy = shutil.copytree(folder, tmp_path / "model")
    arguments = ["grade", copy, phantoms_of(whole_eye), "--subset=test", "--out=out", "--no-page"]
    subprocess.run([sys.executable, "-m", "fundusgraph", *arguments], cwd=tmp_path, check=True)
    rows, (test, ids) = list(read_csv(tmp_path / "out/grades.csv")), stored(whole_eye, folder)
    assert [row["id"] for row in rows] == ids
    assert chances(rows) == pytest.approx(test.screened[0], abs=1e-4)
    assert [int(row["prediction"]) for row in rows] == test.probabilities.argmax(axis=1).tolist()
    assert [row["referable"] == "yes" for row in rows] == test.screened[1].tolist()
    scores = json.loads((tmp_path / "out/metrics.json").read_text())
    card = json.loads((copy / "card.json").read_text())["test"]
    for metric in ("accuracy", "qwk", "referable_specificity", "calibration_error"):
        assert scores[metric] == pytest.approx(card[metric], abs=1e-4)
    assert scores["seen_in_training"] == 0


def test_a_model_of_enhanced_pictures_is_reproduced_too(tmp_path):
    project = Project(tmp_path).write_study(
        splits=1,
        recipes={"default": {"preparation": {"size": 64, "enhance": True}, "epochs": 1}},
        tables={"main": {"rows": ["view_concat"]}},
        figures={"map": None},
    )
    assert not any(project.run("manifest", "split", "cache", "train", "predict"))
    folder = model_of(project, "viewconcat")
    results = graded(folder, phantoms_of(project) / "labels.csv", reading=Reading(subset="test"))
    found = np.array([result.probabilities for result in results])
    assert found == pytest.approx(stored(project, folder)[0].screened[0], abs=1e-4)


def test_every_run_is_reproduced_from_a_table(trained, whole_eye):
    folders = [(trained, path) for path in trained.output.glob("models/*split1*")]
    assert len(folders) == 3
    for project, folder in [*folders, (whole_eye, model_of(whole_eye, "paragraph"))]:
        results = graded(
            folder, phantoms_of(project) / "labels.csv", reading=Reading(subset="test")
        )
        test, ids = stored(project, folder)
        assert [result.case.id for result in results] == ids
        assert [result.probabilities for result in results] == pytest.approx(
            test.screened[0], abs=1e-4
        )


@pytest.mark.parametrize("row", ["qagcn", "mvtsm_lesions"])
def test_so_is_a_model_that_reads_its_batch_or_takes_masks(row, segmented):
    project = Project(segmented.folder).write_lesion_study(
        shrink={"preparation": {"size": 64}, "epochs": 1, "batch_size": 6},
        tables={"main": {"dataset": "phantom", "rows": [row]}},
        models={row: {"each_view": False}},
        figures=dict.fromkeys(("faithfulness", "degradation", "attribution")),
    )
    assert not any(project.run("manifest", "split", "cache", "findings", "train", "predict"))
    (folder,) = project.output.glob("models/phantom-*")
    out = project.folder / "out"
    results = grade(folder, phantoms_of(project), out, reading=Reading(subset="test"), threads=1)
    expected = stored(project, folder)[0].screened[0]
    assert [result.probabilities for result in results] == pytest.approx(expected, abs=1e-4)
    assert len(list(out.glob("pictures/*heat.svg"))) == 32


@pytest.mark.parametrize(("sensitivity", "share"), [(0.5, 0), (0.8, 0.5)])
def test_the_thresholds_do_on_validation_eyes_what_was_asked(trained, model, sensitivity, share):
    validation, ids = stored(trained, model, "validation")
    results = graded(model, phantoms_of(trained), sensitivity=sensitivity, review_share=share)
    validated = [result for result in results if result.case.id in ids]
    risks = np.sort([result.p_referable for result in validated if result.case.label >= 2])
    threshold = risks[max(1, int((1 - sensitivity) * (len(risks) + 1))) - 1]
    confidence = [0, *sorted(max(result.probabilities) for result in validated)[1:]][
        int(share * len(validated))
    ]
    others = [result for result in results if result.case.id not in ids]
    assert len(validated) == len(validation.ids)
    assert [result.referable for result in others] == [
        result.p_referable >= threshold for result in others
    ]
    unsure = ["unsure" in " ".join(result.notes) for result in others]
    assert unsure == [max(result.probabilities) < confidence for result in others]
    assert {result.status for result, doubt in zip(others, unsure, strict=True) if doubt} <= {
        "review"
    }


def test_several_models_are_averaged(trained, photographs):
    folders = [model_of(trained, "mvgfdr", split) for split in (1, 2)]
    one, other, both = (
        np.array([result.probabilities for result in graded(models, photographs)])
        for models in (*folders, folders)
    )
    assert both == pytest.approx((one + other) / 2)
    assert not np.allclose(one, other)


def test_bad_files_get_no_grade_and_change_no_other(model, photographs, command):
    before = unrounded(model, photographs)
    (photographs / "empty.jpg").touch()
    (photographs / "cut.png").write_bytes((photographs / "1_left_1.png").read_bytes()[:900])
    (photographs / "gone.jpg").symlink_to("nowhere")
    Image.new("RGB", (90, 90)).save(photographs / "black.png")
    noise = np.random.default_rng(0).integers(0, 256, (90, 90, 3), np.uint8)
    Image.fromarray(noise).save(photographs / "noise.png")
    result = command(model, photographs)
    assert result.status == 0
    after = unrounded(model, photographs)
    for name, expected in before.items():
        assert after[name] == pytest.approx(expected)
        assert chances([result.rows[name]])[0] == pytest.approx(np.round(after[name], 6))
    for name, reason in {
        "empty.jpg": "is not a JPEG",
        "cut.png": "cannot be decoded",
        "gone.jpg": "does not exist",
        "black.png": "is blank",
        "noise.png": "does not look like a fundus",
    }.items():
        row = result.rows[name]
        assert row["status"] == "ungradable"
        assert row["note"].startswith(f"{name} {reason}")
        assert not any(row[key] for key in ("prediction", "grade_name", "referable", *CHANCES))


def test_an_eye_is_graded_from_the_views_that_it_has(model, photographs, command):
    whole = command(model, photographs).rows["1_left"]
    (photographs / "1_left_1.png").write_text("lost")
    damaged = command(model, photographs, "--review-share=0").rows["1_left"]
    (photographs / "1_left_1.png").unlink()
    missing = command(model, photographs).rows["1_left"]
    assert (whole["views"], damaged["views"], damaged["status"]) == ("2", "1", "review")
    assert chances([damaged]) == pytest.approx(chances([missing]))
    assert not np.allclose(chances([whole]), chances([missing]))
    assert "1 of the 2 views that the model takes, and was not trained" in missing["note"]


def test_disease_that_the_mean_of_two_groups_hides_goes_to_review(model, photographs):
    grader = opened(model)
    left, right = (tuple(f"1_{side}_{view}.png" for view in (1, 2)) for side in ("left", "right"))
    cases = [Case("a", left), Case("b", right), Case("both", left + right)]
    one, other, both = (
        result.p_referable for result in grader.grade(GradingInputs(photographs, cases))
    )
    assert both < max(one, other)
    for threshold, flagged in (((both + max(one, other)) / 2, True), (1, False)):
        grader.rules = DecisionRules(threshold, least_confidence=0, cuts=(9, 9, 9, 9))
        result = grader.grade(GradingInputs(photographs, cases))[2]
        assert not result.referable
        assert ("referable by itself" in " ".join(result.notes)) == flagged
        assert result.status == "review" or not flagged


def test_one_photograph_is_an_input_and_none_that_is_usable_is_a_failure(
    model, photographs, command
):
    assert list(command(model, photographs / "2_right_2.png").rows) == ["2_right"]
    (photographs / "x.jpg").touch()
    result = command(model, photographs / "x.jpg", page=True)
    assert (result.status, result.rows["x.jpg"]["status"]) == (1, "ungradable")
    assert "No eye of" in result.stderr


def test_names_stay_text_in_the_tables(model, photographs, command):
    names = ["=cmd|' calc'!A0.png", '+"a",b\n.png', "眼底.png", os.fsdecode(b"caf\xe9.png")]
    for name in names:
        shutil.copy(photographs / "1_left_1.png", photographs / name)
    result = command(model, photographs, page=True)
    assert all(result.rows[name]["prediction"] for name in (*names[:3], "caf\ufffd.png"))
    for table in ("grades.csv", "patients.csv"):
        text = (result.out / table).read_text()
        assert text.count("=cmd") == text.count("'=cmd") > 0


def test_labels_give_metrics_that_say_what_flatters_them(trained, model, command, tmp_path):
    folder = shutil.copytree(phantoms_of(trained), tmp_path / "phantoms")
    for file in folder.glob("images/*test-00000_left*"):
        file.write_text("lost")
    result = command(model, folder / "labels.csv")
    scores = json.loads((result.out / "metrics.json").read_text())
    rows = [row for row in result.rows.values() if row["prediction"]]
    assert (scores["samples"], scores["ungradable"], scores["seen_in_training"]) == (47, 1, 32)
    assert scores["accuracy"] == np.mean([row["prediction"] == row["label"] for row in rows])
    caught = [row["referable"] == "yes" for row in rows if int(row["label"]) >= 2]
    assert scores["referable_sensitivity"] == pytest.approx(np.mean(caught))
    assert "no independent test" in result.stderr
    assert score_table(result.out / "grades.csv").confusion.tolist() == scores["confusion"]


def test_labels_on_another_scale_are_pointed_out_and_can_be_named(model, photographs, command):
    table = photographs.parent / "eyes.csv"
    table.write_text("image,grade\n1_left_1.png,1\n2_left_1.png,5\n")
    guessed = command(model, table, f"--images={photographs}")
    assert "not on the model's scale, and are not scored: 1" in guessed.stderr
    named = command(model, table, f"--images={photographs}", "--grades=1,2,3,4,5")
    assert [row["label"] for row in named.rows.values()] == ["0", "4"]
    assert "Give your name for each" in command(model, table, "--grades=no,yes").stderr


def eye(name, grade=None, referable=None, status="ok"):
    probabilities = () if grade is None else tuple(0.6 if n == grade else 0.1 for n in range(5))
    status = "ungradable" if grade is None else status
    return Result(Case(name, (), name[0]), status, (), probabilities, referable)


def test_a_patient_has_the_worse_eye_and_is_never_cleared_by_one_of_two():
    eyes = [eye("a1", 1, False), eye("a2", 3, True), eye("b1", 0, False), eye("b2"), eye("c1")]
    found = [
        (
            patient.id,
            patient.worse_eye and patient.worse_eye.case.id,
            patient.referable,
            patient.status,
        )
        for patient in patients_of(eyes)
    ]
    assert found == [
        ("a", "a2", True, "ok"),
        ("b", "b1", None, "review"),
        ("c", None, None, "ungradable"),
    ]


def test_the_order_of_urgency():
    eyes = [
        *(eye("a", 4, True), eye("b", 3, False, "review"), eye("c", 2, True), eye("d", 1, True)),
        *(eye("e"), eye("f", 0, False, "review"), eye("g", 1, False), eye("h", 0, False)),
    ]
    assert sorted(eyes[1::2] + eyes[::2], key=lambda result: result.urgency, reverse=True) == eyes


def test_only_earlier_grades_are_replaced(model, photographs, command, tmp_path):
    (out := tmp_path / "out").mkdir()
    (out / "index.html").write_text("mine")
    assert command(model, photographs).status == 0
    assert "would be overwritten" in command(model, photographs, page=True).stderr
    (out / "index.html").rename(out / "mine.html")
    assert command(model, tmp_path, page=True).status == 0
    (out / "pictures/mine.txt").touch()
    # The folder that is graded now holds the page's pictures too.
    assert len(command(model, tmp_path).rows) == 4
    left = {path.name for path in out.rglob("[!.]*.*")}
    assert left == {"grades.csv", "patients.csv", "grading.json", "mine.html", "mine.txt"}
    assert "is an input" in command(model, out / "grades.csv", "--column=image=images").stderr


@pytest.mark.parametrize("option", ["--sensitivity=90", "--review-share=-1", "--column=grade"])
def test_wrong_usage(model, photographs, command, option):
    with pytest.raises(SystemExit, match="2"):
        command(model, photographs, option)


def test_real_photographs_need_no_preparation(data_root, model, command):
    result = command(model, data_root / "MFIDDR")
    assert [(row["views"], bool(row["label"])) for row in result.rows.values()] == [("4", True)] * 8
    assert all("2 of its photographs at a time" in row["note"] for row in result.rows.values())
    listed, by_name = (unrounded(model, data_root / path) for path in ("MFIDDR", "MFIDDR/test"))
    assert len(by_name) == 4
    for name, found in by_name.items():
        assert found == pytest.approx(listed[name])
