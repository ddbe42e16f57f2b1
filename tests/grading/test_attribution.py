"""Which patient each file belongs to, or may belong to. No model is trained for these tests."""

import io
import random
from contextlib import suppress
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fundusgraph.core.errors import DataError
from fundusgraph.data.images import read_photograph
from fundusgraph.data.labels import read_labels
from fundusgraph.grading.intake import Reading, read_input
from fundusgraph.study.dataset_specs import ICDR, LabelTable
from tests.exports import write_export, write_photograph, write_report
from tests.helpers import write_deepdrid
from tests.miniatures import put, put_text, retina

MODEL = SimpleNamespace(grades=ICDR, dataset_views=2, view_names=())


def read(source, **options):
    return read_input(source, MODEL, Reading(**options))


def cases(source, **options):
    return {case.id: case for case in read(source, **options).cases}


def owners(folder, *names):
    """Create these files, and return the patients whom each keeps from being cleared."""
    for name in names:
        put_text(folder / name)
    return {
        image: {case.patient, *case.may_belong_to} - {""}
        for case in read(folder).cases
        for image in case.photographs
    }


@pytest.mark.parametrize(
    "name",
    [
        *("g_OD_retake.jpg", "g_OD - Copy.jpg", "Copy of g_OD.jpg", "g_retake_OD.jpg"),
        *("g_OD_20240101.jpg", "OD_G.jpg", "g.jpg", "retakes/g_OD.jpg", "g/IMG_7.jpg"),
        *("g/again_OD.jpg", "g_OD.heic", "g_OD.cr2", "g_OD.pdf", "g_OD.jpg.part", "g_OD"),
    ],
)
def test_a_file_that_names_a_patient_may_be_theirs_and_nobody_elses(tmp_path, name):
    held = owners(tmp_path, "g_OS.jpg", "k_OS.jpg", name)[name]
    assert "g" in held
    assert "k" not in held


@pytest.mark.parametrize("name", ["IMG_0001.jpg", "gOD.jpg", "new/a.jpg", "DSC_4.NEF", "IM0001"])
def test_a_nameless_photograph_may_be_of_whoever_lacks_an_eye(tmp_path, name):
    others = ("g_OS.jpg", "k_OS.jpg", "k_OD.jpg", "1_OS.jpg", "1_OD.jpg")
    assert owners(tmp_path, *others, name)[name] - {"1"} == {"g"}


def test_a_nameless_photograph_may_be_of_its_folders_only_patient(tmp_path):
    names = [f"{folder}/img_{side}.jpg" for folder in "abcde" for side in ("OD", "OS")]
    held = owners(tmp_path, *names, "c/x.jpg")
    assert held == {**{name: {f"{name[0]}/img"} for name in names}, "c/x.jpg": {"c/img"}}


@pytest.mark.parametrize(("one", "other"), [("017", "17"), ("Jo Doe", "Doe, Jo"), ("a/g", "b/g")])
def test_two_spellings_of_a_patient_hold_each_other_back(tmp_path, one, other):
    held = owners(tmp_path, f"{one}_OS.jpg", f"{other}_OD.jpg")
    assert list(held.values()) == [{one, other}] * 2


def test_a_tidy_folder_holds_nobody_back(tmp_path):
    patients = ("batch1/1", "batch1/2", "batch1/12", "batch2/p3_v4", "batch2/p4_v3")
    photographs = [f"{patient}_{view}.jpg" for patient in patients for view in ("l1", "l2", "r1")]
    litter = ("batch1/1_l1.json", "batch1/2 notes.txt", "batch1/Thumbs.db", "viewer.exe", "README")
    held = owners(tmp_path, *photographs, *litter)
    assert held == {name: {name[:-7]} for name in photographs}
    assert "passed over: 5, such as README" in read(tmp_path).notes[0]


def test_a_format_that_is_not_read_is_an_eye_without_a_grade(tmp_path):
    owners(tmp_path, "g_OS.jpg", "g_OD.cr2")
    for options in ({}, {"separate": True}):
        unread = cases(tmp_path, **options)["g_OD.cr2"]
        assert unread.fault.startswith("g_OD.cr2 is not a kind of file that is read")
        assert unread.may_belong_to == ("g",)


def test_a_row_without_a_patient_may_be_of_the_one_above_or_of_who_lacks_an_eye(tmp_path):
    rows = ("a,p,L", "b,p,R", "c,q,L", "d,q,R", "e.png,,R", "f,r,L")
    table = put_text(tmp_path / "t.csv", "image,patient,eye", *rows)
    held = {name: case.may_belong_to for name, case in cases(table).items() if case.may_belong_to}
    assert held == {"e.png": ("q", "r")}


def test_an_eye_without_a_visit_may_be_of_any(tmp_path):
    table = put_text(tmp_path / "t.csv", "image,patient,eye,visit", "a,p,L,1", "b,p,R,", "c,q,L,1")
    assert [case.may_belong_to for case in read(table).cases] == [("p",), ("p",), ()]


def test_a_datasets_patient_keeps_an_eye_whose_files_are_lost(tmp_path):
    folder = write_deepdrid(tmp_path, {1: (0, 4)}, {2: (0, 0)})
    for file in folder.rglob("1_r*.jpg"):
        file.unlink()
    assert list(cases(folder, subset="training")) == ["1_l", "1_r"]


def test_a_tables_encoding_can_be_named(tmp_path):
    (table := tmp_path / "t.csv").write_bytes("image\nMüller é.png\n".encode("mac_roman"))
    assert list(cases(table, encoding="mac_roman")) == ["Müller é.png"]


def test_a_date_column_parts_two_visits(tmp_path):
    rows = ("a,S1,OD,2024-03-01 09:00", "b,S1,OD,2024-03-01 09:02", "c,S1,OD,2026-03-01 09:00")
    table = put_text(tmp_path / "t.csv", "image,patient,eye,Date taken", *rows)
    assert {name: (case.images, case.doubts) for name, case in cases(table).items()} == {
        "S1_right_2024-03-01": (("a", "b"), ()),
        "S1_right_2026-03-01": (("c",), ()),
    }


def test_an_eye_whose_rows_differ_in_an_unread_column_is_in_doubt_until_that_is_settled(tmp_path):
    rows = ("x.png,S1,OD,before", "y.png,S1,OD,after", "z.png,S2,OD,before")
    table = put_text(tmp_path / "t.csv", "image,patient,eye,Round", *rows)
    (doubt,), none = (case.doubts for case in read(table).cases)
    assert ("--column visit=round" in doubt, none) == (True, ())
    for column, eyes in (("Round", 3), ("", 2)):
        assert [case.doubts for case in read(table, columns={"visit": column}).cases] == [()] * eyes


def test_labels_that_may_mean_no_and_yes_are_not_scored_as_grades(tmp_path):
    table = put_text(tmp_path / "t.csv", "image,DR", "a,0", "b,1")
    assert [case.label for case in read(table).cases] == [None, None]
    assert "Nothing is scored, as every grade is 0 or 1" in read(table).notes[-1]
    assert [case.label for case in read(table, grades=ICDR).cases] == [0, 1]


def test_a_dicom_export_is_one_patient_with_two_eyes(tmp_path):
    write_export(tmp_path, [("T1", side) for side in "RRLL"])
    write_report(tmp_path / "T1.dcm", "T1")
    inputs = read(tmp_path)
    assert [(case.id, case.patient, case.visit, len(case.images)) for case in inputs.cases] == [
        ("T1_left_2020-01-01", "T1", "2020-01-01", 2),
        ("T1_right_2020-01-01", "T1", "2020-01-01", 2),
    ]
    assert not any(case.doubts or case.may_belong_to for case in inputs.cases)
    assert "passed over: 2, such as DICOMDIR" in inputs.notes[0]
    assert not any(secret in repr(inputs) for secret in ("Secret", "1950-06", "19500607"))


@pytest.mark.parametrize("way", ["folder", "pattern", "table"])
def test_tags_come_before_file_names(tmp_path, way):
    write_photograph(tmp_path / "export/OD_1.dcm", "T1", "R")
    write_photograph(tmp_path / "export/OD_2.dcm", "T2", "L")
    write_photograph(tmp_path / "export/OD_3.dcm", "T1", "R", StudyDate="20220202")
    table = put_text(tmp_path / "t.csv", "image", "OD_1", "OD_2", "OD_3")
    pattern = r"(?P<patient>\w+)/(?P<eye>O.)" if way == "pattern" else None
    found = cases(table if way == "table" else tmp_path, pattern=pattern)
    assert {name: (case.photographs, case.may_belong_to) for name, case in found.items()} == {
        "T1_right_2020-01-01": (["export/OD_1.dcm"], ()),
        "T2_left_2020-01-01": (["export/OD_2.dcm"], ()),
        "T1_right_2022-02-02": (["export/OD_3.dcm"], ()),
    }


def test_tags_that_contradict_an_eye_put_it_in_doubt(tmp_path):
    write_photograph(tmp_path / "a.dcm", "T1", "R")
    write_photograph(tmp_path / "b.dcm", "T1", "R", PatientName="Somebody^Else")
    write_photograph(tmp_path / "c.dcm", "T2", "B")
    assert [case.doubts for case in read(tmp_path).cases] == [
        ("c.dcm is tagged as showing both eyes.",),
        ("a.dcm and b.dcm count as one eye, and their DICOM tags name different people.",),
    ]
    (case,) = read(put_text(tmp_path / "t.csv", "image,patient,eye", "a.dcm,p,L")).cases
    assert case.doubts == ("a.dcm is listed as a left eye, and tagged as a right one.",)


def test_a_dicom_file_that_has_lost_its_tags_may_be_of_any_patient_beside_it(tmp_path):
    for number, (patient, side) in enumerate(zip("AABB", "LRLR", strict=True)):
        write_photograph(tmp_path / f"IM{number}", patient, side)
    (tmp_path / "IM9").write_bytes(bytes(500))
    assert cases(tmp_path)["IM9"].may_belong_to == ("A", "B")


def test_a_jpeg_and_a_tagged_file_with_one_name_may_be_of_one_patient(tmp_path):
    write_photograph(tmp_path / "g_OD.dcm", "4711", "R")
    put(tmp_path, "g_OS.jpg")
    assert {case.patient: case.may_belong_to for case in read(tmp_path).cases} == {
        "4711": ("g",),
        "g": ("4711",),
    }


PATIENTS = ("g", "17", "Jo Doe", "p4")
NAMES = st.tuples(
    st.sampled_from(["", "new/", "2024/a/"]),
    st.sampled_from(["", "Copy of "]),
    st.sampled_from(PATIENTS),
    st.sampled_from(["_OD", " left", "_r1", "-OS_2", "_OD_21", ""]),
    st.sampled_from(["", "", " (2)", "_retake", "_20240101", " macula"]),
    st.sampled_from([".jpg", ".png", ".dcm", ".heic", ".cr2", ".pdf"]),
)


@given(st.lists(NAMES, max_size=12, unique=True), st.booleans())
def test_every_file_holds_back_the_patient_that_it_names(tmp_path_factory, names, separate):
    folder = tmp_path_factory.mktemp("named")
    files = {"".join(parts): parts[2] for parts in names} | {f"{p}_OS.bmp": p for p in PATIENTS}
    for name in files:
        put_text(folder / name)
    inputs = read(folder, separate=separate)
    assert sorted(image for case in inputs.cases for image in case.photographs) == sorted(files)
    assert len({case.id for case in inputs.cases}) == len(inputs.cases)
    for case in inputs.cases:
        assert {files[image] for image in case.photographs} <= {case.patient, *case.may_belong_to}


@given(st.permutations(["a,p,L,1", "b,p,L,2", "c,p,R,1", "d,q,R,", "e,q,both,1", "f,,L,1"]))
def test_the_order_of_a_tables_rows_changes_no_eye(tmp_path_factory, rows):
    table = put_text(tmp_path_factory.mktemp("rows") / "t.csv", "image,patient,eye,view", *rows)
    assert {name: case.photographs for name, case in cases(table).items()} == {
        **{"p_left": ["a", "b"], "p_right": ["c"], "q_right": ["d"], "e": ["e"], "f": ["f"]}
    }


@given(st.lists(st.tuples(*map(st.sampled_from, ("pq", "LR", "12"))), min_size=1, max_size=8))
def test_training_and_grading_find_the_same_eyes_in_a_table(tmp_path_factory, rows):
    lines = (f"x{n}.png,Mild,{','.join(row)}" for n, row in enumerate(rows))
    table = put_text(
        tmp_path_factory.mktemp("t") / "t.csv", "image,grade,patient,eye,visit", *lines
    )
    samples = read_labels(LabelTable(table)).samples
    assert {name: case.photographs for name, case in cases(table).items()} == {
        sample.id: list(filter(None, sample.images)) for sample in samples
    }


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "BMP", "WEBP", "DICOM"])
def test_a_damaged_file_is_accounted_for_and_stops_nothing(tmp_path, kind):
    put(tmp_path, "sound_OD.png")
    path = tmp_path / "x.dcm"
    if kind == "DICOM":
        whole = write_photograph(path, "T1", "R", SOPInstanceUID="1.2.3").read_bytes()
    else:
        retina("x").save(encoded := io.BytesIO(), kind)
        whole = encoded.getvalue()
    rng = random.Random(0)
    for trial in range(60):
        content = bytearray(whole[: rng.randrange(900)] if trial % 3 == 0 else whole)
        for _ in range(trial % 3 * 4):
            content[rng.randrange(min(len(content), 900))] = rng.randrange(256)
        path.write_bytes(content)
        found = read(tmp_path).cases
        assert sorted(image for case in found for image in case.photographs) == [
            "sound_OD.png",
            "x.dcm",
        ]
        with suppress(DataError):
            assert read_photograph(path).shape[2] == 3
