"""An eye's grade, referral and status agree, and nobody is cleared by a guess."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from fundusgraph.core.errors import DataError
from fundusgraph.grading import Reading, patients_of
from fundusgraph.grading.cases import Case, GradingInputs
from fundusgraph.grading.intake import read_input
from fundusgraph.grading.output import claim
from fundusgraph.grading.verdict import DecisionRules
from tests.grading.conftest import model_of, phantoms_of
from tests.grading.test_explainer import opened
from tests.grading.test_grade import eye


def test_an_eye_without_a_doubt_has_a_grade_and_a_referral_that_agree():
    rng, outcomes = np.random.default_rng(0), set()
    for _ in range(500):
        cuts = tuple(np.sort(rng.uniform(0, 4, 4))) if rng.random() < 0.5 else ()
        rules, chances = DecisionRules(rng.random(), 0, cuts), rng.dirichlet(np.full(5, 0.5))
        doubts = list(rules.doubts(chances, {}))
        agree = (rules.grade(chances) >= 2) == (chances[2:].sum() >= rules.threshold)
        assert ["borderline" in doubt for doubt in doubts] == [True] * (not agree)
        outcomes.add((rules.refers(chances), bool(agree)))
    assert len(outcomes) == 4


def with_middling_threshold(folder, root, files):
    """Return a grader whose threshold refers a third of the files, and the names of those files."""
    grader = opened(folder)
    singles = GradingInputs(root, [Case(name, (name,)) for name in files])
    risks = [result.p_referable for result in grader.grade(singles)]
    ordered = np.sort(risks)
    gap = len(files) * 2 // 3
    grader.rules = DecisionRules(
        ordered[gap : gap + 2].mean(), least_confidence=0, cuts=(9, 9, 9, 9)
    )
    return grader, {result.case.id for result in grader.grade(singles) if result.referable}


@pytest.mark.parametrize("kind", ["mvgfdr", "singleview"])
def test_however_photographs_are_grouped_one_that_is_referable_alone_clears_no_eye(trained, kind):
    root, rng = phantoms_of(trained) / "images", np.random.default_rng(0)
    files = sorted(path.name for path in root.glob("*test*"))[:18]
    grader, alarming = with_middling_threshold(model_of(trained, kind), root, files)
    groups = [rng.choice(files, rng.integers(2, 5), replace=False).tolist() for _ in range(25)]
    results = grader.grade(
        GradingInputs(root, [Case(str(n), (*group,)) for n, group in enumerate(groups)])
    )
    hidden = [
        result for result in results if alarming & {*result.case.images} and not result.referable
    ]
    assert hidden
    for result in hidden:
        assert result.status == "review"
        for name in alarming & {*result.case.images}:
            assert f"{name} is referable by itself." in result.notes


def test_however_files_are_named_or_damaged_their_patient_is_not_cleared(trained, model, tmp_path):
    root, rng = phantoms_of(trained) / "images", np.random.default_rng(1)
    files = sorted(path.name for path in root.glob("*test*"))[:18]
    grader, alarming = with_middling_threshold(model, root, files)
    calm = [name for name in files if name not in alarming]
    forms = ["{}_OD.png", "{}_OS_2.png", "{}_OD_retake.png", "{}_OD - Copy.png", "{}/IMG_77.png"]
    unsafe, written = set(), set()
    for number, patient in enumerate(a + b for a in "gkmrt" for b in "aeiu"):
        second = forms[number % len(forms)].format(patient)
        (tmp_path / second).parent.mkdir(exist_ok=True)
        shutil.copy(root / rng.choice(calm), tmp_path / f"{patient}_OS.png")
        shutil.copy(root / rng.choice(calm if number % 4 == 0 else [*alarming]), tmp_path / second)
        if number % 4 == 1:
            (tmp_path / second).write_bytes((tmp_path / second).read_bytes()[:200])
        unsafe |= {patient} if number % 4 else set()
        written |= {f"{patient}_OS.png", second}
    results = grader.grade(read_input(tmp_path, grader.model, Reading()))
    assert sorted(image for result in results for image in result.case.photographs) == sorted(
        written
    )
    cleared = {
        patient.id
        for patient in patients_of(results)
        if patient.status == "ok" and not patient.referable
    }
    assert cleared
    assert not cleared & unsafe


@pytest.mark.parametrize(
    ("stray", "expected"),
    [
        ((3, True), ("review", None)),
        ((), ("review", None)),
        ((0, False, "review"), ("review", None)),
        ((0, False), ("ok", False)),
    ],
)
def test_a_patient_waits_for_an_eye_that_may_be_theirs(stray, expected):
    other = eye("x", *stray)
    other = replace(other, case=Case("g_retake.jpg", (), may_belong_to=("g",)))
    patient = patients_of([eye("g1", 0, False), other])[0]
    assert (patient.status, patient.referable) == expected
    assert ("g_retake.jpg" in patient.note) == (expected[0] == "review")


def test_an_answer_that_is_no_number_is_no_grade(model, photographs):
    grader = opened(model)
    for parameter in grader.networks[0].parameters():
        parameter.fill_(float("nan"))
    (result,) = grader.grade(GradingInputs(photographs, [Case("a", ("1_left_1.png",))]))
    assert (result.status, result.probabilities) == ("ungradable", ())


def test_a_second_call_into_one_folder_stops_and_the_folder_keeps_out_of_git(tmp_path):
    (out := tmp_path / "out").mkdir()
    (out / ".gitignore").write_text("mine")
    with claim(out, tmp_path / "in", page=False, labelled=False):
        with (
            pytest.raises(DataError, match="Another call"),
            claim(out, tmp_path / "in", True, True),
        ):
            pass
        assert json.loads((out / "grading.json").read_text())["files"] == [
            "grades.csv",
            "patients.csv",
        ]
    with claim(out, tmp_path / "in", page=False, labelled=False):
        lines = (out / ".gitignore").read_text().splitlines()
    assert len(lines) == len({*lines})
    assert {"mine", "/grades.csv", "/patients.csv", "/index.html", "/pictures"} <= {*lines}


def test_a_folder_from_another_camera_is_pointed_out_once(model, photographs, command):
    assert "unlike those" not in command(model, photographs).stderr
    for path in photographs.iterdir():
        pixels = np.asarray(Image.open(path)) * [0.85, 1.0, 1.9]
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(path)
    result = command(model, photographs, page=True)
    assert result.stderr.count("unlike those that the model has learnt from: they are") == 1
    assert "bluer" in result.stderr
    assert (result.out / "index.html").read_text().count("unlike those") == 1
