"""A dataset's models, tested on another dataset."""

import numpy as np
import pytest

from fundusgraph.core.csvfile import read_csv
from fundusgraph.core.errors import ConfigError
from fundusgraph.data.check.seen import TrainingHashes
from fundusgraph.data.eyes import RunData
from fundusgraph.grading import Reading, grade
from fundusgraph.metrics.predictions import RunPredictions
from fundusgraph.study.dataset_specs import ICDR

OTHER = {
    "reader": "phantom",
    "views": 1,
    "grades": list(ICDR),
    "phantom": {"train_patients": 6, "test_patients": 6, "size": 64, "seed": 4},
    "split": {"train_on": ["train"], "test_on": ["test"]},
}
TABLE = {"dataset": "other", "trained_on": "phantom", "rows": ["single_view", "mvgfdr"]}


def with_external(project, other=OTHER, **table):
    columns = ["accuracy", "referable_specificity", "accuracy_views1"]
    tables = {"main": None, "external": {**TABLE, "columns": columns, **table}}
    return project.write_study(datasets={"other": other}, tables=tables, figures={"map": None})


def test_the_workflow_trains_nothing_more_and_scores_as_grade_does(finished):
    before = finished.times("models/*/weights.safetensors")
    outcome = with_external(finished).snakemake()
    assert outcome.returncode == 0, outcome.stdout
    assert finished.times("models/*/weights.safetensors") == before

    study = finished.study()
    run = study.tables["external"].rows[1].runs[2][0]
    assert study.layout.predictions(run).parts[-2:] == (run.model_of.id, "other")
    test = RunPredictions.load(study.layout.predictions(run)).test
    source, only = study.layout.source(run.dataset), Reading(subset="test")
    results = grade(study.layout.model(run), source, reading=only, device="cpu", threads=1)
    assert [result.probabilities for result in results] == pytest.approx(test.screened[0], abs=1e-4)
    assert [result.referable for result in results] == test.screened[1].tolist()

    scores = {tuple(row.values())[:5]: row["value"] for row in read_csv(study.layout.metrics)}
    accuracy = np.mean([result.prediction == result.case.label for result in results])
    for metric in ("accuracy", "accuracy_views1"):
        assert float(scores["phantom", "other", "mvgfdr", "2", metric]) == accuracy
    assert ("phantom", "phantom", "mvgfdr", "2", "accuracy") in scores
    table = (finished.output / "tables/external.md").read_text()
    assert "| MVGFDR, from Drawn phantoms |" in table
    assert "Trained and calibrated on another dataset" in table
    assert "Nothing to be done" in finished.snakemake().stdout


def test_a_model_that_has_learnt_the_other_test_set_is_refused(finished, capsys):
    assert not any(with_external(finished).run("manifest", "split", "cache"))
    study = finished.study()
    run = study.tables["external"].rows[0].runs[1][0]
    checksums = RunData(study.layout, run).manifest.checksums.values()
    TrainingHashes(frozenset(checksums)).write(study.layout.model(run))
    assert finished.run("train", "predict") == [0, 1]
    assert "has learnt from 12 test photographs" in capsys.readouterr().err


def test_an_external_row_has_a_name_of_its_own_in_the_setting_rows(finished):
    def run(rows):
        return [row.name for row in with_external(finished).study(rows=rows).rows if row.runs]

    assert run("mvgfdr") == ["mvgfdr"]
    assert run("mvgfdr@phantom") == ["mvgfdr", "mvgfdr@phantom"]


def test_what_cannot_be_external_validation_is_refused(finished):
    with pytest.raises(ConfigError, match="another dataset than 'phantom'"):
        with_external(finished, dataset="phantom").study()
    with pytest.raises(ConfigError, match="different numbers of grades"):
        with_external(finished, {"labels": "a.csv", "grades": ["well", "ill"]}).study()


def test_a_row_on_request_runs_when_it_or_its_table_is_named_and_in_an_heir(finished):
    def run(**settings):
        return [row.name for row in finished.study(**settings).rows if row.runs]

    finished.write_study(on_request=["mvgfdr"])
    assert run() == ["single_view"]
    assert run(rows="mvgfdr") == ["mvgfdr"]
    assert run(tables="main") == ["single_view", "mvgfdr"]
    (heir := finished.folder / "heir.yaml").write_text("extends: tiny.yaml")
    assert run(study=str(heir)) == ["single_view", "mvgfdr"]
