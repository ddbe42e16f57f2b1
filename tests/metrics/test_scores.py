import json
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from fundusgraph.core.errors import DataError
from fundusgraph.metrics.scores import score

KEYS = "accuracy specificity_weighted kappa f1_weighted qwk f1_macro specificity_macro"
# Matrices that agree with the MVGFDR paper's Tables III and IV; rows are the true grade.
MVCINN = [
    [1285, 49, 0, 0, 0],
    [191, 215, 40, 1, 0],
    [5, 48, 112, 17, 1],
    [1, 3, 41, 98, 5],
    [0, 0, 2, 24, 13],
]
SMVDR = [
    [1248, 80, 6, 0, 0],
    [84, 323, 40, 0, 0],
    [3, 46, 111, 23, 0],
    [0, 5, 25, 118, 0],
    [0, 0, 3, 29, 7],
]


def scores_of(matrix):
    return score(*np.divmod(np.repeat(np.arange(25), np.ravel(matrix)), 5))


@pytest.mark.parametrize(
    ("matrix", "expected"),
    [
        (MVCINN, [0.8010, 0.8332, 0.6245, 0.7886, 0.8880, 0.6397, 0.9268]),
        (SMVDR, [0.8401, 0.9130, 0.7136, 0.8369, 0.9055, 0.6604, 0.9506]),
    ],
)
def test_published_results_are_reproduced(matrix, expected):
    summary = scores_of(matrix).summary
    assert [summary[key] for key in KEYS.split()] == pytest.approx(expected, abs=5e-5)


def test_per_grade_scores_match_mvcinns_row_of_table_iii():
    by_grade = scores_of(MVCINN).by_grade
    assert by_grade["precision"] == pytest.approx([0.8671, 0.6825, 0.5744, 0.7, 0.6842], abs=5e-5)
    assert by_grade["sensitivity"] == pytest.approx(
        [0.9633, 0.481, 0.612, 0.6622, 0.3333], abs=5e-5
    )
    assert by_grade["f1"] == pytest.approx([0.9126, 0.5643, 0.5926, 0.6806, 0.4483], abs=5e-5)


def test_absent_grades_keep_their_place_on_the_scale():
    # Renumbering 0, 1, 4 as 0, 1, 2 would give 0.5714.
    scores = score([0, 0, 1, 1, 4, 4], [0, 1, 1, 4, 4, 1])
    assert scores.summary["qwk"] == pytest.approx(0.4124, abs=5e-5)
    assert scores.by_grade["f1"] == pytest.approx([2 / 3, 0.4, None, None, 0.5])
    assert scores.covered("f1") == [0, 1, 4]


def test_an_undefined_value_is_null_and_never_zero_or_nan():
    shown = json.loads(json.dumps(score([2, 2], [2, 2]).as_json(), allow_nan=False))
    assert shown["accuracy"] == 1
    assert [shown[key] for key in ("kappa", "qwk", "specificity_weighted", "auc_macro")] == [
        None
    ] * 4
    assert shown["precision"] == [None, None, 1, None, None]


@pytest.mark.filterwarnings("error")
def test_without_eyes_every_score_is_undefined():
    assert set(score([], probabilities=np.empty((0, 5))).flat().values()) == {None}


def test_ignoring_a_grade_does_not_raise_weighted_precision():
    scores = score([0, 0, 0, 1], [0, 0, 0, 0])
    assert scores.by_grade["precision"][1] is None
    assert scores.summary["precision_weighted"] == 0.75 * 0.75


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), min_size=2))
def test_scores_agree_with_scikit_learn(pairs):
    truth, called = zip(*pairs, strict=True)
    grades = {"labels": range(5)}
    with warnings.catch_warnings(action="ignore"):
        expected = {
            "kappa": metrics.cohen_kappa_score(truth, called, **grades),
            "qwk": metrics.cohen_kappa_score(truth, called, weights="quadratic", **grades),
            "precision_weighted": metrics.precision_score(truth, called, average="weighted"),
            "f1_weighted": metrics.f1_score(truth, called, average="weighted"),
            "f1_macro": metrics.f1_score(truth, called, average="macro"),
        }
    summary = score(truth, called).summary
    for key, value in expected.items():
        assert summary[key] == (None if np.isnan(value) else pytest.approx(value)), key


def test_auc_counts_pairs_and_its_mean_says_which_grades_it_covers():
    rng = np.random.default_rng(0)
    truth, chances = rng.integers(0, 4, 60), rng.dirichlet(np.ones(5), 60).round(1)
    by_pairs = [
        np.mean(
            [(a > b) + (a == b) / 2 for a in chances[truth == g, g] for b in chances[truth != g, g]]
        )
        for g in range(4)
    ]
    shown = score(truth, probabilities=chances).as_json()
    assert shown["auc"] == pytest.approx([*by_pairs, None])
    assert shown["auc_macro"] == pytest.approx(np.mean(by_pairs))
    assert shown["auc_macro_grades"] == [0, 1, 2, 3]


@pytest.mark.parametrize("called", [[0, 5], [0, -1], [0, 1.5], [0], None])
def test_impossible_predictions_are_refused(called):
    with pytest.raises(DataError, match="predictions"):
        score([0, 1], called)
