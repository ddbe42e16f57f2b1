"""Stored results are found by their ids, so those of the shipped studies change only on purpose."""

import os
import re

import pytest

from fundusgraph.core.hashing import short_digest
from fundusgraph.study.resolve import load_study
from fundusgraph.study.settings import Settings
from tests.helpers import REPOSITORY

KINDS = ("datasets", "caches", "segmenters", "findings", "generators", "runs", "analyses")
UPGRADE, UNTUNED = re.findall(r"```yaml\n(.*?)```", (REPOSITORY / "CHANGELOG.md").read_text(), re.S)


def ids_of(text, folder):
    (path := folder / "open.yaml").write_text(text)
    study = load_study(Settings.load({"study": str(path), "results": str(folder)}), whole=True)
    return {kind: sorted(getattr(study, kind)) for kind in KINDS}


def test_the_changelogs_study_has_the_ids_of_release_0_1_0(tmp_path):
    ids = ids_of(UPGRADE, tmp_path)
    assert (len(ids["runs"]), short_digest(ids)) == (85, "b577d6f54398")


def test_it_also_finds_runs_of_the_untuned_recipe(tmp_path):
    assert set(ids_of(UPGRADE + UNTUNED, tmp_path)["runs"]) >= {
        "deepdrid-singleview-split1-6e8bd2f6e915",
        "deepdrid-mvgfdr-split1-0ffb5f6f9143",
        "deepdrid-eyegraph-split1-0dd7eab8f9b7",
        "idrid-paragraph-split1-5c6233b30394",
    }


def test_the_demo_differs_from_that_of_release_0_1_0_only_by_its_models_versions(tmp_path):
    text = UPGRADE.replace("open_resnet", "demo").replace(", reconstructor_width: 64", "")
    ids = ids_of(re.sub(r"on_request:.*?\]\n", "", text, flags=re.S), tmp_path)
    assert (len(ids["runs"]), short_digest(ids)) == (60, "01728dbfd9df")


# For each study: its number of runs, a digest of all its ids, and one of its tables' rows.
SHIPPED = {
    "demo": (60, "2eb34467a8c6", "e6af16b81c9c"),
    "open": (130, "4e20f7eae9b0", "74ba84e86e28"),
    "open_full": (355, "0bde57e49783", "010ef38c765e"),
    "open_resnet": (85, "4323a29be350", "96f981d9271e"),
    "paper": (950, "b12964cd40ac", "c039d7a99988"),
    "paper_main": (245, "b25e65dac328", "89d2ad2551df"),
    "ready": (7, "2ade09558144", "3bf976bd1742"),
    "rehearsal": (380, "433afa0bcdce", "5342d05e61e1"),
}


@pytest.mark.parametrize(
    "path", sorted(REPOSITORY.glob("config/studies/*.yaml")), ids=os.path.basename
)
def test_a_shipped_study_keeps_its_ids_and_its_tables(path, tmp_path):
    study = load_study(Settings.load({"study": path.stem, "results": str(tmp_path)}), whole=True)
    ids = {kind: sorted(getattr(study, kind)) for kind in KINDS}
    tables = {
        name: [
            [row.name, row.label, sorted(run.id for runs in row.runs.values() for run in runs)]
            for row in table.all_rows
        ]
        for name, table in study.tables.items()
    }
    assert (len(ids["runs"]), short_digest(ids), short_digest(tables)) == SHIPPED[path.stem]
