"""Snakemake's flags do what its manual says, and nothing else discards finished work.

The tests share one finished study, and each leaves it finished.
"""

import re
import shutil

import pytest

from fundusgraph.core.locks import try_lock
from tests.helpers import Project
from tests.workflow.test_workflow import blocking, succeed

WEIGHTS, PIXELS = "models/*/weights.safetensors", "data/cache/*/images.npy"
OTHER_TABLE = {"dataset": "phantom", "rows": ["single_view"], "columns": ["qwk"]}


def write_study(project, **changes):
    return project.write_study(tables={"other": OTHER_TABLE}, figures={"map": None}, **changes)


def contents(project, pattern):
    return {path: path.read_bytes() for path in project.output.glob(pattern)}


@pytest.fixture(scope="module")
def built(_finished, tmp_path_factory):
    """A copy of the tiny study's results, without their state files, that the workflow has run."""
    project = Project(shutil.copytree(_finished.folder, tmp_path_factory.mktemp("built") / "copy"))
    shutil.rmtree(project.output / ".state")
    succeed(write_study(project))
    return project


def test_a_copied_results_folder_is_not_trained_again(built, finished):
    # Both are copies of one folder, and a copy keeps each file's time.
    assert sorted(built.times(WEIGHTS).values()) == sorted(finished.times(WEIGHTS).values())
    assert len(built.times(WEIGHTS)) == 6


def test_a_second_run_does_nothing(built):
    before = built.times("**/*")
    assert "Nothing to be done" in succeed(built)
    assert built.times("**/*") == before


def test_forcing_the_cache_rebuilds_it_and_keeps_the_models(built):
    (path,) = pixels = contents(built, PIXELS)
    weights = built.times(WEIGHTS)
    path.write_bytes(pixels[path][:-100] + b"\xff" * 100)
    succeed(built, flags=["--forcerun", "cache"])
    assert contents(built, PIXELS) == pixels
    assert built.times(WEIGHTS) == weights


def test_forcing_two_models_of_a_batched_job_trains_those_alone_in_two_processes(built):
    before, weights = built.times(WEIGHTS), contents(built, WEIGHTS)
    forced = sorted(before)[:2]
    records = [path.with_name("model.json").relative_to(built.folder) for path in forced]
    flags = ["--printshellcmds", "--forcerun", *records]
    log = succeed(write_study(built, compute={"runs_per_job": 3}), flags=flags)
    write_study(built)
    assert re.search(r"rule train:(.*\n)+? +threads: 2", log)
    assert sorted(path for path, _ in built.times(WEIGHTS).items() - before.items()) == forced
    assert contents(built, WEIGHTS) == weights


def test_a_failed_job_keeps_its_finished_work_and_is_run_again(built, tmp_path):
    models, (record,) = contents(built, "models/*/*.*"), built.times("data/cache/*/cache.json")
    record.write_text(record.read_text() + "\n")
    failed = built.snakemake(path=[blocking(tmp_path / "blocked", "cv2")])
    assert (failed.returncode, "Error in rule train" in failed.stdout) == (1, True)
    assert contents(built, "models/*/*.*") == models
    # Snakemake has put the records back with a new time, so that alone would call them current.
    assert built.planned() == {"train": 1, "predict": 1, "table": 2, "report": 1}
    weights = built.times(WEIGHTS)
    succeed(built)
    assert built.times(WEIGHTS) == weights


def test_a_dry_run_changes_no_file_and_works_while_the_study_runs(built):
    write_study(built, recipes={"default": {"epochs": 3}})
    with try_lock(built.study().layout.lock):
        before = built.times("**/*")
        planned, second = built.planned(), built.snakemake()
        assert built.times("**/*") == before
    write_study(built)
    assert planned == {"train": 1, "predict": 1, "table": 2, "report": 1}
    assert (second.returncode, "another Snakemake is at work" in second.stdout) == (1, True)


def test_a_changed_setting_plans_only_its_runs_and_the_table_that_shows_them(built):
    changed = {"mvgfdr": {"settings": {"eta": 0.9}}}
    planned = write_study(built, compute={"runs_per_job": 1}, models=changed).planned()
    write_study(built)
    assert planned == {"train": 2, "predict": 2, "table": 1, "report": 1}


def test_delete_all_output_lists_the_results(built):
    log = succeed(built, flags=["--delete-all-output", "--dry-run"])
    listed = {built.folder / name for name in re.findall(r"Would delete (.*)", log)}
    patterns = ("models/*/model.json", "predictions/*/*/test.csv", "data/*/*/parts.csv", "tables/*")
    results = {path for pattern in patterns for path in built.output.glob(pattern)}
    assert len(results) == 6 + 6 + 2 + 6
    assert results < listed <= set(built.output.rglob("*"))


def test_the_summary_names_each_results_rule_and_inputs(built):
    lines = succeed(built, flags=["--detailed-summary"]).splitlines()
    rows = [line.split("\t") for line in lines if "/model.json\t" in line.partition("\t")[0] + "\t"]
    assert [(row[2], *row[-2:]) for row in rows] == [("train", "ok", "no update")] * 6
    assert {name.rpartition("/")[2] for name in rows[0][4].split(",")} == {
        *("manifest.json", "photographs.csv", "annotations.csv"),
        *("split.json", "parts.csv", "cache.json"),
    }


def test_the_rule_graph_shows_what_each_stage_waits_for(tmp_path):
    drawn = succeed(Project(tmp_path).write_lesion_study(), flags=["--rulegraph", "mermaid-js"])
    names = dict(re.findall(r"(id\d+)\[(\w+)\]", drawn))
    needs = {}
    for source, target in re.findall(r"(id\d+) --> (id\d+)", drawn):
        needs.setdefault(names[target], set()).add(names[source])
    assert needs["findings"] == needs["score"] == needs["segmenter"] == {"manifest", "segmenter"}
    assert needs["train"] == {"manifest", "split", "cache", "findings"}
    assert needs["predict"] == {*needs["train"], "train"}
    assert needs["figure"] == {"predict", "explain"}
