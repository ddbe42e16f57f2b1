"""Cross-validation folds, and the eyes that a segmenter has seen."""

from collections import Counter, defaultdict
from dataclasses import replace

import pytest
from hypothesis import given
from PIL import Image

from fundusgraph.core.csvfile import write_csv
from fundusgraph.core.errors import ConfigError, DataError, FormatError
from fundusgraph.data.check.overlap import signatures_of
from fundusgraph.data.check.seen import TrainingHashes
from fundusgraph.data.eyes import RunData
from fundusgraph.data.manifest import Manifest
from fundusgraph.data.splits import Split, draw_split, draw_splits
from fundusgraph.study.datasets import split_protocol
from fundusgraph.study.documents import merge
from tests.data.test_splits import OFFICIAL, PATIENTS, manifest_of
from tests.helpers import Project, drawn_eye

OFFICIAL_ENTRY = {"split": {"train_on": ["learn"], "test_on": ["exam"]}}
FOLDS = split_protocol([OFFICIAL_ENTRY, {"split": {"folds": 5}}], False, "here")
NUMBERS = range(1, 6)


@given(PATIENTS)
def test_every_eye_is_tested_once_with_its_patient_whatever_the_order_of_the_rows(patients):
    manifest = manifest_of(patients, examined=7)
    splits = draw_splits(manifest, FOLDS, NUMBERS)
    tested = Counter(eye.id for split in splits for eye in split.samples(manifest, "test"))
    assert tested == Counter(eye.id for eye in manifest.samples)
    for split in splits:
        sides = defaultdict(set)
        for eye in manifest.samples:
            sides[eye.patient].add(split.parts[eye.id])
        assert all(len(side) == 1 for side in sides.values())
        sizes = Counter(split.parts.values())
        assert sizes["test"] == pytest.approx(len(tested) / 5, abs=3)
        assert sizes["validation"] == pytest.approx(0.2 * (len(tested) - sizes["test"]), abs=3)
    assert draw_split(replace(manifest, samples=manifest.samples[::-1]), FOLDS, 4) == splits[3]


def test_each_fold_has_a_fifth_of_each_grade():
    patients = [[grade, grade] for grade, n in enumerate([100, 25, 50, 15, 5]) for _ in range(n)]
    manifest = manifest_of(patients, examined=30)
    for split in draw_splits(manifest, FOLDS, NUMBERS):
        grades = Counter(eye.grade for eye in split.samples(manifest, "test"))
        assert grades == {0: 40, 1: 10, 2: 20, 3: 6, 4: 2}


def test_a_copy_of_an_official_test_photograph_shares_its_fold():
    manifest = manifest_of([[0]] * 30, examined=5)
    manifest = replace(manifest, checksums={"0-0.jpg": "same", "7-0.jpg": "same"})
    parts = [
        (split.parts["0-0"], split.parts["7-0"]) for split in draw_splits(manifest, FOLDS, NUMBERS)
    ]
    assert all(first == second for first, second in parts)
    assert parts.count(("test", "test")) == 1


def test_seen_eyes_never_train_if_the_publisher_tests_on_them():
    manifest = manifest_of([[0]] * 30, examined=5)
    (split,) = draw_splits(manifest, OFFICIAL, [1], {"0-0", "9-0"})
    assert (split.parts["0-0"], split.parts["9-0"]) == ("excluded", "train")
    with pytest.raises(DataError, match="seen every patient of the test set"):
        draw_splits(manifest, OFFICIAL, [1], {f"{patient}-0" for patient in range(5)})


def pool_of_folds(folder, **changes):
    """Two users' tables of twelve patients with two eyes each."""
    for name, first in (("a", 0), ("b", 30)):
        rows = [
            (f"{n}.png", n // 2 % 3, f"p{n // 2}", "LR"[n % 2], "test" if n > 17 else "train")
            for n in range(24)
        ]
        write_csv(folder / name / "labels.csv", ("image", "grade", "patient", "eye", "split"), rows)
        for n in range(24):
            Image.fromarray(drawn_eye(first + n)).save(folder / name / f"{n}.png")
    datasets = {name: {"labels": f"{name}/labels.csv", "split": {"folds": 3}} for name in "ab"}
    datasets["both"] = {"pool": ["a", "b"], "train_only": {"seen_by": "given"}}
    study = {
        "splits": 3,
        "datasets": datasets,
        "segmenters": {"given": {"lesions": {"weights": "lesions"}}},
        "tables": {"main": {"dataset": "both", "rows": ["view_concat"]}},
        "figures": {"map": None},
    }
    return Project(folder).write_study(**merge(study, changes))


def test_a_pool_keeps_its_members_folds_and_only_trains_on_the_patients_that_were_seen(tmp_path):
    project = pool_of_folds(tmp_path)
    assert not any(project.run("manifest", "assemble"))
    study = project.study()
    layout, runs = study.layout, list(study.runs.values())
    pool = runs[0].dataset
    manifest = Manifest.load(layout.manifest(pool))

    def train_segmenter_on(*names):
        contents = [manifest.checksums[str(tmp_path / name)] for name in names]
        TrainingHashes(
            hashes=TrainingHashes.of(contents, signatures_of(layout, pool)).hashes
        ).write(tmp_path / "lesions")

    assert project.run("split") == [1]
    train_segmenter_on("a/0.png", "b/23.png")
    assert project.run("split") == [0]
    seen = {eye.id for eye in manifest.samples if eye.patient in ("a/p0", "b/p11")}
    assert len(seen) == 4
    tested = Counter()
    for run in runs:
        expected = {}
        for member in pool.pool.members:
            listed = Manifest.load(layout.manifest(member.dataset))
            parts = draw_split(listed, member.protocol, run.split.number).parts
            expected |= {f"{member.dataset.name}/{eye}": part for eye, part in parts.items()}
        split = Split.load(layout.split(run.split))
        assert split.parts == expected | dict.fromkeys(seen, "train")
        tested.update(eye.id for eye in split.samples(manifest, "test"))
    assert tested == Counter({eye.id for eye in manifest.samples} - seen)

    RunData(layout, runs[0])
    train_segmenter_on("a/2.png")
    with pytest.raises(FormatError, match="for other segmenters"):
        RunData(layout, runs[0])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"splits": 4}, "has 3 folds, and so no split 4"),
        ({"datasets": {"a": {"split": {"folds": 4}}}}, "differ in their 'split.folds'"),
        ({"datasets": {"a": {"split": {"test_fraction": 0.3}}}}, "no effect beside 'folds'"),
        ({"datasets": {"a": {"train_only": {"seen_by": "ready"}}}}, "that the pool lacks"),
        ({"segmenters": {"given": {"lesions": {"weights": None}}}}, "no lesion segmenter with"),
    ],
)
def test_folds_that_cannot_be_are_refused(tmp_path, changes, message):
    with pytest.raises(ConfigError, match=message):
        pool_of_folds(tmp_path, **changes).study()
