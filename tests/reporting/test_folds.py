"""Tables, files and verdicts over cross-validation folds."""

import json
from dataclasses import replace

import numpy as np
import pytest

from fundusgraph.cli import main
from fundusgraph.core.csvfile import read_csv
from fundusgraph.metrics.analyses import save_analysis
from fundusgraph.metrics.scores import score
from fundusgraph.reporting.ledger import make_ledgers
from fundusgraph.reporting.significance import Statistics
from fundusgraph.reporting.summary import summarise
from tests.helpers import Project
from tests.reporting.invented import generator, guess, invent
from tests.reporting.test_ledger import entry, make_study

FOLDS = {"split": {"folds": 5}}
ROWS = ["view_concat", "mvgfdr"]


def folded_project(folder, columns=("qwk", "calibration_error"), **changes):
    table = {"rows": ROWS, "columns": list(columns)}
    return Project(folder).write_study(
        splits=5,
        datasets={"phantom": FOLDS},
        tables={"main": table},
        figures={"map": None},
        **changes,
    )


def pooled_qwk(result, numbers):
    tests = [result.splits[number].predictions.test for number in numbers]
    labels = np.concatenate([test.labels for test in tests])
    return score(labels, np.concatenate([test.grades for test in tests])).summary["qwk"]


def with_tests(result, tests):
    splits = {
        number: replace(run, predictions=replace(run.predictions, test=test))
        for (number, run), test in zip(result.splits.items(), tests, strict=True)
    }
    return replace(result, splits=splits)


def test_every_file_has_the_pooled_score_and_says_so(tmp_path):
    project = folded_project(tmp_path)
    study = project.study()
    (other, proposed), _ = invent(study, {"mvgfdr": 2}, eyes=40)
    assert [main([stage, *project.options]) for stage in ("table", "report")] == [0, 0]
    layout, qwk = study.layout, pooled_qwk(proposed, range(1, 6))
    assert qwk != pytest.approx(np.mean([pooled_qwk(proposed, [n]) for n in range(1, 6)]))

    line = list(read_csv(layout.table("main")["csv"]))[1]
    assert (float(line["qwk_mean"]), line["qwk_sd"], line["note"]) == (qwk, "", "out of fold")
    assert "200 eyes; scores times 100; out of fold" in layout.table("main")["md"].read_text()
    listed = {
        (cell["model"], cell["split"], cell["metric"]): cell for cell in read_csv(layout.metrics)
    }
    assert float(listed["mvgfdr", "out of fold", "qwk"]["value"]) == qwk
    scores = json.loads(layout.scores.read_text())["phantom"]
    assert (scores["out_of_fold"], scores["models"]["mvgfdr"]["qwk"]) == (True, round(qwk, 4))

    lines = {
        cell["metric"]: cell for cell in read_csv(layout.statistics) if cell["model"] == ROWS[0]
    }
    assert {metric: bool(cell["p_holm"]) for metric, cell in lines.items()} == {
        "qwk": True,
        "calibration_error": False,
        "log_loss": True,
    }
    test = lines["qwk"]
    assert float(test["difference"]) == pytest.approx(qwk - pooled_qwk(other, range(1, 6)), 1e-5)
    page = layout.report.read_text()
    assert f"detectable: {100 * float(test['detectable']):.2f}" in page
    assert "Test eyes, out of fold" in page


def test_a_row_with_fewer_folds_is_paired_on_those_and_is_never_the_best(tmp_path):
    study = folded_project(tmp_path, models={"view_concat": {"splits": 2}}).study()
    (other, proposed), statistics = invent(study, {"view_concat": 4}, eyes=40)
    (test,) = statistics.paired_tests(study.tables["main"], "phantom", "qwk").values()
    assert test.splits == 2
    assert test.difference == pytest.approx(
        pooled_qwk(proposed, [1, 2]) - pooled_qwk(other, [1, 2])
    )
    table = summarise(study.tables["main"], [other, proposed])
    assert not table.lines[0].cells[0].best
    assert "View concatenation: out of fold, on only the 80 eyes of folds 1, 2 of 5." in table.notes


@pytest.mark.parametrize("lucky", [False, True])
def test_the_error_is_that_of_all_the_patients_unless_the_folds_differ_by_more(tmp_path, lucky):
    study = folded_project(tmp_path, ["accuracy"]).study()
    other, proposed = invent(study, {}, eyes=80)[0]
    labels = np.arange(80) % 5
    right, wrong = (guess(labels, range(80), skill, generator()) for skill in (50, -50))

    def right_in(count):
        chances = np.where(np.arange(80)[:, None] < count, right.probabilities, wrong.probabilities)
        return replace(right, probabilities=chances)

    gains = [40, 0, 0, 0, 0] if lucky else [8] * 5
    results = [
        with_tests(other, [right_in(40)] * 5),
        with_tests(proposed, [right_in(40 + gain) for gain in gains]),
    ]
    statistics = Statistics(study.tables.values(), results)
    (test,) = statistics.paired_tests(study.tables["main"], "phantom", "accuracy").values()
    assert test.difference == pytest.approx(0.1)
    # One lucky run gives leads of 0.5, 0, 0, 0 and 0, whose mean has an error of 0.1.
    error, freedom = (0.1, 4) if lucky else (np.sqrt(0.1 * 0.9 / 400), 399)
    assert (test.estimate.error, test.estimate.freedom) == pytest.approx((error, freedom), rel=0.05)
    assert test.sign == (not lucky)


def test_a_pool_answers_for_the_papers_dataset_with_its_folds_pooled(tmp_path):
    datasets = {"deepdrid": FOLDS, "idrid": FOLDS, "both": {"pool": ["deepdrid", "idrid"]}}
    figure = {"kind": "degradation", "dataset": "both", "rows": ["paragraph"]}
    changes = {"splits": 2, "datasets": datasets, "figures": {"paragraph_fig3": figure}}
    study = make_study(
        tmp_path, "paragraph_table1", "both", ["lesion_counts", "paragraph"], changes
    )
    folds = ([0, 0, 1], [0, 1, 1]), ([1, 4, 4], [4, 4, 1])
    for analysis, (labels, grades) in zip(study.analyses.values(), folds, strict=True):
        values = {"labels": np.array(labels), "predictions": np.tile(grades, (3, 11, 1))}
        save_analysis(study.layout.analysis(analysis), values, {"predictions": "p" * 64})
    (ledger,) = make_ledgers(study, invent(study, {"paragraph": 4})[1])
    found = ledger.claims["best_on_ddr"]
    assert (found.verdict, found.dataset.name) == ("supported", "both")
    assert found.published == {"Lesion counts alone": pytest.approx(0.8862 - 0.8736)}
    assert "out of fold, on 2 of 5 folds" in found.comparability.differences
    clean = entry(ledger, "paragraph_fig3", "paragraph").cells[0]
    assert clean.ours == pytest.approx(41.24, abs=0.01)
    assert main(["figure", *Project(tmp_path).options]) == 0


def test_each_folds_model_of_another_dataset_is_tested_on_that_fold(tmp_path):
    small = {"phantom": {"train_patients": 8, "test_patients": 4}, "split": {"folds": 2}}
    table = {"dataset": "lesion_phantom", "trained_on": "phantom", "rows": ["view_concat"]}
    project = Project(tmp_path).write_study(
        datasets={"phantom": small, "lesion_phantom": small},
        recipes={"default": {"epochs": 1}},
        tables={"main": table},
        figures={"map": None},
    )
    assert not any(project.run("manifest", "split", "cache", "train", "predict"))
    assert main(["table", *project.options]) == 0
    text = (project.output / "tables/main.md").read_text()
    assert "Test set of 24 eyes; scores times 100; out of fold" in text
