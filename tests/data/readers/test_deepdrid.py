from collections import Counter

import openpyxl
import pytest

from fundusgraph.core.errors import DataError
from fundusgraph.data.datasets.deepdrid import read_deepdrid
from fundusgraph.data.manifest import Manifest
from fundusgraph.data.readers import read_dataset
from fundusgraph.study.dataset_specs import DatasetSpec
from tests.helpers import write_deepdrid


@pytest.fixture
def folder(tmp_path):
    write_deepdrid(tmp_path / "wrapper (1)", {1: (0, 3), 2: (2, 2)}, {3: (4, 1)})
    return tmp_path


def edit(folder, old, new):
    (table,) = folder.rglob("*training.csv")
    assert old in table.read_text()
    table.write_text(table.read_text().replace(old, new))


def test_an_eye_has_its_own_grade_and_not_its_patients(folder):
    manifest = read_deepdrid(folder).with_checksums()
    assert [(s.id, s.patient, s.subset, s.grade) for s in manifest.samples] == [
        ("1_l", "1", "training", 0),
        ("1_r", "1", "training", 3),
        ("2_l", "2", "training", 2),
        ("2_r", "2", "training", 2),
        ("3_l", "3", "validation", 4),
        ("3_r", "3", "validation", 1),
    ]
    assert [image[-8:] for image in manifest.samples[1].images] == ["1_r1.jpg", "1_r2.jpg"]


@pytest.mark.parametrize(
    ("old", "new", "why"),
    [
        ("1,1_r2,", "1,1_r3,", "not numbered 1 and 2"),
        ("1_l2.jpg,1,0,,", "1_l2.jpg,1,,0,", "no grade in its own eye's column"),
        ("1_l2.jpg,1,0,,", "1_l2.jpg,1,1,,", "different grades"),
    ],
)
def test_a_malformed_patient_is_left_out_and_named(folder, old, new, why):
    edit(folder, old, new)
    manifest = read_deepdrid(folder)
    assert {sample.patient for sample in manifest.samples} == {"2", "3"}
    (problem,) = manifest.problems
    assert "patient 1 " in problem.message
    assert why in problem.message


def test_an_impossible_grade_names_its_line(folder):
    edit(folder, "2_l1.jpg,1,2,", "2_l1.jpg,1,7,")
    with pytest.raises(DataError, match=r"training\.csv, line 6: '7' is not a grade"):
        read_deepdrid(folder)


def test_a_missing_photograph_is_named_and_another_extension_is_found(folder):
    (found,) = folder.rglob("1_l1.jpg")
    found.rename(found.with_suffix(".JPG"))
    next(folder.rglob("2_r2.jpg")).unlink()
    with pytest.raises(DataError, match=r"(?s)1 of the 12 photographs.*2_r2\.jpg"):
        read_deepdrid(folder).with_checksums()


def test_the_evaluation_set_needs_its_grades(folder):
    extra = folder / "wrapper (1)/regular_fundus_images/Online-Challenge1&2-Evaluation"
    (extra / "Images/9").mkdir(parents=True)
    (extra / "Challenge1_upload.csv").write_text("image_id,DR_Level\n9_l1,\n9_l2,\n")
    workbook = openpyxl.Workbook()
    workbook.active.append(["image_id", "DR_Levels"])
    for name in ("9_l1", "9_l2"):
        (extra / f"Images/9/{name}.jpg").touch()
        workbook.active.append([name, 3])

    without = read_deepdrid(folder)
    assert len(without.samples) == 6
    assert "Challenge1_labels.xlsx" in without.problems[0].message
    workbook.save(extra / "Challenge1_labels.xlsx")
    last = read_deepdrid(folder).samples[-1]
    assert (last.id, last.subset, last.grade) == ("9_l", "evaluation", 3)


def test_an_eye_in_two_subsets_is_refused(tmp_path):
    write_deepdrid(tmp_path, {1: (0, 0), 2: (1, 1)}, {2: (1, 1)})
    with pytest.raises(DataError, match=r"(?s)more than once.*2_l"):
        read_dataset(DatasetSpec("d", "D", "deepdrid", 2, tuple("01234")), tmp_path)


def test_an_empty_folder_says_what_it_lacks(tmp_path):
    with pytest.raises(DataError, match=r"does not hold regular-fundus-training\.csv"):
        read_deepdrid(tmp_path)


def test_a_manifest_with_a_missing_view_is_stored_whole(folder, tmp_path):
    edit(folder, "2,2_l1,\\regular-fundus-training\\2\\2_l1.jpg,1,2,,2,8,8,0\n", "")
    manifest = read_deepdrid(folder).with_checksums()
    assert manifest.samples[2].images[0] is None
    assert [problem.kind for problem in manifest.problems] == ["missing_view"]
    manifest.save(tmp_path / "manifest")
    assert Manifest.load(tmp_path / "manifest") == manifest


def test_the_real_dataset_has_the_published_counts(data_root):
    manifest = read_deepdrid(data_root / "DeepDRiD").with_checksums(2)
    assert Counter(s.subset for s in manifest.samples) == {"training": 592, "validation": 200}
    grades = Counter(s.grade for s in manifest.samples if s.subset == "validation")
    assert [2 * grades[grade] for grade in range(5)] == [174, 46, 92, 68, 20]
    assert [p.message.split()[2] for p in manifest.problems] == ["56", "77", "164", "167"]
