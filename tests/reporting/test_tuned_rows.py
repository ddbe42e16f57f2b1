"""What tables, the report and `load_results` say of a row that a sweep has tuned."""

import shutil

import pandas as pd
import pytest
from bs4 import BeautifulSoup

import fundusgraph
from fundusgraph.core.errors import ConfigError
from fundusgraph.core.formats import ARCHIVE, PREDICTIONS
from fundusgraph.core.progress import duration
from fundusgraph.metrics.archived import save_archived
from fundusgraph.metrics.ensembles import average_predictions
from fundusgraph.metrics.predictions import RunPredictions
from fundusgraph.reporting.origins import describe_origins, describe_settings
from fundusgraph.reporting.reference import write_reference
from fundusgraph.reporting.report import write_report_and_listings
from fundusgraph.reporting.style import figure_style
from fundusgraph.reporting.tuning import SweepTable, draw_sweep_table
from fundusgraph.study.archive import Archive
from fundusgraph.study.render_hash import render_hashes
from tests.helpers import Project
from tests.reporting.invented import invent
from tests.reporting.test_paper_tables import OVERFLOWING, set_size
from tests.reporting.test_tables import written

RATES = {"learning_rate": [0.001, 0.03]}
BACKBONES = ["swin_base_patch4_window12_384.ms_in22k_ft_in1k", "resnet10t"]
ROWS = ["view_concat", "mvgfdr"]
EXTERNAL = {"dataset": "lesion_phantom", "trained_on": "phantom", "rows": ROWS[:1]}


def tuned_study(folder, table=None, sweep=RATES, tables=None, **changes):
    """A study whose first split has chosen the first candidate, and whose second the second."""
    models = {"view_concat": {"label": "Ours", "sweep": sweep}, **changes.pop("models", {})}
    tables = {"main": {"rows": ROWS, **(table or {})}, **(tables or {})}
    project = Project(folder).write_study(
        models=models, tables=tables, figures={"map": None}, **changes
    )
    study = project.study()
    return study, invent(study, {}, eyes=40)[0]


def page_of(study):
    write_report_and_listings(study)
    return BeautifulSoup(study.layout.report.read_text(), "html.parser")


def test_validation_scores_name_each_row_that_the_same_eyes_chose(tmp_path):
    table = {"rows": [*ROWS, "single_view", "both"], "scored_on": "validation"}
    study, _ = tuned_study(tmp_path, table, models={"both": {"ensemble": ROWS}})
    for (run,) in study.rows[3].runs.values():
        average_predictions(study.layout, run)
    warning = "The same eyes chose the settings or the view of Ours, Best single view, both."
    for text in written(study)[1:]:
        assert warning in text
        assert "each split shows only the one" in text
    assert "These eyes chose the settings or the view of Ours, “Best single view” and both" in (
        page_of(study).select_one(".outcomes").text
    )


def test_test_scores_are_not_called_optimistic(tmp_path):
    study, _ = tuned_study(tmp_path)
    assert "each split tests only the one" in (markdown := written(study)[1])
    assert "optimistic" not in markdown + page_of(study).select_one(".outcomes").text


def test_one_splits_choice_never_passes_for_that_of_all(tmp_path):
    sweep = {"backbone.name": ["resnet10t", "resnet14t"]}
    study, results = tuned_study(tmp_path, {"columns": ["parameters"]}, sweep)
    for row, counts in zip(study.rows, ([100, 300], [50, 50]), strict=True):
        for (run,), count in zip(row.runs.values(), counts, strict=True):
            set_size(study, run, {"parameters": count, "multiply_adds": 1})
    lines, markdown, _ = written(study)
    assert [line["backbone"] for line in lines] == ["resnet10t or resnet14t", "resnet10t"]
    assert "| Ours | 200 |" in markdown
    assert "Ours: resnet10t or resnet14t, random weights" in markdown
    assert "The counts of Ours differ between the splits" in markdown
    shared, ((_, ours), (_, theirs)) = describe_settings(results)
    assert "backbone.name" not in shared
    assert "name=resnet10t in split 1" in ours
    assert "name=resnet14t in split 2" in ours
    assert "name=resnet10t," in theirs
    (time,) = describe_origins(study, "main", results)["Training time"]
    assert time.endswith("without the candidates that no sweep chose")


@pytest.mark.parametrize("archived", [False, True])
def test_load_results_finds_a_tuned_row_without_its_candidates(tmp_path, archived):
    study, results = tuned_study(tmp_path, tables={"other": EXTERNAL | {"columns": ["qwk"]}})
    write_report_and_listings(study)
    folder = study.layout.root
    if archived:
        for run in study.runs.values():
            stored = RunPredictions.load(study.layout.predictions(run))
            save_archived(Archive(folder).run(run), stored)
        ARCHIVE.write(folder, {"study": study.name, "data": {}, "weights": {}})
        shutil.rmtree(folder / "predictions")
    shutil.copy(study.layout.sweep("view_concat.phantom")["csv"], folder / "sweeps/earlier.csv")
    opened = fundusgraph.load_results(folder)
    for result in results:
        eyes = opened.predictions(result.row.name).groupby("split")["p0"]
        for split, run in result.splits.items():
            assert (
                eyes.get_group(split).tolist() == run.predictions.test.probabilities[:, 0].tolist()
            )
    assert opened.history("view_concat")["loss"].round().tolist() == [1, 1] * 2
    ((name, sweep),) = opened.sweeps.items()
    chosen = sweep.query("chosen")
    assert (name, chosen["swept_learning_rate"].tolist()) == ("view_concat.phantom", [0.001, 0.03])
    assert chosen["run"].tolist() == opened.runs.query("model == 'view_concat'")["run"].tolist()


def test_a_test_on_one_dataset_does_not_open_the_test_set_of_another(tmp_path):
    other = {"dataset": "lesion_phantom", "rows": ROWS[:1], "columns": ["qwk"]}
    study, _ = tuned_study(tmp_path, {"scored_on": "validation"}, tables={"other": other})
    write_report_and_listings(study)
    opened = fundusgraph.load_results(study.layout.root)
    assert len(opened.predictions("view_concat", "lesion_phantom")) == 80
    with pytest.raises(ConfigError, match="part='validation'"):
        opened.predictions("view_concat", "phantom")


def test_an_external_test_does_not_publish_the_test_scores_of_its_source(tmp_path):
    tables = {"other": EXTERNAL | {"columns": ["qwk"]}}
    study, _ = tuned_study(tmp_path, {"scored_on": "validation"}, tables=tables)
    write_report_and_listings(study)
    scores = fundusgraph.load_results(study.layout.root).scores
    tested = scores[~scores["metric"].str.startswith("validation_")]
    assert set(tested["test_dataset"]) == {"lesion_phantom"}


def test_rows_that_share_a_run_count_its_time_once(tmp_path):
    twin = {"twin": {"extends": "mvgfdr"}}
    study, results = tuned_study(tmp_path, {"rows": ["mvgfdr", "twin"]}, models=twin)
    assert describe_origins(study, "main", results)["Training time"] == [duration(2 * 90)]


def test_a_sweep_that_the_study_has_dropped_is_not_listed(tmp_path):
    write_report_and_listings(tuned_study(tmp_path)[0])
    study, _ = tuned_study(tmp_path, sweep=None)
    write_report_and_listings(study)
    assert study.layout.sweep("view_concat.phantom")["csv"].exists()
    assert fundusgraph.load_results(study.layout.root).sweeps == {}


def diverge(study, split, line):
    """Record that a candidate of the first row has diverged in a split."""
    record = PREDICTIONS.read(folder := study.layout.predictions(study.rows[0].runs[split][0]))
    candidates = record["sweep"]["candidates"]
    candidates[line] = {"run": candidates[line]["run"], "validation": {}, "diverged": True}
    PREDICTIONS.write(folder, record)


def test_a_diverged_candidate_is_shown_as_such(tmp_path):
    study, _ = tuned_study(tmp_path)
    diverge(study, split=2, line=0)
    assert "its outputs stopped being finite" in page_of(study).text
    markdown = study.layout.sweep("view_concat.phantom")["md"].read_text()
    assert (
        "| 0.001 | **75.00** | diverged | n/a |\n| 0.03 | 50.00 | **75.00** | 62.50 |" in markdown
    )
    (sweep,) = fundusgraph.load_results(study.layout.root).sweeps.values()
    assert sweep["diverged"].tolist() == [False, False, True, False]
    assert sweep["validation_qwk"].isna().equals(sweep["diverged"])


def test_the_aggregates_include_the_sweep(tmp_path):
    study, _ = tuned_study(tmp_path)
    written(study)
    write_report_and_listings(study)
    for path, digest in render_hashes(study).items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(digest)
    write_reference(study, tmp_path / "out")
    suffixes = {path.suffix for path in (tmp_path / "out/sweeps").iterdir()}
    assert suffixes == {".csv", ".md", ".tex", ".png"}
    own, copied = map(fundusgraph.load_results, (study.layout.root, tmp_path / "out"))
    pd.testing.assert_frame_equal(*own.sweeps.values(), *copied.sweeps.values())


@pytest.mark.parametrize(("label", "escaped"), [("+ GNN", r"\+ GNN"), ("1. A", r"1\. A")])
def test_a_label_at_the_start_of_a_markdown_note_opens_no_list(tmp_path, label, escaped):
    study, _ = tuned_study(tmp_path, {"labels": {"view_concat": label}})
    assert f"\n- {escaped}: tuned." in written(study)[1]


def test_long_names_leave_room_for_a_sweeps_plot(tmp_path):
    study, results = tuned_study(tmp_path, sweep={**RATES, "backbone.name": BACKBONES})
    with figure_style():
        figure = draw_sweep_table(SweepTable(*study.sweeps, results[0]))
        figure.draw_without_rendering()
    assert min(axes.bbox.height for axes in figure.axes) / figure.dpi > 2


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_a_wide_sweep_scrolls_neither_on_a_desktop_nor_on_a_phone(tmp_path):
    from playwright.sync_api import sync_playwright

    study, _ = tuned_study(tmp_path, sweep={**RATES, "backbone.name": BACKBONES}, splits=5)
    write_report_and_listings(study)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(study.layout.report.as_uri())
        for width in (1300, 700, 390):
            page.set_viewport_size({"width": width, "height": 900})
            assert page.evaluate(OVERFLOWING) == []
