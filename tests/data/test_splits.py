from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fundusgraph.core.errors import DataError
from fundusgraph.data.manifest import Manifest, Sample
from fundusgraph.data.splits import Split, draw_split
from fundusgraph.study.split_protocol import SplitProtocol

OFFICIAL = SplitProtocol(("learn",), ("exam",))
DRAWN = SplitProtocol(("learn",))


def manifest_of(patients, examined=0):
    """Build a manifest from each patient's grades. The first `examined` are the test set."""
    samples = [
        Sample(f"{p}-{e}", str(p), "exam" if p < examined else "learn", grade, (f"{p}-{e}.jpg",))
        for p, grades in enumerate(patients)
        for e, grade in enumerate(grades)
    ]
    return Manifest(Path("here"), samples)


PATIENTS = st.lists(st.lists(st.integers(0, 4), min_size=1, max_size=3), min_size=30, max_size=80)


@given(PATIENTS, st.integers(1, 5))
def test_patients_stay_whole_and_the_parts_have_their_size(patients, seed):
    manifest = manifest_of(patients)
    parts = draw_split(manifest, DRAWN, seed).parts
    sides = defaultdict(set)
    for sample in manifest.samples:
        sides[sample.patient].add(parts[sample.id])
    assert all(len(side) == 1 for side in sides.values())
    sizes = Counter(parts.values())
    assert sizes["test"] == pytest.approx(0.2 * len(parts), abs=3)
    assert sizes["validation"] == pytest.approx(0.2 * (len(parts) - sizes["test"]), abs=3)


@given(PATIENTS)
def test_the_order_of_the_rows_does_not_matter(patients):
    manifest = manifest_of(patients)
    backwards = replace(manifest, samples=manifest.samples[::-1])
    assert draw_split(manifest, DRAWN, 1) == draw_split(backwards, DRAWN, 1)


def test_five_splits_keep_the_official_test_set_and_redraw_the_rest_by_grade():
    counts = [100, 25, 50, 15, 5]
    learn = [[grade, grade] for grade, count in enumerate(counts) for _ in range(count)]
    manifest = manifest_of([[0, 1]] * 10 + learn, examined=10)
    validations = set()
    for seed in range(1, 6):
        split = draw_split(manifest, OFFICIAL, seed)
        assert split.samples(manifest, "test") == manifest.samples[:20]
        validation = split.samples(manifest, "validation")
        assert Counter(s.grade for s in validation) == {0: 40, 1: 10, 2: 20, 3: 6, 4: 2}
        validations.add(tuple(validation))
    assert len(validations) == 5


@pytest.mark.parametrize("seed", range(1, 6))
def test_patients_who_share_a_photograph_stay_together(seed):
    manifest = manifest_of([[0]] * 60)
    copies = {s.images[0]: str(int(s.patient) // 2) for s in manifest.samples}
    parts = draw_split(replace(manifest, checksums=copies), DRAWN, seed).parts
    assert all(parts[f"{p}-0"] == parts[f"{p + 1}-0"] for p in range(0, 60, 2))


def test_a_copy_of_a_test_photograph_is_not_trained_on():
    manifest = manifest_of([[0, 0]] * 20, examined=2)
    manifest = replace(manifest, checksums={"0-0.jpg": "same", "7-1.jpg": "same"})
    split = draw_split(manifest, OFFICIAL, 1)
    assert [sample.id for sample in split.samples(manifest, "excluded")] == ["7-0", "7-1"]
    assert len(split.samples(manifest, "test")) == 4


def test_near_copies_count_as_one_photograph():
    manifest = manifest_of([[0]] * 20, examined=2)
    manifest = replace(manifest, copies={"0-0.jpg": "0-0.jpg", "7-0.jpg": "0-0.jpg"})
    assert draw_split(manifest, OFFICIAL, 1).parts["7-0"] == "excluded"


def test_a_users_parts_are_kept_and_those_that_are_absent_are_drawn():
    def parts(*subsets):
        samples = [Sample(str(n), str(n), subsets[n % len(subsets)], 0, ()) for n in range(300)]
        # Patient 1, of the second subset, also has an eye in the first.
        samples.append(Sample("leak", "1", subsets[0], 0, ()))
        split = draw_split(Manifest(Path(), samples), SplitProtocol(()), 1)
        return Counter(split.parts.values())

    given = {"train": 100, "validation": 100, "test": 100, "excluded": 1}
    assert parts("train", "validation", "test") == given
    assert parts("train", "test") == {"train": 120, "validation": 30, "test": 150, "excluded": 1}
    assert parts("train") == pytest.approx({"train": 193, "validation": 48, "test": 60}, abs=1)


def test_a_split_is_stored_whole(tmp_path):
    split = draw_split(manifest_of([[0, 1]] * 20), DRAWN, 1)
    split.save(tmp_path / "split", "checksum")
    assert Split.load(tmp_path / "split") == split


def test_impossible_splits_are_explained():
    with pytest.raises(DataError, match="1 patients are too few"):
        draw_split(manifest_of([[0]]), DRAWN, 1)
    with pytest.raises(DataError, match="Did you mean 'learn'"):
        draw_split(manifest_of([[0]]), SplitProtocol(("lean",)), 1)
