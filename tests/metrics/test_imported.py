"""A row from a file of predictions made elsewhere."""

import numpy as np
import pytest

from fundusgraph.cli import main
from fundusgraph.core.csvfile import read_csv
from fundusgraph.data.eyes import RunData
from fundusgraph.reporting.results import load_row
from fundusgraph.stages import planned_items


@pytest.fixture
def project(finished):
    return finished.write_study(
        models={"theirs": {"label": "Theirs <&>", "predictions": "theirs.csv"}},
        tables={"main": {"rows": ["theirs", "mvgfdr"]}},
        figures={"map": {"rows": ["theirs"]}},
    )


def row(project):
    return project.study().tables["main"].rows[0]


@pytest.fixture
def eyes(project):
    data = RunData(project.study().layout, row(project).runs[1][0])
    return data.split.samples(data.manifest, "test")


def predict(project, header, lines):
    (project.folder / "theirs.csv").write_text("\n".join([header, *lines]) + "\n")
    return project.run("predict") == [0]


def predictions(project):
    return load_row(project.study().layout, row(project)).first.predictions.test


def test_imported_rows_are_matched_by_id_and_scored_like_any_run(project, eyes):
    wrong = {eye.id for eye in eyes[:4]}
    lines = [f"{eye.id},{(eye.grade + (eye.id in wrong)) % 5}" for eye in reversed(eyes)]
    assert predict(project, "id,prediction", [*lines, "some-training-eye,ungradable"])
    assert [main([stage, *project.options]) for stage in ("table", "figure", "report")] == [0] * 3
    theirs, _ = read_csv(project.output / "tables/main.csv")
    assert (float(theirs["accuracy_mean"]), theirs["splits"]) == (12 / 16, "1")
    assert (
        "Nothing checks what its model was trained on"
        in (project.output / "tables/main.md").read_text()
    )
    assert "Theirs <&>" not in (project.output / "report.html").read_text()
    assert not any("synthetic" in name for name in predictions(project).ids)


@pytest.mark.parametrize("spell", [str, lambda path: path[7:-4], lambda path: f"D:\\eyes\\{path}"])
def test_a_photograph_may_name_its_eye(project, eyes, spell):
    chances = np.random.default_rng(0).dirichlet(np.ones(5), len(eyes)).astype(np.float32)
    lines = [
        ",".join(["7", spell(eye.images[1]), *map(str, p)])
        for eye, p in zip(eyes, chances, strict=True)
    ]
    assert predict(project, "ID,Image,p0,p1,p2,p3,p4", lines)
    np.testing.assert_array_equal(predictions(project).probabilities, chances)


def test_the_splits_parts_csv_will_do_with_a_column_added(project, eyes):
    lines = [f"{eye.id},test,{eye.grade}" for eye in reversed(eyes)]
    assert predict(project, "sample,part,prediction", lines)
    assert predictions(project).scores.summary["accuracy"] == 1


def test_the_prediction_settles_a_tie_and_a_changed_file_is_read_again(project, eyes):
    for grade in (1, 0):
        lines = [f"{eye.id},{grade},0.5,0.5,0,0,0" for eye in eyes]
        assert predict(project, "id,prediction,p0,p1,p2,p3,p4", lines)
        assert set(predictions(project).probabilities.argmax(axis=1)) == {grade}


@pytest.mark.parametrize(
    ("header", "write", "message"),
    [
        (
            "id,prediction",
            lambda eyes: [f"{eye.id},0" for eye in eyes[1:]],
            "lacks 1 of the 16 test",
        ),
        (
            "id,prediction",
            lambda eyes: [f"{eye.id},0" for eye in [*eyes, eyes[0]]],
            "lines 2 and 18",
        ),
        ("id,prediction", lambda eyes: [f"{eye.id},5" for eye in eyes], "not a grade from 0 to 4"),
        ("id,label,prediction", lambda eyes: [f"{eye.id},0,0" for eye in eyes], "other labels"),
        ("id,grade", lambda eyes: [f"{eye.id},0" for eye in eyes], "neither 'prediction' nor p0"),
        ("eye,prediction", lambda eyes: [f"{eye.id},0" for eye in eyes], "id, image or sample"),
        (
            "id,prediction,p0,p1,p2,p3,p4",
            lambda eyes: [f"{eye.id},2,1,0,0,0,0" for eye in eyes],
            "not always the most probable",
        ),
    ],
)
def test_a_file_that_does_not_fit_is_refused(project, eyes, capsys, header, write, message):
    assert not predict(project, header, write(eyes))
    error = capsys.readouterr().err
    assert "theirs.csv" in error
    assert message in error


def test_a_file_for_each_split_gives_every_split_and_needs_no_training(finished):
    study = finished.write_study(
        models={"theirs": {"predictions": "{dataset}-{split}.csv"}},
        tables={"main": {"rows": ["theirs"]}},
        figures={"map": None},
    ).study()
    files = [run.imported for run in study.runs.values()]
    assert files == [finished.folder / f"phantom-{number}.csv" for number in (1, 2)]
    planned = planned_items(study)
    stages = ("manifest", "split", "cache", "train", "predict")
    assert [len(planned[stage]) for stage in stages] == [1, 2, 0, 0, 2]
