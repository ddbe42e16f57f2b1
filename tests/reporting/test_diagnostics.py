"""The ROC, confusion and calibration figures."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import confusion_matrix, roc_auc_score

from fundusgraph.reporting.diagnostics import (
    draw_calibration,
    draw_confusion,
    draw_roc,
    reliability,
)
from fundusgraph.reporting.results import RowResult
from tests.reporting.invented import invent
from tests.reporting.test_folds import with_tests
from tests.reporting.test_significance import make_study


@pytest.fixture(scope="module", params=[{}, {"folds": 2}], ids=["splits", "folds"])
def result(request, tmp_path_factory):
    datasets = {"phantom": {"split": request.param}}
    study = make_study(tmp_path_factory.mktemp("study"), {"rows": ["mvgfdr"]}, datasets=datasets)
    return invent(study, {"mvgfdr": 1.5})[0][0]


def legend(figure):
    return [text.get_text() for text in figure.subfigs[0].legends[0].texts]


def test_the_area_under_the_drawn_curve_is_the_tables_auc(result):
    tests = result.tests(result.splits)
    auc = np.mean(
        [roc_auc_score(t.labels >= 2, t.screened.probabilities[:, 2:].sum(1)) for t in tests]
    )
    figure = draw_roc([result])
    _, curve, dot = figure.axes[0].lines
    assert np.trapezoid(curve.get_ydata(), curve.get_xdata()) == pytest.approx(auc, abs=1e-3)
    assert legend(figure) == [f"MVGFDR: AUC {100 * auc:.2f}"]
    referred = [
        [t.screened.referred[(t.labels >= 2) == ill].mean() for ill in (0, 1)] for t in tests
    ]
    assert dot.get_xydata()[0] == pytest.approx(np.mean(referred, axis=0))


def test_the_matrix_counts_every_splits_eyes_and_is_shaded_by_true_grade(result):
    tests = [run.predictions.test for run in result.splits.values()]
    counts = sum(confusion_matrix(test.labels, test.grades, labels=range(5)) for test in tests)
    axes = draw_confusion([result]).axes[0]
    drawn = {text.get_position()[::-1]: int(text.get_text()) for text in axes.texts}
    assert drawn == dict(np.ndenumerate(counts))
    assert np.allclose(axes.images[0].get_array(), counts / counts.sum(axis=1, keepdims=True))


def test_a_reliability_curve_is_worked_by_hand():
    happened = np.array([False, True, False, True, True, False])
    predicted, observed = reliability(happened, np.array([0.1, 0.7, 0.2, 0.3, 1 + 1e-9, 0.7]), 2)
    assert (predicted, observed) == (pytest.approx([0.2, 0.8]), pytest.approx([1 / 3, 2 / 3]))


def test_the_calibration_points_average_to_the_prevalence_and_the_accuracy(result):
    tests = [run.predictions.test for run in result.splits.values()]
    referral, grade = (axes.lines[1] for axes in draw_calibration([result]).axes)
    assert len(referral.get_xdata()) == 10
    assert referral.get_ydata().mean() == pytest.approx(np.mean([t.labels >= 2 for t in tests]))
    risks = [test.screened.probabilities[:, 2:].sum(axis=1) for test in tests]
    assert referral.get_xdata().mean() == pytest.approx(np.mean(risks), abs=1e-4)
    assert grade.get_ydata().mean() == pytest.approx(result.mean_and_sd("accuracy")[0])


def test_a_row_that_cannot_be_drawn_says_why(result):
    absent, test = RowResult(result.row, {}), result.first.predictions.test
    healthy = with_tests(result, [replace(test, labels=0 * test.labels)] * 2)
    assert legend(draw_roc([absent, healthy])) == [
        "MVGFDR: not run",
        "MVGFDR: no AUC, as a set has eyes of only one kind",
    ]
    assert legend(draw_calibration([absent, healthy]))[0] == "MVGFDR: not run"
    assert draw_confusion([absent]).axes[0].texts[0].get_text().startswith("Not run")
