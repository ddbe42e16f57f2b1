"""What `fundusgraph check` asks about a table, where a guess could spoil a study."""

import pytest
from PIL import Image

from fundusgraph.cli import main
from tests.exports import write_photograph
from tests.miniatures import put, put_text
from tests.servers import tree

ROWS = 24


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photographs")
    put(folder, *(f"x{n}.png" for n in range(ROWS)))
    return folder


@pytest.fixture
def table(folder):
    """Writes a table with the column `image`, and with the cells that `row` gives each."""

    def write(header, row, rows=ROWS):
        lines = (f"x{n}.png,{row(n)}" for n in range(rows))
        return put_text(folder / "t.csv", f"image,{header}", *lines)

    return write


@pytest.mark.parametrize(
    ("header", "cell"),
    [
        ("Hospital No", lambda n: f"H{n // 4}"),
        ("Akte", lambda n: 20190101 + n // 2),
        ("Who", lambda n: f"Secret {chr(65 + n // 4)}"),
        ("Chart number", lambda n: 100 + n // 12),
    ],
)
def test_a_column_of_repeated_ids_stops_until_it_is_named_or_waved_off(table, check, header, cell):
    path = table(f"grade,{header}", lambda n: f"{n // 4 % 5},{cell(n)}")
    report = check(path)
    assert (report.status, report.blocking) == (1, ["unclear_patient"])
    assert f"--column patient={header.lower().replace(' ', '_')}" in report.problems[0]["message"]
    assert "allow" not in report.stderr
    assert "Secret" not in str(report)
    named, waved = (check(path, f"--column=patient={name}") for name in (header, ""))
    patients = len({cell(n) for n in range(ROWS)})
    assert (named.status, named.patients, named.patients_known) == (0, patients, True)
    assert (waved.status, waved.patients_known) == (0, False)


def test_other_columns_with_repeats_stop_nothing(table, check, capsys):
    path = table(
        "grade,Age,Sex,Camera,DME,HbA1c,Uploaded,Row",
        lambda n: (
            f"{n % 5},{50 + n // 2},{'FM'[n % 2]},CR{n % 2},{n % 3},7.{n % 9},"
            f"2024-01-{10 + n // 2},{n}"
        ),
    )
    assert (check(path).status, check(path).patients_known) == (0, False)
    main(["check", str(path)])
    assert "24 eyes of unknown patients" in capsys.readouterr().out


def test_file_names_that_pair_eyes_stop_too_and_the_pattern_offered_reads_them(tmp_path, check):
    names = [f"{patient}_{side}.png" for patient in (1, 2) for side in ("left", "right")]
    put(tmp_path, *names)
    path = put_text(tmp_path / "t.csv", "image,grade", *(f"{name},0" for name in names))
    (message,) = check(path).messages["unclear_patient"]
    report = check(path, "--pattern", message.split("--pattern to '")[1].split("'")[0])
    assert (report.status, report.patients) == (0, 2)


@pytest.mark.parametrize(
    ("header", "cell"),
    [
        ("PT", lambda n: int(n == 7)),
        ("PT", lambda n: 0),
        ("Patient", lambda n: ("yes", "no")[n % 2]),
        ("Person", lambda n: ("nurse", "doctor")[n % 2]),
    ],
)
def test_a_header_is_taken_for_the_patient_only_if_its_values_are_ids(table, check, header, cell):
    report = check(table(f"grade,{header}", lambda n: f"{n % 5},{cell(n)}"))
    assert (report.samples, report.patients, report.patients_known) == (ROWS, ROWS, False)
    assert any("is not taken for the patient" in note for note in report.notes)
    assert check(table(f"grade,{header}", lambda n: f"{n % 5},{n // 2}")).patients == ROWS // 2


@pytest.mark.parametrize(("header", "first"), [("DR", 0), ("grade", 0), ("label", 1)])
def test_two_numbers_are_not_taken_for_two_of_five_grades(table, check, header, first):
    path = table(f"patient,{header}", lambda n: f"p{n},{first + n % 2}")
    assert check(path).blocking == ["unclear_scale"]
    report = check(path, "--grades=1,2" if first else "--grades=No DR,DR")
    assert (report.status, report.grades) == (0, [12, 12])


def test_no_dr_and_mild_in_words_are_clear(table, check):
    report = check(table("patient,DR", lambda n: f"p{n},{('No DR', 'Mild')[n % 2]}"))
    assert (report.status, report.grades) == (0, [12, 12, 0, 0, 0])


@pytest.mark.parametrize(
    ("header", "cells", "eyes", "blocking"),
    [
        ("Date taken", ("2024-03-01", "2026-03-01"), 4, []),
        ("Date taken", ("45352", "46082"), 4, []),
        ("Captured on", ("1 Mar 2024", "1 Mar 2026"), 4, []),
        ("Date taken", ("01/03/2024 9:00", "01/03/2024 9:05"), 2, []),
        ("Date graded", ("2024-03-01", "2026-03-01"), 2, ["unclear_visit"]),
        ("Round", ("1", "2"), 2, ["unclear_visit"]),
        ("Time", ("09:00", "09:05"), 2, []),
    ],
)
def test_what_differs_within_an_eye_is_its_visit_or_a_question(
    table, check, header, cells, eyes, blocking
):
    path = table(f"grade,patient,eye,{header}", lambda n: f"2,p{n // 2},OD,{cells[n % 2]}", 4)
    assert (check(path).samples, check(path).blocking) == (eyes, blocking)
    waved = check(path, "--column=visit=")
    assert (waved.samples, waved.blocking) == (2, [])


def test_row_numbers_paths_and_the_quality_of_named_views_raise_no_question(table, check):
    assert not check(
        table("grade,patient,eye,n,mask", lambda n: f"2,{n // 2},L,{n},m/x{n}.tif", 4)
    ).status
    assert not check(table("grade,patient,eye,view,blur", lambda n: f"2,p,L,{n},{9 - n}", 2)).status


def test_eyes_that_lack_views_are_counted_once_each(table, check):
    patients = [0, 0, 0, 1, 2, 3, 4, 4]
    report = check(table("patient,eye,grade", lambda n: f"{patients[n]},left,{patients[n]}", 8))
    assert (report.samples, report.found["missing_view"]["count"]) == (5, 4)
    assert report.messages["missing_view"][2:] == [
        "Eye 3_left lacks views 2, 3.",
        "Eye 4_left lacks view 3.",
    ]


@pytest.mark.parametrize("images", ["", "Images"])
def test_paths_that_omit_a_folder_are_found(tmp_path, check, images):
    folder = tmp_path / "study"
    put(folder / "Images", "1/left.png", "2/left.png")
    rows = (r"study\1\left.png,0", r"study\2\left.png,3")
    report = check(put_text(folder / "t.csv", "image,grade", *rows), "--images", folder / images)
    assert (report.status, report.usable_samples, report.problems) == (0, 2, [])


def test_a_file_of_that_name_in_another_folder_is_pointed_out_and_not_used(tmp_path, check):
    put(tmp_path, "train/1.png", "train/masks/2.png")
    report = check(put_text(tmp_path / "t.csv", "image,grade", "train/1.png,0", "train/2.png,3"))
    assert report.blocking == ["missing_image"]
    assert f"For train/2.png it is {tmp_path}/train/masks/2.png" in " ".join(report.notes)


def test_dicom_tags_give_a_table_its_patients_eyes_and_visits(tmp_path, check):
    tags = [("T1", "L", 2020), ("T1", "R", 2020), ("T1", "R", 2022), ("T2", "R", 2020)]
    for n, (patient, side, year) in enumerate(tags):
        write_photograph(tmp_path / f"IM{n}", patient, side, StudyDate=f"{year}0101")
    rows = ("IM0,0,train", "IM1,2,train", "IM2,3,test", "IM3,0,train")
    report = check(put_text(tmp_path / "t.csv", "image,grade,split", *rows))
    assert (report.samples, report.patients, report.patients_known) == (4, 2, True)
    assert report.messages == {"patient_leak": ["Patient t1 is in both test and train."]}
    assert not any(secret in str(report) for secret in ("Secret", "19500607"))


def test_a_table_comes_before_the_tags_and_a_contradiction_is_reported(tmp_path, check):
    for name in "ab":
        write_photograph(tmp_path / f"{name}.dcm", "T1", "R")
    report = check(put_text(tmp_path / "t.csv", "image,grade,patient,eye", "a,0,p,L", "b,0,q,R"))
    assert (report.blocking, report.patients) == (["similar_patients"], 2)
    assert "a.dcm and b.dcm have one PatientID" in report.messages["similar_patients"][0]
    assert report.messages["conflicting_tags"] == [
        "t.csv: a.dcm is listed as a left eye, and tagged as a right one."
    ]


def test_two_spellings_of_an_id_stop_before_a_drawn_split_can_part_them(table, check):
    report = check(table("grade,patient", lambda n: f"2,{('017', '17')[n]}", 2))
    assert report.blocking == ["similar_patients"]
    assert "allow: [patient_leak]" in report.stderr


@pytest.mark.parametrize("name", ["unlisted.jpg", "listed.png", "missing.png", "link.png"])
def test_the_contact_sheet_takes_the_place_of_no_file_of_the_users(tmp_path, check, name):
    put(tmp_path, "listed.png", "unlisted.jpg")
    (tmp_path / "link.png").symlink_to("elsewhere.png")
    path = put_text(tmp_path / "t.csv", "image,grade", "listed.png,0", "missing.png,2")
    before = tree(tmp_path)
    assert name in check(path, "--contact-sheet", tmp_path / name).stderr
    assert tree(tmp_path) == before


@pytest.mark.parametrize("name", ["sheet.png", "sheet.jpg"])
def test_a_contact_sheet_is_replaced_until_it_is_edited(table, check, tmp_path, name):
    path, sheet = table("grade", lambda n: n % 5, 4), tmp_path / "new" / name
    assert [check(path, "--contact-sheet", sheet).status for _ in range(2)] == [0, 0]
    assert (sheet.parent / ".gitignore").read_text() == "*\n"
    with Image.open(sheet) as picture:
        picture.rotate(180).save(sheet)
    edited = sheet.read_bytes()
    assert (check(path, "--contact-sheet", sheet).status, sheet.read_bytes()) == (1, edited)
