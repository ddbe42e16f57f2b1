"""A segmenter is never trained on a test photograph of a dataset that it is used on."""

from pathlib import Path

import numpy as np
import pytest

from fundusgraph.core.errors import DataError
from fundusgraph.core.hashing import short_digest
from fundusgraph.data.check.inspection import save_signatures
from fundusgraph.data.check.overlap import CheckedDataset
from fundusgraph.data.check.seen import TRAINING_SIGNATURES
from fundusgraph.data.check.signature import LENGTH
from fundusgraph.data.manifest import Annotation, Manifest, Problem, Sample
from fundusgraph.data.masks import LESIONS
from fundusgraph.data.train_only import seen_by
from fundusgraph.segmentation.splits import draw_segmentation_split
from fundusgraph.study.recipe import Recipe
from fundusgraph.study.specs import SegmenterMethod, SegmenterSpec
from fundusgraph.study.split_protocol import SplitProtocol

OFFICIAL, DRAWN = SplitProtocol(("train",), ("test",)), SplitProtocol(("train",))


def signature(name):
    """Names with the same first letter are near copies."""
    key, shared = (np.random.default_rng(int(short_digest(seed), 16)) for seed in (name, name[0]))
    return (shared.integers(-99, 99, LENGTH) + key.integers(-9, 9, LENGTH)).astype("i1").tobytes()


def dataset(train="", test="", masked="", masked_test="", protocol=OFFICIAL, problems=()):
    graded = [
        (name, part) for part, names in (("train", train), ("test", test)) for name in names.split()
    ]
    annotations = [
        Annotation(name, part, name, dict.fromkeys(LESIONS, name))
        for part, names in (("train", masked), ("test", masked_test))
        for name in names.split()
    ]
    names = f"{train} {test} {masked} {masked_test}".split()
    samples = [Sample(name, name, part, 0, (name,)) for name, part in graded]
    manifest = Manifest(Path(), samples, problems, {name: name for name in names}, annotations)
    return CheckedDataset("Some", manifest, protocol, {name: signature(name) for name in names})


def split_of(source, *graded, validation_fraction=0, healthy=0):
    method = SegmenterMethod(validation_fraction=validation_fraction, healthy=healthy)
    spec = SegmenterSpec("lesions", method, Recipe(), ())
    return draw_segmentation_split(spec, [source], graded)


def names(images):
    return [image.annotation.id for image in images]


def test_copies_of_any_test_photograph_are_excluded():
    source = dataset(train="a2", test="b2", masked="a1 b1 c1 d1 e1", masked_test="c2")
    drawn = split_of(source, dataset(train="e2", test="d2"))
    assert (names(drawn.train), names(drawn.excluded)) == (["a1", "e1"], ["b1", "c1", "d1"])


def test_where_test_sets_are_drawn_every_graded_photograph_is_barred():
    source = dataset(train="a1 b1", masked="a1 b1", protocol=DRAWN)
    assert names(split_of(source).train) == ["a1", "b1"]
    assert names(split_of(source, dataset(train="b2", protocol=DRAWN)).train) == ["a1"]
    with pytest.raises(DataError, match="2 annotated photographs can be in a test set"):
        split_of(source, source)


def test_copies_stay_on_one_side_of_the_validation_split():
    masked = " ".join(f"{letter}{n}" for letter in "abcdefgh" for n in (1, 2))
    drawn = split_of(dataset(masked=masked), validation_fraction=0.25)
    assert len(drawn.validation) == 4
    assert not {name[0] for name in names(drawn.train)} & {
        image[0] for image in names(drawn.validation)
    }


def test_another_dataset_changes_the_checksum_only_if_it_bars_a_photograph():
    source = dataset(masked="a1 b1")
    assert split_of(source).checksum == split_of(source, dataset(test="z1")).checksum
    assert split_of(source).checksum != split_of(source, dataset(test="b2")).checksum


def test_a_finished_segmenter_recognises_its_training_images(tmp_path):
    save_signatures(tmp_path / TRAINING_SIGNATURES, split_of(dataset(masked="a1 b1")).signatures)
    assert seen_by(tmp_path, {name: signature(name) for name in ("b2", "c2")}) == {"b2"}


def test_a_dataset_without_its_masks_names_the_missing_folder():
    with pytest.raises(DataError, match=r"lacks 'A\. Segmentation'"):
        split_of(dataset(train="a1", problems=[Problem("no_masks", "It lacks 'A. Segmentation'.")]))


def test_healthy_eyes_are_trained_on_only_from_a_part_that_is_never_tested_on():
    source = dataset(train="a1 b1 c1 d1", test="b2 t1", masked="m1")
    drawn = split_of(source, healthy=9)
    assert names(task for task in drawn.train if task.healthy) == ["a1", "c1", "d1"]
    assert drawn.signatures.keys() == {"m1", "a1", "c1", "d1"}
    assert names(split_of(source, healthy=1).train) == ["m1", "a1"]
    assert names(split_of(dataset(train="a1", masked="m1", protocol=DRAWN), healthy=9).train) == [
        "m1"
    ]
