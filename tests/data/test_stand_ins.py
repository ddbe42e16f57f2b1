"""Every dataset's reader and recognition, on its mock layout."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import yaml

from fundusgraph.core.errors import ConfigError, DataError
from fundusgraph.core.formats import PHANTOMS
from fundusgraph.data.check.audit import check_dataset
from fundusgraph.data.check.overlap import CheckedDataset, overlap
from fundusgraph.data.images import read_photograph
from fundusgraph.data.masks import CODES, read_mask
from fundusgraph.data.phantom import layouts
from fundusgraph.data.phantom.camera import MASK_VALUES
from fundusgraph.data.phantom.layouts import NOTICE, mock_layouts, write_stand_ins
from fundusgraph.data.phantom.mock import draw_cohort
from fundusgraph.data.readers import dataset_formats, read_dataset, recognise
from fundusgraph.data.splits import draw_splits
from fundusgraph.segmentation.components import lesions_of
from fundusgraph.segmentation.image import load_image
from fundusgraph.study.catalogue import Catalogue
from tests.helpers import REPOSITORY

STAND_INS = mock_layouts()
VALUES = dict(zip(CODES, MASK_VALUES.values(), strict=True))
each = pytest.mark.parametrize("name", STAND_INS)


@cache
def catalogue(protocol="ours"):
    return Catalogue(REPOSITORY / "config", {"protocol": protocol}, Path("study.yaml"))


def spec(name):
    return catalogue().dataset(name, "")


@cache
def drawn(name):
    return draw_cohort(STAND_INS[name].cohort, name, threads=2)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("stand-ins")
    write_stand_ins(root, map(spec, [*STAND_INS, "phantom"]))
    return root


@pytest.fixture(scope="module")
def audits(root):
    return {
        name: check_dataset(spec(name), catalogue().protocol(name), root / spec(name).folder)
        for name in STAND_INS
    }


def error(path, view, grey=False):
    """Return the mean difference in grey levels, of which JPEG causes a little."""
    pixels = (view.pixels @ [0.299, 0.587, 0.114])[..., None] if grey else view.pixels
    return np.abs(read_photograph(path).astype(float) - pixels).mean()


@each
def test_the_real_reader_finds_each_eye_with_its_grade_patient_and_views(audits, name):
    manifest, visits, chest = audits[name].usable, drawn(name), name == "chexpert"
    for sample, visit in zip(manifest.samples, visits, strict=True):
        grade = int(visit.grade == 0) if chest else visit.grade  # CheXpert's is "No Finding".
        assert (sample.subset, sample.grade) == (visit.subset, grade)
        for image, view in zip(sample.images, visit.views, strict=True):
            assert error(manifest.root / image, view, grey=chest) < 3
    pairs = {(s.patient, v.patient) for s, v in zip(manifest.samples, visits, strict=True)}
    assert len(pairs) == len(dict(pairs)) == visits[-1].patient


@pytest.mark.parametrize(
    ("name", "masked", "located"), [("ddr", 68, 0), ("idrid", 56, 70), ("fgadr", 50, 0)]
)
def test_masks_and_landmarks_are_those_that_were_drawn(audits, name, masked, located):
    manifest = audits[name].usable
    graded = zip(manifest.samples, drawn(name), strict=True)
    visits = {manifest.contents(sample)[0]: visit for sample, visit in graded}
    for annotation in manifest.annotations:
        visit = visits[manifest.checksums[annotation.image]]
        assert annotation.subset == visit.subset
        for structure, file in annotation.masks.items():
            stored = read_mask(manifest.root / file) if file else False
            assert (stored == (visit.views[0].mask == VALUES[structure])).all()
        for landmark, point in annotation.points.items():
            assert point == pytest.approx(getattr(visit.views[0], landmark), abs=0.051)
    assert sum(len(annotation.masks) >= 4 for annotation in manifest.annotations) == masked
    assert sum(len(annotation.points) == 2 for annotation in manifest.annotations) == located


def test_ddrs_test_photographs_have_enough_true_lesions_to_rank(audits):
    manifest, counts = audits["ddr"].usable, []
    for annotation in (entry for entry in manifest.annotations if entry.subset == "test"):
        masks = {name: manifest.root / file for name, file in annotation.masks.items()}
        maps = load_image(manifest.root / annotation.image, crop=True).lesion_maps(masks)
        counts.append(len(lesions_of(maps)[0]))
    assert sum(count >= 3 for count in counts) >= 15


def test_every_dataset_in_the_config_has_a_format_with_its_number_of_grades():
    entries = yaml.safe_load((REPOSITORY / "config/datasets.yaml").read_text()).values()
    configured = {entry["reader"]: len(entry["grades"]) for entry in entries if "reader" in entry}
    assert configured == {name: dataset.grades for name, dataset in dataset_formats().items()}


@each
def test_an_empty_folder_is_named(tmp_path, name):
    with pytest.raises(DataError, match=tmp_path.name):
        read_dataset(spec(name), tmp_path)


@each
def test_the_check_finds_only_other_counts_and_the_copies_that_have_masks(audits, name):
    audit = audits[name]
    expected = {"count_mismatch", "segmentation_duplicate", *["segmenter_leak"] * (name == "fgadr")}
    assert audit.problems.keys() <= expected
    assert not audit.blocking
    assert recognise(audit.usable.root) == [name]
    assert PHANTOMS.read(audit.usable.root)["synthetic"]
    assert "synthetic" in (audit.usable.root / NOTICE).read_text()


def test_no_two_stand_ins_share_a_photograph(audits):
    checked = [
        CheckedDataset(k, audit.usable, audit.protocol, audit.signatures)
        for k, audit in audits.items()
    ]
    assert list(overlap(checked)) == []


@each
@pytest.mark.parametrize("protocol", ["ours", "paper"])
def test_every_part_of_five_splits_has_every_grade(audits, name, protocol):
    manifest, rule = audits[name].usable, catalogue(protocol).protocol(name)
    splits = draw_splits(manifest, rule, range(1, 6))
    for split in splits:
        for part in ("train", "test", *["validation"] * bool(rule.validation_fraction)):
            grades = {sample.grade for sample in split.samples(manifest, part)}
            assert grades == set(range(len(spec(name).grades)))
        assert not split.samples(manifest, "excluded")


def test_chexpert_can_be_read_for_another_finding(root):
    dataset = replace(spec("chexpert"), options={"target": "Edema"})
    grades = [sample.grade for sample in read_dataset(dataset, root / dataset.folder).samples]
    assert grades == [int(visit.grade > 0) for visit in drawn("chexpert")]


def test_a_stand_in_that_is_there_is_left_alone(root):
    before = {path: path.stat().st_mtime_ns for path in root.rglob("*")}
    write_stand_ins(root, map(spec, STAND_INS))
    assert {path: path.stat().st_mtime_ns for path in root.rglob("*")} == before
    assert {path.name for path in root.iterdir()} == {spec(name).folder for name in STAND_INS}


@pytest.mark.parametrize("kind", ["data", "empty", "link", "phantoms", "another stand-in"])
def test_nothing_is_written_if_a_folder_is_not_its_stand_in(tmp_path, kind):
    folder = tmp_path / "DDR"
    folder.symlink_to(tmp_path / "unmounted") if kind == "link" else folder.mkdir()
    if kind == "data":
        (folder / "train.txt").write_text("real")
    elif kind in ("phantoms", "another stand-in"):
        PHANTOMS.write(folder, {} if kind == "phantoms" else {"stands_in_for": "aptos"})
    before = set(tmp_path.rglob("*"))
    with pytest.raises(DataError, match=r"(?s)may hold real data.*DDR"):
        write_stand_ins(tmp_path, map(spec, ["aptos", "ddr"]))
    assert set(tmp_path.rglob("*")) == before


def test_an_interrupted_stand_in_leaves_nothing(tmp_path, monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(layouts, "write_text", stop)
    with pytest.raises(KeyboardInterrupt):
        write_stand_ins(tmp_path, [spec("fgadr")])
    assert list(tmp_path.iterdir()) == []


def test_a_dataset_that_cannot_have_a_stand_in_is_explained(tmp_path):
    with pytest.raises(ConfigError, match="'deepdrid' has no stand-in"):
        write_stand_ins(tmp_path, [spec("deepdrid")])
    with pytest.raises(ConfigError, match="lies outside"):
        write_stand_ins(tmp_path / "root", [replace(spec("ddr"), folder="../DDR")])
