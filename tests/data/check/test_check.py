"""`fundusgraph check`, as a user runs it."""

import re
import shutil

import numpy as np
import pytest
from PIL import Image

from fundusgraph.cli import main
from fundusgraph.data.check.kinds import KINDS
from tests import miniatures
from tests.helpers import REPOSITORY
from tests.miniatures import put, put_text, retina

HEADER = "image,grade,patient,eye,split"


@pytest.fixture
def table(tmp_path):
    """Ten eyes of five patients, of whom the last is the test set."""
    put(tmp_path, *(f"{n}.png" for n in range(10)))
    rows = [
        f"{n}.png,{n % 5},p{n // 2},{'LR'[n % 2]},{'train' if n < 8 else 'test'}" for n in range(10)
    ]
    return put_text(tmp_path / "labels.csv", HEADER, *rows)


def edit(table, old, new):
    assert old in table.read_text()
    table.write_text(table.read_text().replace(old, new))


def test_a_sound_table_has_its_counts_and_no_problem(table, check):
    for path in (table, table.parent):
        report = check(path)
        assert (report.samples, report.images, report.patients) == (10, 10, 5)
        assert (report.status, report.grades, report.problems) == (0, [2] * 5, [])
    assert report.subsets["test"]["grades"] == [0, 0, 0, 1, 1]


def test_every_fault_is_found_in_one_pass(table, check):
    folder = table.parent
    (folder / "0.png").unlink()
    (folder / "1.png").write_text("<html>")
    Image.new("RGB", (96, 96)).save(folder / "2.png")
    shutil.copy(folder / "4.png", folder / "3.png")
    retina("8.png").resize((80, 80)).save(folder / "5.png", "JPEG", quality=90)
    edit(table, "7.png,2,p3,R,train", "7.png,2,p3,R,test")
    put(folder, "stray.png")
    with table.open("a") as file:
        file.write("x.png,7,p9,L,train\n")
    report = check(table)
    assert (report.status, report.samples, report.usable_samples) == (1, 10, 7)
    expected = {
        "invalid_row": "line 12: '7'",
        "missing_image": r"0\.png",
        "unreadable_image": r"1\.png is not a",
        "patient_leak": "p3 is in both test and train",
        "duplicate_leak": r"5\.png.*8\.png.*near copies",
        "blank_image": r"2\.png",
        "conflicting_grades": r"3\.png \(train, grade 3\) and 4\.png \(train, grade 4\)",
        "duplicate": r"3\.png.*4\.png.*exact copies",
        "unlisted_image": r"stray\.png",
    }
    assert list(report.messages) == list(expected)
    for kind, pattern in expected.items():
        assert re.search(pattern, report.messages[kind][0]), kind
    assert report.blocking == list(expected)[:5]
    assert f"allow: [{', '.join(report.blocking)}]" in report.stderr


def test_one_file_on_both_sides_is_a_leak_even_without_patients(tmp_path, check):
    put(tmp_path, "a.png", "b.png")
    rows = ("image,grade,split", "a.png,0,train", "A.PNG,0,test", "b.png,1,train")
    assert check(put_text(tmp_path / "t.csv", *rows)).blocking == ["duplicate_leak"]


def test_a_patient_may_share_a_name_with_their_file(tmp_path, check):
    for name in ("007", "007_2"):
        retina(name).save(tmp_path / name, "PNG")
    rows = ("image,grade,patient,split", "007,1,007,train", "007_2,1,007,test")
    assert check(put_text(tmp_path / "t.csv", *rows)).blocking == ["patient_leak"]


def test_a_folder_that_no_row_names_and_a_table_without_training_rows(tmp_path, check):
    put(tmp_path, "A/1.png", "B/1.png", "B/2.png")
    report = check(put_text(tmp_path / "t.csv", "image,grade,split", "A/1.png,0,test"))
    assert "/B holds 2 pictures" in report.messages["unlisted_image"][0]
    assert report.blocking == ["no_data"]


def test_the_contact_sheet_never_replaces_an_input(table, check):
    for path in (table, table.parent / "3.png"):
        before = path.read_bytes()
        assert (check(table, "--contact-sheet", path).status, path.read_bytes()) == (1, before)


def test_an_eye_that_loses_one_view_is_kept(tmp_path, check):
    put(tmp_path, "a.png")
    Image.new("RGB", (96, 96)).save(tmp_path / "b.png")
    report = check(put_text(tmp_path / "t.csv", "image,grade,patient,eye", "a,1,p,L", "b,1,p,L"))
    assert (report.status, report.usable_samples) == (0, 1)
    assert report.messages["missing_view"] == ["Eye p_left lacks view 2."]


def test_a_flood_of_missing_files_takes_a_few_lines_unless_all_are_asked_for(
    tmp_path, capsys, check
):
    table = put_text(tmp_path / "t.csv", "image,grade", *(f"{n}.jpg,0" for n in range(500)))
    assert main(["check", str(table)]) == 1
    out = capsys.readouterr().out
    assert "Photographs that are missing: 500 of 500" in out
    assert len(out.splitlines()) < 20
    assert [(p["kind"], p["count"]) for p in check(table).problems] == [
        *[("no_data", 1), ("missing_image", 500)]
    ]
    assert len(check(table, "--all").messages["missing_image"]) == 500


def test_options_say_how_a_table_is_meant(tmp_path, check):
    put(tmp_path / "photos", "1_left.png", "1_right.png")
    table = put_text(tmp_path / "tables/t.csv", "Foto;Befund", "1_left;R0", "1_right;R2")
    options = ["--images", tmp_path / "photos", "--grades=R0,R1,R2", r"--pattern=(?P<patient>\d+)_"]
    report = check(table, *options, "--column=image=Foto", "--column=grade=Befund")
    assert (report.status, report.grades, report.patients) == (0, [1, 0, 1], 1)
    assert "Did you mean 'grade'" in check(table, "--column=grad=Befund").stderr


def test_a_tables_encoding_can_be_named(tmp_path, check):
    put(tmp_path, "Müller é.png")
    (table := tmp_path / "t.csv").write_bytes("image,grade\nMüller é.png,2\n".encode("mac_roman"))
    assert "--encoding" in " ".join(check(table).notes)
    report = check(table, "--encoding=mac_roman")
    assert (report.status, report.usable_samples) == (0, 1)


def test_a_publishers_leak_is_reported_and_does_not_stop(tmp_path, check):
    miniatures.write_idrid(tmp_path)
    train, test = sorted(tmp_path.glob("B*/1*/*/IDRiD_001.jpg"))
    shutil.copy(test, train)
    report = check(tmp_path)
    assert (report.status, len(report.messages["duplicate_leak"])) == (0, 1)
    assert (
        "has 1 (0/0/0/1/0) eyes, where 413 (134/20/136/74/49)"
        in report.messages["count_mismatch"][0]
    )


def test_a_segmenters_photograph_in_a_test_set_is_found_in_its_dataset_and_in_others(table, check):
    ddr = table.parent / "elsewhere"
    miniatures.write_ddr(ddr)
    (leak,) = check(ddr).messages["segmenter_leak"]
    assert re.search(r"segmentation/train/image/007-9003.*DR_grading/test/007-9003", leak)

    Image.open(next(ddr.rglob("007-9010-200.jpg"))).resize((80, 80)).save(table.parent / "9.png")
    Image.open(next(ddr.rglob("007-9011-200.jpg"))).save(table.parent / "8.png")
    messages = check(table, "--against", ddr).messages
    (leak,), (shared,) = messages["segmenter_leak"], messages["shared_photograph"]
    assert re.search(r"007-9010-200\.jpg \(DDR\) would train.*/9\.png", leak)
    assert re.search(r"/8\.png.*007-9011-200\.jpg", shared)


def test_the_contact_sheet_shows_the_photographs_of_a_problem_side_by_side(table, check):
    Image.new("RGB", (96, 96), (0, 0, 255)).save(table.parent / "2.png")
    green = np.asarray(retina("x"))[..., [1, 0, 2]]
    for name in ("0.png", "5.png"):
        Image.fromarray(green).save(table.parent / name)
    check(table, "--contact-sheet", table.parent / "out/sheet.png")
    sheet = np.asarray(Image.open(table.parent / "out/sheet.png")).astype(int)
    assert (sheet == (0, 0, 255)).all(axis=2).sum() == 180**2
    columns = (sheet[..., 1] > sheet[..., 0] + 30).any(axis=0)
    assert np.count_nonzero(np.diff(columns)) == 4


@pytest.mark.parametrize(
    ("path", "message"),
    [("absent", "does not exist"), ("", "several datasets (drtid, fgadr)"), ("empty", "neither")],
)
def test_a_path_that_is_no_dataset_says_so(tmp_path, check, path, message):
    miniatures.write_drtid(tmp_path / "a")
    miniatures.write_fgadr(tmp_path / "b")
    (tmp_path / "empty").mkdir()
    report = check(tmp_path / path)
    assert report.status == 1
    assert message in report.stderr


def test_the_manual_lists_every_kind_of_problem():
    page = (REPOSITORY / "docs/own-data.md").read_text()
    assert [kind for kind in KINDS if f"`{kind}`" not in page] == []


def test_a_missing_file_is_said_to_stop_training_but_not_grading(tmp_path, capsys):
    put(tmp_path, "a.png")
    assert main(["check", str(put_text(tmp_path / "t.csv", "image,grade", "a,0", "b,2"))]) == 1
    said = capsys.readouterr().err
    assert "`fundusgraph grade` and `calibrate` do not stop" in said
    assert "cannot be trained on" in said
