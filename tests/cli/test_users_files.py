"""No command loses a user's file, or loses work because nobody reads its messages."""

import json
import os
import subprocess
import sys
import threading

import pytest

from fundusgraph.cli import main
from fundusgraph.core.csvfile import read_csv
from fundusgraph.core.formats import REFERENCE
from fundusgraph.core.locks import try_lock


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_init_leaves_own_and_edited_files(tmp_path):
    assert main(["init", str(tmp_path)]) == 0
    for name in ("config/config.yaml", ".gitignore", "config/studies/mine.yaml"):
        (tmp_path / name).write_text("mine")
    before = contents(tmp_path)
    assert main(["init", str(tmp_path)]) == 0
    assert contents(tmp_path) == before


def test_metrics_and_plan_change_no_file(finished, monkeypatch):
    monkeypatch.chdir(finished.folder)
    (finished.folder / "scores.csv").write_text("label,prediction\n0,0\n1,2\n")
    for name in ("plan.txt", "metrics.csv"):
        (finished.output / name).write_text("mine")
    before = contents(finished.folder)
    assert [main(["metrics", "scores.csv"]), main(["plan", *finished.options])] == [0, 0]
    assert contents(finished.folder) == before


@pytest.fixture
def reference(finished):
    """Runs the command on a study whose tables are made, and has done so once."""
    finished.write_study(figures={"map": None})
    assert [main([stage, *finished.options]) for stage in ("table", "report")] == [0, 0]

    def run():
        return main(["reference", *finished.options, f"--out={run.out}"])

    run.out = finished.folder / "reference"
    assert run() == 0
    return run


def test_reference_keeps_own_files_and_stops_at_edited_ones(reference, finished, capsys):
    for name in ("README.md", "tables/mine.md", ".notes"):
        (reference.out / name).write_text("mine")
    (finished.output / "tables/main.md").write_text("newer")
    assert reference() == 0
    assert list(contents(reference.out).values()).count(b"mine") == 3
    assert (reference.out / "tables/main.md").read_text() == "newer"

    (reference.out / "tables/main.tex").write_text("edited")
    before = contents(reference.out)
    assert reference() == 1
    assert "tables/main.tex" in capsys.readouterr().err
    assert contents(reference.out) == before


def test_reference_sets_aside_what_release_0_1_0_wrote(reference, finished):
    record = json.loads(REFERENCE.path(reference.out).read_text())
    del record["files"]
    REFERENCE.write(reference.out, record)
    (reference.out / "tables/main.tex").write_text("perhaps edited")
    assert reference() == 0
    assert (reference.out / "earlier/tables/main.tex").read_text() == "perhaps edited"
    assert (reference.out / "tables/main.tex").read_text().count("tabular") == 2


def test_grade_finishes_when_nobody_reads_its_messages(finished):
    model = min(finished.output.glob("models/*"))
    photograph = min(finished.output.glob("data/phantoms/*/images/*.png"))
    reader, writer = os.pipe()
    os.close(reader)
    out = finished.folder / "out"
    command = [sys.executable, "-m", "fundusgraph", "grade", model, photograph, "--out", out]
    done = subprocess.run([*command, "--no-page", "--threads=1"], stdout=writer, stderr=writer)
    os.close(writer)
    assert (done.returncode, len(list(read_csv(out / "grades.csv")))) == (0, 1)


def test_training_waits_for_whoever_has_one_of_its_runs(finished):
    study = finished.study()
    runs, statuses = list(study.runs)[:2], []
    command = ["train", *runs, *finished.options]
    job = threading.Thread(target=lambda: statuses.append(main(command)))
    with try_lock(study.layout.item_lock("train", runs[1])):
        job.start()
        job.join(2)
        assert not statuses
    job.join()
    assert statuses == [0]
