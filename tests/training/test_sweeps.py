import shutil

import numpy as np
import pandas as pd
import pytest

from fundusgraph.cli import main
from fundusgraph.core.formats import MODEL, PREDICTIONS
from fundusgraph.metrics.history import read_history, write_history
from fundusgraph.metrics.predictions import RunPredictions
from fundusgraph.reporting.rebuilding import rebuild
from fundusgraph.reporting.results import load_analyses, load_row
from fundusgraph.stages import planned_items
from fundusgraph.study.documents import merge
from tests.helpers import Project

SWEPT = {
    "models": {"view_concat": {"label": "A <b> & 5%", "sweep": {"learning_rate": [1e-3, 3e-2]}}},
    "recipes": {"default": {"epochs": 1}},
    "tables": {"main": {"rows": ["view_concat"]}},
    "figures": {"map": None},
}
# By split, then by candidate. Their means favour the first candidate in both splits.
SCORES = [[0.9, 0.1], [0.2, 0.3]]


def set_validation_scores(study, scores):
    for run, values in zip(study.runs.values(), scores, strict=True):
        for candidate, value in zip(run.candidates, values, strict=True):
            path = study.layout.model(candidate) / "history.csv"
            write_history(path, [{**read_history(path)[0], "validation_qwk": value}])


@pytest.fixture(scope="module")
def _swept(_finished, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("swept")).write_study(**SWEPT)
    shutil.copytree(_finished.output / "data", project.output / "data")
    assert project.run("train") == [0]
    set_validation_scores(project.study(), SCORES)
    assert project.run("predict") == [0]
    return project


@pytest.fixture
def swept(_swept, tmp_path):
    return Project(shutil.copytree(_swept.folder, tmp_path / "project"))


def winners(study):
    first, second = (run for run in study.runs.values() if run.kind == "tuned")
    return [first.candidates[0], second.candidates[1]]


def test_each_split_tests_its_own_best_candidate_and_no_other(swept):
    study = swept.study()
    chosen = winners(study)
    tested = {
        PREDICTIONS.read(path.parent)["model"]["run"] for path in swept.output.rglob("test.csv")
    }
    carded = {path.parent.name for path in swept.output.rglob("card.json")}
    assert tested == carded == {run.id for run in chosen}
    result = load_row(study.layout, study.rows[0])
    for run, shown in zip(chosen, result.splits.values(), strict=True):
        own = RunPredictions.load(study.layout.predictions(run))
        assert shown.run.id == run.id
        assert np.array_equal(shown.predictions.test.probabilities, own.test.probabilities)
        # The scores that choose are those of the weights that were kept.
        scores = {each["run"]: each for each in shown.predictions.record["sweep"]["candidates"]}
        assert scores[run.id]["validation"]["auc_macro"] == pytest.approx(
            own.validation.value("auc_macro")
        )


def test_the_tables_are_made_from_the_predictions_alone(swept):
    chosen = [run.id for run in winners(swept.study())]
    for name in ("models", "data"):
        shutil.rmtree(swept.output / name)
    # The override repeats the study's value, so it names the same runs.
    options = [*swept.options, "--from-predictions=true", "--set=epochs=1"]
    assert [main([stage, *options]) for stage in ("table", "report")] == [0, 0]

    frame = pd.read_csv(swept.output / "sweeps/view_concat.phantom.csv")
    assert frame["validation_qwk"].tolist() == [0.9, 0.1, 0.2, 0.3]
    assert frame.query("chosen")["run"].tolist() == chosen
    assert pd.read_csv(swept.output / "runs.csv")["run"].tolist() == chosen
    markdown = (swept.output / "sweeps/view_concat.phantom.md").read_text()
    assert "| 0.001 | **90.00** | 20.00 | 55.00 |\n| 0.03 | 10.00 | **30.00** | 20.00 |" in markdown
    assert r"\& 5\%" in (swept.output / "sweeps/view_concat.phantom.tex").read_text()
    notes = (swept.output / "tables/main.md").read_text().replace("\\", "")
    assert "learning_rate=0.001 in split 1; learning_rate=0.03 in split 2" in notes
    assert "overridden from the command line: epochs=1" in notes
    (note,) = pd.read_csv(swept.output / "tables/main.csv")["note"]
    assert note == "tuned by a sweep; an overridden recipe"
    page = (swept.output / "report.html").read_text().partition('<h2 id="sweeps">')[2]
    assert "The sweep of A &lt;b&gt; &amp; 5%" in page
    assert "<b>90.00</b>" in page


def test_widening_a_sweep_trains_only_what_is_new(swept):
    before = swept.times("models/*/weights.safetensors")
    wider = {"models": {"view_concat": {"sweep": {"learning_rate": [1e-3, 3e-3, 3e-2]}}}}
    swept.write_study(**merge(SWEPT, wider, {"splits": 1}))
    assert swept.run("train") == [0]
    after = swept.times("models/*/weights.safetensors")
    assert (len(after), before.items() <= after.items()) == (len(before) + 1, True)


def test_an_undefined_score_never_wins_and_without_any_score_nothing_is_chosen(swept, capsys):
    study = swept.study()
    set_validation_scores(study, [[None, -0.5], [None, None]])
    assert swept.run("predict") == [1]
    assert "undefined for every setting" in capsys.readouterr().err
    first = next(iter(study.runs.values()))
    record = PREDICTIONS.read(study.layout.predictions(first))
    assert record["model"] == MODEL.read(study.layout.model(first.candidates[1]))


def sweep_rates(project, rates, **more):
    changes = {"models": {"view_concat": {"sweep": {"learning_rate": rates}}}, "splits": 1}
    return project.write_study(**merge(SWEPT, changes, more)).study()


def test_a_candidate_that_diverges_loses_and_is_not_trained_again(swept):
    # The first epoch has a sound rate of its own, and so leaves a score that must not count.
    late = {"epochs": 2, "frozen_epochs": 1, "frozen_learning_rate": 1e-3}
    study = sweep_rates(swept, [1e-3, 1e30], recipes={"default": late})
    assert not any(swept.run("train", "predict", "table", "report"))
    sound, diverged = next(iter(study.runs.values())).candidates
    frame = pd.read_csv(swept.output / "sweeps/view_concat.phantom.csv")
    assert frame.query("chosen")["run"].tolist() == [sound.id]
    assert frame.query("diverged")["run"].tolist() == [diverged.id]
    assert "| diverged | n/a |" in (swept.output / "sweeps/view_concat.phantom.md").read_text()
    assert ">diverged<" in (swept.output / "report.html").read_text()
    assert len(read_history(study.layout.model(diverged) / "history.csv")) == 1
    assert not study.layout.checkpoint(diverged).exists()
    # The rule `train` declares its files as outputs.
    assert all(path.is_file() for path in MODEL.paths(study.layout.model(diverged)))
    before = swept.times("models/*/model.json")
    assert (swept.run("train"), swept.times("models/*/model.json")) == ([0], before)


def test_a_diverged_run_fails_if_nothing_can_take_its_place(swept, capsys):
    own_row = {
        "models": {"fixed": {"extends": "view_concat", "method_recipe": {"learning_rate": 1e30}}},
        "tables": {"main": {"rows": ["fixed", "view_concat"]}},
    }
    study = sweep_rates(swept, [1e-3, 1e30], **own_row)
    assert len(study.trained) == 2
    assert swept.run("train") == [1]
    assert "recipe's learning_rate" in capsys.readouterr().err

    sweep_rates(swept, [1e30])
    assert swept.run("train", "predict") == [0, 1]
    assert "every candidate of the sweep has diverged" in capsys.readouterr().err

    sweep_rates(swept, [1e-3, 1e30], **own_row)
    assert swept.run("predict") == [1]
    assert "diverged when a sweep tried it" in capsys.readouterr().err


def test_an_external_test_and_an_ensemble_take_the_chosen_models(swept):
    other = {
        **{"reader": "phantom", "views": 2, "grades": list("abcde")},
        "phantom": {"train_patients": 3, "test_patients": 3, "size": 48, "seed": 9},
        "split": {"train_on": ["train"], "test_on": ["test"]},
    }
    more = {
        "datasets": {"other": other},
        "models": {
            "fixed": {"extends": "view_concat"},
            "both": {"ensemble": ["view_concat", "fixed"]},
        },
        "tables": {
            "main": {"dataset": "other", "trained_on": "phantom", "rows": ["view_concat", "both"]}
        },
    }
    study = swept.write_study(**merge(SWEPT, more)).study()
    assert not any(swept.run("manifest", "split", "cache", "train", "predict", "table"))
    tuned, both = (load_row(study.layout, row) for row in study.tables["main"].rows)
    chosen = winners(study)
    assert [run.run.trained.id for run in tuned.splits.values()] == [run.id for run in chosen]
    members = [study.layout.predictions(run) for run in both.splits[2].run.members]
    expected = np.mean([RunPredictions.load(path).test.probabilities for path in members], axis=0)
    assert np.allclose(both.splits[2].predictions.test.probabilities, expected)
    loser = study.tables["main"].rows[0].source.runs[1][0].candidates[1]
    assert not study.layout.predictions(loser).parent.exists()


def test_an_archived_sweep_is_rebuilt_and_restored_without_its_candidates(swept):
    reference = str(swept.folder / "archive")
    assert main(["keep", *swept.options, f"--reference={reference}"]) == 0
    elsewhere = {"reference": reference, "results": str(swept.folder / "new")}
    items = planned_items(swept.study(**elsewhere))
    assert (items["train"], len(items["restore"])) == ({}, 2)
    rebuild(study := swept.study(**elsewhere, from_predictions=True))
    frame = pd.read_csv(study.layout.sweep("view_concat.phantom")["csv"])
    assert frame["validation_qwk"].tolist() == [0.9, 0.1, 0.2, 0.3]


def test_a_figure_on_lesions_looks_into_the_chosen_model(segmented):
    figures = {"faithfulness": None, "degradation": None}
    segmented.write_lesion_study(models={"paragraph": {"sweep": {"seed": [0]}}}, figures=figures)
    before = segmented.times("models/*/weights.safetensors")
    assert not any(segmented.run("train", "predict", "explain"))
    study = segmented.study()
    (figure,), (row,) = study.figures.values(), study.rows
    assert row.runs[1][0].kind == "tuned"
    # This raises unless the analysis is of the model behind the row's predictions.
    assert list(load_analyses(study.layout, figure, load_row(study.layout, row))) == [1]
    assert segmented.times("models/*/weights.safetensors") == before
