"""The changes that make a finished item stale, though Snakemake's file times do not show them."""

import os
from dataclasses import replace

import pytest

from fundusgraph.core.files import read_path_list
from fundusgraph.stages import STAGES
from fundusgraph.study.freshness import PENDING


@pytest.fixture
def study(finished):
    return finished.study()


def stale(study, stage):
    items = STAGES[stage].items(study)
    return [name for name, item in items.items() if STAGES[stage].is_stale(study, name, item)]


@pytest.mark.parametrize(
    ("lost", "stage"), [("weights.safetensors", "train"), ("card.md", "predict")]
)
def test_a_deleted_file_that_no_rule_declares_makes_only_its_item_stale(study, lost, stage):
    run = list(study.runs.values())[2]
    assert stale(study, stage) == []
    (study.layout.model(run) / lost).unlink()
    assert stale(study, stage) == [run.id]


def test_a_pending_item_is_stale_until_its_command_succeeds(finished, study):
    (cache,) = study.caches
    STAGES["cache"].set_state(study.layout, cache, PENDING)
    assert stale(study, "cache") == [cache]
    assert finished.run("cache") == [0]
    assert stale(study, "cache") == []


def test_starting_weights_that_are_replaced_by_an_older_file_change_the_fingerprint(
    study, tmp_path
):
    run = replace(next(iter(study.runs.values())), start_from=tmp_path)
    run.first_weights.write_text("first")
    before = STAGES["train"].fingerprint(study, run)
    run.first_weights.write_text("other")
    os.utime(run.first_weights, (0, 0))
    assert STAGES["train"].fingerprint(study, run) != before


def test_a_file_that_changes_while_its_job_runs_leaves_the_item_pending(study, tmp_path):
    run, stage = replace(next(iter(study.runs.values())), start_from=tmp_path), STAGES["train"]
    run.first_weights.write_text("first")
    os.utime(run.first_weights, (0, 0))
    changed = run.first_weights.stat().st_ctime
    assert stage.state_after(study, run, changed - 1) == PENDING
    assert stage.state_after(study, run, changed + 1) == stage.fingerprint(study, run)


def test_forcing_a_copied_shard_deletes_no_picture_of_the_original(generated):
    study = generated.study()
    pictures = [
        path
        for shard in generated.times("data/generated/shards/*")
        for path in read_path_list(shard)
    ]
    for shard in study.shards.values():
        STAGES["generate"].discard(study.layout, shard)
    assert len(pictures) > 0
    assert all(path.exists() for path in pictures)
    assert not generated.times("data/generated/shards/*")
