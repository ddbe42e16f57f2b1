"""A study's scores and runs as DataFrames."""

import pandas as pd

from fundusgraph.reporting.listings import runs_frame, scores_frame, write_frame
from tests.helpers import Project
from tests.reporting.invented import invent


def test_the_frames_have_each_score_and_each_run_as_numbers(tmp_path):
    models = {"theirs": {"predictions": "theirs.csv"}}
    tables = {"main": {"rows": ["theirs", "mvgfdr"]}}
    study = Project(tmp_path).write_study(models=models, tables=tables).study()
    (theirs, ours), _ = invent(study, {}, eyes=20)

    scores = scores_frame(study).set_index(["model", "split", "metric"])["value"]
    assert (scores.dtype, scores.index.is_unique) == (float, True)
    test = ours.splits[2].predictions.test
    assert scores["mvgfdr", 2, "accuracy"] == (test.probabilities.argmax(1) == test.labels).mean()

    runs = runs_frame(study)
    assert runs[["model", "split"]].to_numpy().tolist() == [
        ["theirs", 1],
        ["mvgfdr", 1],
        ["mvgfdr", 2],
    ]
    assert runs["run"].tolist() == [run.run.id for run in (theirs.first, *ours.splits.values())]
    assert runs["epoch"].tolist() == [pd.NA, 2, 2]


def test_a_frame_is_written_with_empty_cells_whole_numbers_and_no_formula(tmp_path):
    epochs = pd.array([3, None], "Int64")
    frame = pd.DataFrame({"=label": ["=1+1", None], "epoch": epochs, "qwk": [None, -0.1]})
    write_frame(tmp_path / "frame.csv", frame)
    assert (tmp_path / "frame.csv").read_bytes() == b"'=label,epoch,qwk\r\n'=1+1,3,\r\n,,-0.1\r\n"
