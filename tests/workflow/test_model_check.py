"""The workflow checks a user's model before it trains anything."""

import re

import pytest

from tests.cli.test_try import write_model


@pytest.fixture
def project(segmented):
    """A finished study, to which a faulty model has been added."""
    segmented.write_lesion_study(
        compute={"runs_per_job": 1},
        models={"mine": {"model": "mine:Mine"}},
        tables={"mine": {"dataset": "lesion_phantom", "rows": ["mine"], "columns": ["qwk"]}},
    )
    return write_model(segmented, grade="x = x @ x")


def test_a_faulty_model_holds_back_all_training_and_shows_its_traceback(project):
    # The copied dataset counts as changed, so the segmenters are due. With --keep-going, nothing
    # but their inputs holds them back.
    done = project.snakemake(flags=["--keep-going", "--until", "segmenter"])
    assert done.returncode == 1
    steps = re.findall(r"^\[0 of 5 steps done\] (\w+)", done.stdout, re.MULTILINE)
    assert steps == ["check_model", "manifest"]
    assert "] segmenter" not in done.stdout
    assert re.search(r'mine.py", line 14, in grade\n +x = x @ x', done.stdout)
    assert "Error in rule check_model" in done.stdout
    assert "is above, and in results/tiny/logs/check_model/all.log" in done.stdout
    assert "Select jobs" not in done.stdout


def test_no_finished_job_is_run_again_for_the_check(project):
    assert project.run("manifest") == [0]
    planned = project.snakemake(flags=["--dry-run"]).stdout
    (outputs,) = re.findall(r"input: .*model_checks/.*\n +output: (.*)", planned)
    assert outputs.startswith("results/tiny/models/lesion_phantom-mine-split1-")
