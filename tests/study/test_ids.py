"""Stored results are found by their ids, so those of the shipped studies change only on purpose."""

import re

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
    ids = ids_of(text, tmp_path)
    assert (len(ids["runs"]), short_digest(ids)) == (60, "01728dbfd9df")
