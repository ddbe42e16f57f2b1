"""Stored results are found by their ids, so those of the shipped studies may never change."""

import pytest

from fundusgraph.core.hashing import short_digest
from fundusgraph.study.resolve import load_study
from fundusgraph.study.settings import Settings

KINDS = ("datasets", "caches", "segmenters", "findings", "generators", "runs", "analyses")


def ids_of(name, results):
    study = load_study(Settings.load({"study": name, "results": str(results)}), whole=True)
    return {kind: sorted(getattr(study, kind)) for kind in KINDS}


@pytest.mark.parametrize(
    ("name", "runs", "checksum"),
    [("demo", 60, "01728dbfd9df"), ("open", 85, "b577d6f54398"), ("paper", 935, "d1fc3ce61249")],
)
def test_a_shipped_study_has_the_ids_of_release_0_1_0(tmp_path, name, runs, checksum):
    ids = ids_of(name, tmp_path)
    assert (len(ids["runs"]), short_digest(ids)) == (runs, checksum)
