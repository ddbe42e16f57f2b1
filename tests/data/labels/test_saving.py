"""One table, saved in every way that we know of, is one manifest."""

import csv
import io
import unicodedata

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fundusgraph.core.errors import DataError
from fundusgraph.data.labels import read_labels
from fundusgraph.data.manifest import Sample
from fundusgraph.data.spreadsheet import read_sheet, read_sheets
from fundusgraph.study.dataset_specs import ICDR, LabelTable

HEADER = ["image", "grade", "patient", "eye", "view", "split"]
ROWS = [
    ["img/007.jpg", "2", "007", "left", "macula", "train"],
    ["img/12e45.png", "2", "007", "left", "disc", "train"],
    ["img/Müller é, 1.JPG", "0", "70", "right", "macula", "validation"],
    ["img/v1.2.tif", "4", "12e45", "right", "disc", "test"],
]
EXPECTED = [
    Sample("007_left", "007", "train", 2, ("img/007.jpg", "img/12e45.png")),
    Sample("12e45_right", "12e45", "test", 4, (None, "img/v1.2.tif")),
    Sample("70_right", "70", "validation", 0, ("img/Müller é, 1.JPG", None)),
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clinic")
    (folder / "img").mkdir()
    for row in ROWS:
        (folder / row[0]).touch()
    return folder


def text(rows=(HEADER, *ROWS), **dialect):
    file = io.StringIO()
    csv.writer(file, **dialect).writerows(rows)
    return file.getvalue()


def changed(column, change):
    place = HEADER.index(column)
    return text([HEADER, *([*r[:place], change(r[place]), *r[place + 1 :]] for r in ROWS)])


def assert_same(path):
    manifest = read_labels(LabelTable(path))
    assert (manifest.samples, manifest.problems) == (EXPECTED, [])


WAYS = {
    "plain": text(),
    "semicolons": text(delimiter=";"),
    "tabs": text(delimiter="\t"),
    "pipes": text(delimiter="|"),
    "sep line": "sep=;\r\n" + text(delimiter=";"),
    "all quoted": text(quoting=csv.QUOTE_ALL),
    "space after a quote": text().replace('JPG",', 'JPG" ,'),
    "old Mac lines": text(lineterminator="\r"),
    "no last line end": text().rstrip(),
    "BOM": text().encode("utf-8-sig"),
    "UTF-16": text(delimiter="\t").encode("utf-16"),
    "UTF-16 without a BOM": text().encode("utf-16-le"),
    "Windows": text(delimiter=";").encode("cp1252"),
    "wrapped header": text([[*HEADER, "first; second,\nthird"], *ROWS]),
    "inches in the title": 'Screening, 5" lens\n' + text(quoting=csv.QUOTE_ALL),
    "accents apart": unicodedata.normalize("NFD", text()),
    "title rows": "Screening, 2026\nimage grades\n\n" + text(),
    "blank rows": text([[], HEADER, [], *ROWS[:2], [""] * 6, *ROWS[2:], [], []]),
    "header again": text([HEADER, *ROWS[:2], HEADER, *ROWS[2:]]),
    "padded": text([[f" {cell} " for cell in row] for row in (HEADER, *ROWS)]),
    "empty columns": text([["", *row, "", ""] for row in (HEADER, *ROWS)]),
    "pandas index": text([["", *HEADER], *([n, *row] for n, row in enumerate(ROWS))]),
    "columns reversed": text([row[::-1] for row in (HEADER, *ROWS)]),
    "capitals": text().upper(),
    "Kaggle names": text([["id_code", "diagnosis", *HEADER[2:]], *ROWS]),
    "clinic names": text(
        [["File Name", "DR level", "PatientID", "Laterality", "Field", "Set"], *ROWS]
    ),
    "further columns": text(
        [[*HEADER, "id", "label", "notes"], *([*r, 1, "x", "a\nb"] for r in ROWS)]
    ),
    "grades as 2.0": changed("grade", lambda cell: f"{cell}.0"),
    "grades as 2,0": changed("grade", lambda cell: f"{cell},0"),
    "grades as names": changed("grade", lambda cell: ICDR[int(cell)]),
    "grades as terms": changed("grade", {"0": "None", "2": "moderate NPDR", "4": "PDR"}.get),
    "grades as both": changed("grade", lambda cell: f"{cell} - {ICDR[int(cell)]}"),
    "backslashes": changed("image", lambda cell: f".\\{cell}".replace("/", "\\")),
    "no extension": changed("image", lambda cell: cell.rpartition(".")[0]),
    "bare ids": changed("image", lambda cell: cell[4:].rpartition(".")[0]),
    "jpeg for jpg": changed("image", lambda cell: cell.replace(".jpg", ".jpeg")),
    "another computer": changed("image", lambda cell: f"C:\\Users\\me\\{cell}"),
    "OD and OS": changed("eye", {"left": "OS", "right": "OD"}.get),
    "L and R": changed("eye", lambda cell: cell[0].upper()),
    "forced text": changed("patient", lambda cell: f"'{cell}"),
    "short splits": changed(
        "split", {"train": "Training", "validation": "val", "test": "TEST"}.get
    ),
}


@pytest.mark.parametrize("way", WAYS)
def test_as_text(folder, way):
    content = WAYS[way]
    (folder / "labels.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    assert_same(folder / "labels.csv")


@pytest.mark.parametrize("name", ["p\u200b0", "Иванов", "5°", "½"])
def test_a_short_utf8_table_is_never_taken_for_a_legacy_encoding(tmp_path, name):
    (tmp_path / "t.csv").write_text(f"image|patient\n0|{name}\n", encoding="utf-8")
    assert read_sheet(tmp_path / "t.csv", ["image"]).rows == [(2, ["0", name])]


def test_a_legacy_encoding_is_pointed_out_and_can_be_named(folder):
    (path := folder / "mac.csv").write_bytes(text().encode("mac_roman"))
    assert "'encoding'" in " ".join(read_labels(LabelTable(path)).notes)

    def read_as(encoding):
        (sheet,) = read_sheets(path, lambda keys: "image" in keys, "image", encoding)
        return [cells for _, cells in sheet.rows]

    assert read_as("mac_roman") == ROWS
    for wrong in ("utf-8", "no such encoding"):
        with pytest.raises(DataError, match=f"mac.csv cannot be read as '{wrong}'"):
            read_as(wrong)


def test_rows_keep_their_line_in_the_file(tmp_path):
    (tmp_path / "t.csv").write_text('Title\n\nimage,note\n\n007,"a\nb"\nNA\n')
    rows = read_sheet(tmp_path / "t.csv", ["image"]).rows
    assert rows == [(6, ["007", "a\nb"]), (7, ["NA", ""])]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'image,note\na,"one\nb,two\nc,"three"\n', "line 2: a quote is never closed"),
        (b'image,note\na,one\nb,"two', "line 3: a quote is never closed"),
        (b"image,note\na,one,two\n", "line 2: 3 cells under 2 column names"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(500), "neither text"),
        (b"", "is empty"),
    ],
)
def test_a_malformed_file_loses_no_row_silently(tmp_path, content, message):
    (tmp_path / "t.csv").write_bytes(content)
    with pytest.raises(DataError, match=message):
        read_sheet(tmp_path / "t.csv", ["image"])


@pytest.mark.parametrize(
    "way", ["plain", "second sheet", "merged", "padded numbers", "side note", "hidden copy"]
)
def test_as_a_workbook(folder, way):
    workbook = openpyxl.Workbook()
    workbook.active.append(["About this study"])
    sheet = workbook.create_sheet("labels") if way == "second sheet" else workbook.active
    first = sheet.max_row + (way != "second sheet") + 1
    for row in (HEADER, *([r[0], int(r[1]), *r[2:]] for r in ROWS)):
        sheet.append(row)
    if way == "merged":
        for column in "BCD":
            sheet.merge_cells(f"{column}{first}:{column}{first + 1}")
    if way == "padded numbers":
        for row in (first, first + 1):
            sheet[f"C{row}"], sheet[f"C{row}"].number_format = 7, "000"
    if way == "side note":
        sheet[f"J{first}"] = sheet[f"J{first + 9}"] = "ask again"
    if way == "hidden copy":
        workbook.copy_worksheet(sheet).sheet_state = "hidden"
    workbook.save(folder / "labels.xlsx")
    assert_same(folder / "labels.xlsx")


@given(rows=st.permutations(ROWS))
def test_in_any_order(folder, rows):
    (folder / "shuffled.csv").write_text(text([HEADER, *rows]), encoding="utf-8")
    assert_same(folder / "shuffled.csv")
