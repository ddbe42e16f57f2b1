import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest

from fundusgraph.core.csvfile import read_csv
from fundusgraph.core.errors import FormatError
from fundusgraph.metrics.predictions import RunPredictions
from fundusgraph.reporting.notes import section_notes
from fundusgraph.reporting.results import load_row
from fundusgraph.reporting.summary import summarise
from fundusgraph.reporting.tables import to_latex, to_markdown, write_table

AWKWARD = r"=[a]_b & 5% <i>x</i> | $y$ \input{z} #~^*"


def rewrite(study, run, **right):
    """Make the first so many eyes of each part right, and the others wrong."""
    folder = study.layout.predictions(run)
    stored = RunPredictions.load(folder)
    for name, count in right.items():
        part = getattr(stored, name)
        called = (part.labels + (np.arange(len(part.labels)) >= count)) % 5
        stored = replace(stored, **{name: replace(part, probabilities=np.eye(5)[called])})
    stored.save(folder)


def written(study):
    write_table(study.layout, study.tables["main"])
    paths = study.layout.table("main")
    return list(read_csv(paths["csv"])), paths["md"].read_text(), paths["tex"].read_text()


@pytest.fixture
def staged(finished):
    """Of 16 test eyes, MVGFDR gets 12 and 16; the views that validate best get 4 and 8."""
    study = finished.study()
    single, ours = study.rows
    for split, right in ((1, 12), (2, 16)):
        rewrite(study, ours.runs[split][0], test=right)
    for split, best, right in ((1, 1, 4), (2, 0, 8)):
        rewrite(study, single.runs[split][best], validation=99, test=right)
        rewrite(study, single.runs[split][1 - best], validation=0, test=16)
    return finished


def test_cells_are_the_mean_and_sample_sd_over_splits_with_the_best_in_bold(staged):
    rows, markdown, latex = written(staged.study())
    assert [float(row["accuracy_mean"]) for row in rows] == [0.375, 0.875]
    assert float(rows[1]["accuracy_sd"]) == pytest.approx(0.25 / 2**0.5)
    assert "| Best single view | 37.50 ± 17.68 |" in markdown
    assert "| MVGFDR | **87.50 ± 17.68** |" in markdown
    assert r"MVGFDR & \textbf{87.50 $\pm$ 17.68} &" in latex


def test_the_best_view_is_chosen_on_validation_data_whatever_the_test_set_says(staged):
    study = staged.study()
    assert [r.run.views for r in load_row(study.layout, study.rows[0]).splits.values()] == [
        (1,),
        (0,),
    ]
    assert "on validation data, by split. Best single view: 2, 1." in written(study)[1]


def test_every_format_says_what_produced_it(finished):
    rows, *texts = written(finished.study())
    about = {key: rows[0][key] for key in ("dataset", "synthetic", "splits", "backbone", "weights")}
    assert list(about.values()) == ["phantom", "True", "2", "resnet10t", "random weights"]
    for text in texts:
        assert all(
            word in text for word in ("SYNTHETIC", "2 splits", "resnet10t", "random weights")
        )


@pytest.mark.parametrize(
    ("enhance", "stages", "ending"),
    [(False, 0, " epochs."), (True, 2, " epochs, enhanced pictures, frozen up to stage 2.")],
)
def test_the_notes_tell_of_enhancement_and_frozen_stages(finished, enhance, stages, ending):
    study = finished.study(rows="mvgfdr", splits=1)
    result = load_row(study.layout, study.rows[1])
    run = result.first.run
    preparation = replace(run.recipe.preparation, enhance=enhance)
    run = replace(run, recipe=replace(run.recipe, preparation=preparation, frozen_stages=stages))
    result = replace(result, splits={1: replace(result.first, run=run)})
    notes = section_notes(study.tables["main"], [("MVGFDR", result)])
    assert next(note for note in notes if note.startswith("Backbone")).endswith(ending)


def test_a_row_that_is_left_out_says_so_and_one_split_has_no_sd(staged):
    rows, markdown, _ = written(staged.study(rows="mvgfdr", splits=1))
    assert "| Best single view | not run | not run |" in markdown
    assert "| MVGFDR | 75.00 |" in markdown
    assert (rows[0]["accuracy_mean"], rows[1]["accuracy_sd"]) == ("", "")
    assert "setting 'rows'" in rows[0]["note"]


def change_record(study, change):
    folder = study.layout.predictions(study.rows[1].runs[1][0])
    stored = RunPredictions.load(folder)
    change(stored.record)
    stored.save(folder)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda record: record.update(dataset_checksum="other"), "different versions of the data"),
        (lambda record: record["model"].update(run="other"), "predictions of another run"),
        (lambda record: record["eyes"].update(test=17), "16 eyes of 17"),
    ],
)
def test_predictions_that_do_not_belong_are_refused(finished, change, message):
    change_record(finished.study(), change)
    with pytest.raises(FormatError, match=message):
        written(finished.study())


def test_users_text_stays_text(finished):
    study = finished.write_study(tables={"main": {"labels": {"mvgfdr": AWKWARD}}}).study()
    rows, markdown, latex = written(study)
    assert rows[1]["label"] == AWKWARD
    assert ",'=[a]" in study.layout.table("main")["csv"].read_text()
    assert r"| =\[a\]\_b \& 5% \<i\>x\</i\> \| \$y\$ \\input{z} \#\~^\* |" in markdown
    assert r"={[}a{]}\_b \& 5\% " in latex
    assert r"\$y\$ \textbackslash{}input\{z\} \#" in latex


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles_within_the_page(finished):
    table = {
        "caption": AWKWARD,
        "labels": {"mvgfdr": AWKWARD[1:] * 2},
        "marks": {"A&B": ["mvgfdr"]},
    }
    latex = written(finished.write_study(tables={"main": table}).study())[2]
    (finished.folder / "t.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs,graphicx}}\begin{{document}}{latex}\end{{document}}"
    )
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "t.tex"]
    result = subprocess.run(command, cwd=finished.folder, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
    assert "Overfull" not in result.stdout


def test_columns_of_one_grade_are_grouped_and_bold_is_by_dataset(finished):
    main = {
        "rows": ["single_view"],
        "columns": ["specificity_0", "auc_0", "auc_4", "auc_macro"],
        "beside": [{"dataset": "phantom", "rows": ["mvgfdr"]}],
    }
    study = finished.write_study(
        tables={"main": main}, models={"single_view": {"splits": 1}}
    ).study()
    spec = study.tables["main"]
    results = [load_row(study.layout, row) for row in spec.all_rows]
    table = summarise(spec, results)
    first, second = (section.lines[0].cells for section in table.sections)
    assert first[1].mean == results[0].first.predictions.test.scores.by_grade["auc"][0]
    assert [first[3].best, second[3].best] == [
        first[3].mean > second[3].mean,
        first[3].mean < second[3].mean,
    ]
    assert "| Method | Grade 0 Spe. | Grade 0 AUC | Grade 4 AUC | AUC |" in to_markdown(table)
    assert r"\cmidrule(lr){2-3}\cmidrule(lr){4-4}" in to_latex(table)
    assert table.groups == [("", 1), ("Grade 0", 2), ("Grade 4", 1), ("", 1)]
