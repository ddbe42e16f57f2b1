"""Tables and figures that are scored on the validation eyes."""

from dataclasses import replace

import numpy as np
import pytest

from fundusgraph.cli import main
from fundusgraph.core.csvfile import read_csv
from fundusgraph.core.errors import ConfigError
from fundusgraph.metrics.predictions import RunPredictions
from fundusgraph.study.documents import merge
from fundusgraph.study.render_hash import report_hash
from tests.helpers import Project
from tests.reporting.invented import invent

ROWS = ["view_concat", "mvgfdr"]
TABLE = {
    "dataset": "phantom",
    "rows": ROWS,
    "columns": ["accuracy", "referable_auc", "qwk_views2"],
    "intervals": True,
    "significance": True,
}
ROC = {"kind": "roc", "dataset": "phantom", "rows": ROWS}


def outputs(project, *options):
    """Make the tables, figures and report, and return each file's bytes."""
    for stage in ("table", "figure", "report"):
        assert main([stage, *project.options, *options]) == 0
    paths = [*project.output.glob("*.*"), *project.output.glob("[tf][ai]*/*")]
    return {path.name: path.read_bytes() for path in paths if path.is_file()}


def accuracy(study, row, part):
    """The mean accuracy, worked out from the stored CSV files."""
    means = []
    for (run,) in row.runs.values():
        eyes = list(read_csv(study.layout.predictions(run) / f"{part}.csv"))
        called = [np.argmax([float(eye[f"p{grade}"]) for grade in range(5)]) for eye in eyes]
        means.append(np.mean(np.equal(called, [int(eye["label"]) for eye in eyes])))
    return np.mean(means)


@pytest.mark.parametrize("switched", [False, True])
def test_no_output_changes_with_the_test_predictions_and_each_says_what_it_shows(
    tmp_path, switched
):
    key = {} if switched else {"scored_on": "validation"}
    options = ["--scored-on=validation"] * switched
    project = Project(tmp_path).write_study(
        datasets={"phantom": {"split": {"folds": 2}}},
        # A paper's table, so that the ledger would show its test scores.
        tables={"main": None, "mvgfdr_table4": TABLE | key},
        figures={"map": None, "roc": ROC | key} if not switched else {"roc": ROC},
    )
    study = project.study()
    invent(study, {"mvgfdr": 2}, eyes=40)
    before = outputs(project, *options)
    for run in study.runs.values():
        stored = RunPredictions.load(study.layout.predictions(run))
        test = replace(stored.test, probabilities=stored.test.probabilities[::-1])
        replace(stored, test=test).save(study.layout.predictions(run))
    assert outputs(project, *options) == before
    assert {"report.html", "scores.json", "ledger.csv", "roc.png"} <= before.keys()

    for name in ("mvgfdr_table4.md", "mvgfdr_table4.tex", "report.html"):
        text = before[name].decode()
        assert "synthetic, validation scores)" in text
        assert "Validation set of 20 eyes; scores times 100; mean" in text
        assert "Test " not in text
    lines = list(read_csv(study.layout.table("mvgfdr_table4")["csv"]))
    assert [float(line["accuracy_mean"]) for line in lines] == pytest.approx(
        [accuracy(study, row, "validation") for row in study.rows]
    )
    lines += read_csv(study.layout.statistics)
    assert {line["scored_on"] for line in lines} == {"validation"}
    assert all(line["metric"].startswith("validation_") for line in read_csv(study.layout.metrics))


def test_one_row_can_be_tested_in_one_table_and_validated_in_another(tmp_path):
    tables = {"main": TABLE, "tuning": TABLE | {"scored_on": "validation"}}
    project = Project(tmp_path).write_study(tables=tables, figures={"map": None})
    study = project.study()
    invent(study, {}, eyes=40)
    assert main(["report", *project.options]) == 0
    found = {
        line["table"]: float(line["mean"])
        for line in read_csv(study.layout.statistics)
        if (line["model"], line["metric"]) == ("mvgfdr", "accuracy")
    }
    tested, validated = (accuracy(study, study.rows[1], part) for part in ("test", "validation"))
    assert tested != validated
    assert found == pytest.approx({"main": tested, "tuning": validated})
    assert "accuracy" in {line["metric"] for line in read_csv(study.layout.metrics)}


def test_the_setting_overrides_each_table_keeps_the_runs_and_outdates_the_report(tmp_path):
    project = Project(tmp_path).write_study(tables={"tuning": TABLE | {"scored_on": "validation"}})
    studies = [project.study(scored_on=part) for part in (None, "validation", "test")]
    assert [[table.scored_on for table in study.tables.values()] for study in studies] == [
        ["test", "validation"],
        ["validation", "validation"],
        ["test", "test"],
    ]
    assert [list(study.figures) for study in studies] == [["map"], [], ["map"]]
    assert studies[0].runs == studies[1].runs == studies[2].runs
    assert len(set(map(report_hash, studies))) == 3
    assert "--scored-on=validation" in studies[1].settings.as_arguments()


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"datasets": {"phantom": {"split": {"validation_fraction": 0}}}}, "no validation eyes"),
        ({"tables": {"main": {"trained_on": "lesion_phantom"}}}, "dataset that it is trained on"),
        (
            {"models": {"own": {"predictions": "own.csv"}}, "tables": {"main": {"rows": ["own"]}}},
            "no validation eyes",
        ),
    ],
)
def test_a_row_without_validation_eyes_of_its_own_is_not_run(tmp_path, changes, reason):
    table = {"main": {"rows": ["view_concat"]}}
    project = Project(tmp_path).write_study(
        **merge({"tables": table, "figures": {"map": None}}, changes)
    )
    assert not project.study(scored_on="validation").runs
    assert reason in outputs(project, "--scored-on=validation")["main.md"].decode()


def test_a_figure_of_the_test_eyes_refuses_the_key(tmp_path):
    project = Project(tmp_path).write_study(figures={"map": {"scored_on": "validation"}})
    with pytest.raises(ConfigError, match="'scored_on' has no effect on a tsne figure"):
        project.study()
