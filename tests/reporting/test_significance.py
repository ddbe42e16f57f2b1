from dataclasses import replace

import numpy as np
import pytest

from fundusgraph.core.csvfile import read_csv
from fundusgraph.metrics.definitions import METRICS, Metric
from fundusgraph.reporting.listings import scores_frame, write_frame
from fundusgraph.reporting.significance import Statistics
from fundusgraph.reporting.summary import summarise
from tests.helpers import Project
from tests.reporting.invented import generator, guess, invent

ROWS = ["view_concat", "mvgfdr_no1", "mvgfdr"]


def make_study(folder, table=None, **changes):
    tables = {"main": {"rows": ROWS, **(table or {})}}
    return Project(folder).write_study(tables=tables, figures={"map": None}, **changes).study()


def with_test(result, test):
    """A copy of a row's result with the same test predictions in every split."""
    splits = {
        number: replace(run, predictions=replace(run.predictions, test=test))
        for number, run in result.splits.items()
    }
    return replace(result, splits=splits)


def width(study, result, metric="accuracy"):
    table = replace(study.tables["main"], rows=(result.row,))
    low, high = Statistics([table], [result]).interval(result.row, metric)
    return high - low


def test_an_interval_counts_patients_and_neither_eyes_nor_repeated_runs(tmp_path):
    study = make_study(tmp_path)
    result = invent(study, {})[0][0]
    test = guess(np.arange(400) % 5, range(400), 1.5, generator())
    accuracy = test.scores.summary["accuracy"]
    binomial = 2 * 1.96 * np.sqrt(accuracy * (1 - accuracy) / 400)
    assert width(study, with_test(result, test)) == pytest.approx(binomial, rel=0.05)
    twice = test.pseudonymous(
        "test", [*test.patients] * 2, np.tile(test.labels, 2), np.tile(test.probabilities, (2, 1))
    )
    assert width(study, with_test(result, twice)) == pytest.approx(binomial, rel=0.05)


def test_drawn_test_sets_are_not_taken_for_independent_ones(tmp_path):
    split = {"train_on": ["train"], "test_on": [], "test_fraction": 0.5}
    study = make_study(tmp_path, splits=5, datasets={"phantom": {"split": split}})
    (result, *_), _ = invent(study, {"view_concat": 1.5}, eyes=400)
    accuracy, _ = result.mean_and_sd("accuracy")
    one_split = 2 * 1.96 * np.sqrt(accuracy * (1 - accuracy) / 400)
    assert width(study, result) > 0.95 * one_split * np.sqrt(0.5 / 5 + 0.5)


def test_rows_are_paired_across_sections_on_their_common_splits(tmp_path):
    beside = [{"dataset": "phantom", "rows": ["mvgfdr_no2"]}]
    beside += [{"dataset": "lesion_phantom", "rows": ["backbone"]}]
    study = make_study(
        tmp_path, {"beside": beside}, splits=3, models={"view_concat": {"splits": 1}}
    )
    results, statistics = invent(study, {"mvgfdr": 2, "mvgfdr_no1": 2, "mvgfdr_no2": 4})
    tests = statistics.paired_tests(study.tables["main"], "phantom", "accuracy")
    assert {name: (test.splits, test.sign) for name, test in tests.items()} == {
        "view_concat": (1, 1),
        "mvgfdr_no1": (3, 0),
        "mvgfdr_no2": (3, -1),
    }
    first = {
        result.row.name: result.first.predictions.test.scores.summary["accuracy"]
        for result in results
    }
    assert tests["view_concat"].difference == pytest.approx(first["mvgfdr"] - first["view_concat"])
    strongest = min(tests.values(), key=lambda test: test.estimate.p)
    assert strongest.adjusted == pytest.approx(3 * strongest.estimate.p, abs=0)
    assert statistics.paired_tests(study.tables["main"], "lesion_phantom", "accuracy") == {}


def test_pairing_finds_a_lead_that_overlapping_intervals_hide(tmp_path):
    study = make_study(tmp_path, {"rows": ROWS[1:]})
    (other, proposed), _ = invent(study, {})
    worse = guess(np.arange(400) % 5, range(400), 1.5, generator())
    mended = np.flatnonzero(worse.probabilities.argmax(axis=1) != worse.labels)[:12]
    chances = worse.probabilities.copy()
    chances[mended] = np.eye(5)[worse.labels[mended]]
    results = with_test(other, worse), with_test(proposed, replace(worse, probabilities=chances))
    statistics = Statistics(study.tables.values(), results)
    (test,) = statistics.paired_tests(study.tables["main"], "phantom", "accuracy").values()
    assert (test.difference, test.sign) == (pytest.approx(0.03), 1)
    assert test.estimate.error == pytest.approx(np.sqrt(0.03 * 0.97 / 400), rel=0.05)
    below, above = (statistics.interval(result.row, "accuracy") for result in results)
    assert above[0] < below[1]


def test_one_entry_gives_a_metric_its_column_interval_and_paired_test(tmp_path, monkeypatch):
    def grade_error(eyes):
        return eyes.mean(abs(eyes.predicted - eyes.labels))

    metric = Metric("MAE", grade_error, "Grades", (0, 4), lower_is_better=True, note="In grades.")
    monkeypatch.setitem(METRICS, "grade_error", metric)
    study = make_study(tmp_path, {"rows": ROWS[1:]}, splits=1)
    results, _ = invent(study, {"mvgfdr": 3})
    tests = [result.first.predictions.test for result in results]
    errors = [abs(test.probabilities.argmax(axis=1) - test.labels).mean() for test in tests]
    spec = replace(study.tables["main"], columns=("grade_error",))

    table = summarise(spec, results)
    assert (table.headings[1], table.groups[1]) == ("MAE", ("Grades", 1))
    assert "In grades." in table.notes
    assert [line.cells[0].best for line in table.lines] == [False, True]
    listed = scores_frame(study).query("metric == 'grade_error'")
    assert listed["value"].tolist() == pytest.approx(errors)
    other, _ = Statistics([spec], results).to_frame().itertuples()
    assert other.low < errors[0] < other.high
    assert other.difference == pytest.approx(errors[1] - errors[0])
    assert other.p_holm < 0.001


def test_the_file_has_every_cell_is_the_same_each_time_and_leaves_the_unknown_empty(tmp_path):
    columns = ["auc_macro", "sensitivity_0", "sensitivity_4"]
    study = make_study(tmp_path, {"columns": columns}, splits=5)
    for name in ("first.csv", "second.csv"):
        write_frame(tmp_path / name, invent(study, {"mvgfdr": 2})[1].to_frame())
    assert (tmp_path / "first.csv").read_bytes() == (tmp_path / "second.csv").read_bytes()
    lines = list(read_csv(tmp_path / "first.csv"))
    assert [line["model"] for line in lines] == np.repeat(ROWS, 3).tolist()
    for line in lines:
        if line["metric"] == "sensitivity_4":  # Of 200 eyes, a handful have grade 4.
            assert line["mean"]
            assert line["low"] == line["high"] == line["p_holm"] == ""
        else:
            assert float(line["low"]) < float(line["mean"]) < float(line["high"])
            assert (line["p_holm"] == "") == (line["model"] == "mvgfdr")
