"""What a table's rows mean, and what is said when that is unclear."""

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fundusgraph.core.errors import ConfigError, DataError
from fundusgraph.data.labels import read_labels
from fundusgraph.data.labels.scale import GradeScale, NoGrade
from fundusgraph.study.dataset_specs import ICDR, LabelTable
from tests.miniatures import put_text


@pytest.fixture
def read(tmp_path):
    def write_and_read(*lines, files=(), grades=ICDR, **settings):
        for name in files:
            put_text(tmp_path / name)
        return read_labels(LabelTable(put_text(tmp_path / "t.csv", *lines), **settings), grades)

    return write_and_read


def eyes(manifest):
    return {sample.id: (sample.grade, *sample.images) for sample in manifest.samples}


def kinds(manifest):
    return [problem.kind for problem in manifest.problems]


@pytest.mark.parametrize(
    ("cells", "meaning"),
    [
        (["0", "0.0", "-0", "No_DR", "no apparent retinopathy", "Normal", "Grade 0"], 0),
        (["3", "3,0", "severe", "Severe NPDR", "Severe non-proliferative DR", "Severe (3)"], 3),
        (
            [
                "Proliferate_DR",
                "proliferative diabetic retinopathy",
                "4: PDR",
                "Proliferative (PDR)",
            ],
            4,
        ),
        (["Grade 2 - Moderate", "2-Moderate", "2. moderate", "2 (Moderate)"], 2),
        (
            ["Ungradable", "UNGRADEABLE", "not gradable", "U", "Ungradable - cataract"],
            NoGrade.UNGRADABLE,
        ),
        (["", "NA", "n/a", "#N/A", "NaN", "-", "?"], NoGrade.BLANK),
        (["5", "-1", "2.5", "1-2", "2+", "2?", "200%", "NPDR", "3 - Mild", "yes"], NoGrade.UNKNOWN),
    ],
)
def test_the_clinical_scale(cells, meaning):
    assert {cell: GradeScale(ICDR, {}).read(cell) for cell in cells} == dict.fromkeys(
        cells, meaning
    )


def test_other_scales():
    assert [GradeScale("12345", {}).read(cell) for cell in ("1", "5.0", "0")] == [
        0,
        4,
        NoGrade.UNKNOWN,
    ]
    named = GradeScale(["R0", "R1", "R2"], {"R3a": "R2", "9": "ungradable", "10": 0})
    assert [named.read(cell) for cell in ("r1", "R3A", "9", "10", "Mild")] == [
        *(1, 2, NoGrade.UNGRADABLE, 0, NoGrade.UNKNOWN)
    ]
    assert GradeScale(["R1", "R2"], {}).read("1") is NoGrade.UNKNOWN
    assert [GradeScale(ICDR, {"1": 0, "2": 1}).read(cell) for cell in "012"] == [
        NoGrade.UNKNOWN,
        0,
        1,
    ]
    assert [GradeScale(ICDR, {"5": "ungradable"}).read(cell) for cell in "45"] == [
        4,
        NoGrade.UNGRADABLE,
    ]
    with pytest.raises(ConfigError, match="gives '9' the grade 'R7'"):
        GradeScale(["R0", "R1"], {"9": "R7"})


@given(st.text(max_size=12))
def test_any_cell_has_a_reading(cell):
    assert GradeScale(ICDR, {}).read(cell) in (*range(5), *NoGrade)


def test_a_row_without_a_usable_grade_is_listed_and_is_never_grade_0(read):
    manifest = read("image,grade", "a,1", "b,", "c,ungradable", "d,None", "e,5", ",2", "Total,8")
    assert eyes(manifest) == {"a": (1, "a")}
    assert kinds(manifest) == [
        *("ungraded", "ungradable", "ungraded", "invalid_row", "invalid_row", "ungraded")
    ]
    assert "t.csv, line 6: '5' is not a grade" in manifest.problems[3].message


def test_visits_are_separate_samples_of_one_patient(read):
    manifest = read("image,grade,patient,eye,visit", "a,0,P1,L,2025", "b,2,p\u200b1,left,2026")
    assert eyes(manifest) == {"p1_left_2025": (0, "a"), "p1_left_2026": (2, "b")}
    assert {sample.patient for sample in manifest.samples} == {"p1"}


def test_conflicting_grades_leave_the_eye_out_unless_the_worst_is_asked_for(read):
    lines = ("image,grade,patient,eye", "x10,0,1,L", "x9,2,1,L", "c,1,1,R")
    manifest = read(*lines)
    assert eyes(manifest) == {"1_right": (1, "c")}
    assert "0 (x10, line 2), 2 (x9, line 3)" in manifest.problems[0].message
    assert eyes(read(*lines, eye_grade="worst"))["1_left"] == (2, "x9", "x10")


def test_repeated_rows_count_once_and_retakes_are_listed(read):
    manifest = read("image,grade,patient,eye,view", "b,1,1,L,1", "a,1,1,L,1", "a,1,1,L,1")
    assert eyes(manifest) == {"1_left": (1, "a")}
    assert kinds(manifest) == ["repeated_row", "extra_photograph"]


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (["image,grade,eye", "a,0,L", "b,1,L"], [("a", 1), ("b", 1)]),
        (["image,grade,patient", "a,0,p", "b,1,p"], [("p", 1), ("p", 1)]),
        (["image,grade,patient,view", "a,1,p,1", "b,1,p,2"], [("p", 2)]),
        (
            ["image,grade,eye id", "a,0,x", "b,0,x", "c,0,y", "d,0,z"],
            [("x", 2), ("y", 1), ("z", 1)],
        ),
        (["image,grade,eye", "a,0,0", "b,0,0", "c,0,1", "d,0,9"], [(name, 1) for name in "abcd"]),
        (["image,grade,ID", "a,0,p", "b,1,p"], [("p", 1), ("p", 1)]),
        (
            ["image,grade,patient,eye", "a,0,Jo  Müller,Left (OS)", "b,0,jo\xa0Mu\u0308ller,O.S."],
            [("jo müller", 2)],
        ),
        (
            [
                "image,grade,patient,eye,date",
                "a,0,p,L,2026-01-05 10:01",
                "b,0,p,L,2026-01-05 10:02",
            ],
            [("p", 2)],
        ),
        (["image,grade,patient", "a,0,Sum"], [("sum", 1)]),
        (["image,grade,patient,eye", "a,0,,", "b,0,,"], [("a", 1), ("b", 1)]),
    ],
)
def test_photographs_are_joined_only_where_the_table_says_so(read, lines, expected):
    samples = read(*lines).samples
    assert [(s.patient, sum(map(bool, s.images))) for s in samples] == expected


def test_patients_in_file_names_are_pointed_out_and_can_be_used(read):
    lines = ("image,level", "10_left,0", "10_right,1")
    assert "'pattern'" in read(*lines).notes[-1]
    manifest = read(*lines, "odd,1", pattern=r"(?P<patient>\d+)_(?P<eye>left|right)")
    assert [sample.patient for sample in manifest.samples] == ["10", "10"]
    assert kinds(manifest) == ["invalid_row"]


@pytest.mark.parametrize(
    ("row", "why"),
    [
        ("b,0,,train", "names no patient"),
        ("b,0,1.23457E+11,train", "has rounded"),
        ("b,0,2,fold 3", "is not train"),
    ],
)
def test_a_row_that_could_leak_is_not_guessed_at(read, row, why):
    manifest = read("image,grade,patient,split", "a,0,1,test", row)
    assert kinds(manifest) == ["invalid_row"]
    assert why in manifest.problems[0].message


def test_ids_that_may_be_one_person_are_pointed_out_and_count_as_a_leak_across_a_split(read):
    rows = ("a,0,017,train", "b,0,17,test", "c,0,P 2,train", "d,0,p2,train", "e,0,1_7,test")
    manifest = read("image,grade,patient,cohort", *rows)
    assert len({sample.patient for sample in manifest.samples}) == 5
    assert kinds(manifest) == ["patient_leak", "similar_patients"]


def test_among_sides_any_other_eye_is_a_fault(read):
    assert kinds(read("image,grade,patient,eye", "a,0,1,L", "b,0,1,R", "c,0,2,OU")) == [
        "invalid_row"
    ]


def test_two_paths_from_another_computer_do_not_share_a_file(read):
    manifest = read("image,grade", r"C:\p1\a.jpg,0", r"C:\p2\a.jpg,0", files=["a.jpg"])
    assert manifest.images == ["C:/p1/a.jpg", "C:/p2/a.jpg"]


def test_a_formula_without_a_value_is_not_a_blank(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["image", "grade", "patient"])
    workbook.active.append(["a", 1, "=LEFT(A2,1)"])
    workbook.save(tmp_path / "t.xlsx")
    with pytest.raises(DataError, match="cell C2 has no value"):
        read_labels(LabelTable(tmp_path / "t.xlsx"))


def test_a_name_never_matches_another_folders_file_or_another_format(read):
    manifest = read("image,grade", "p2/left.jpg,0", "a.jpg,0", files=["p1/left.jpg", "masks/a.png"])
    assert manifest.images == ["a.jpg", "p2/left.jpg"]


def test_a_name_that_fits_two_files_says_so_and_images_settles_it(read, tmp_path):
    lines, files = ("image,grade", "a,0"), ["masks/a.png", "photos/a.jpg"]
    assert "could be masks/a.png or photos/a.jpg" in read(*lines, files=files).problems[0].message
    assert read(*lines, images=tmp_path / "photos").images == ["a.jpg"]


def test_ids_that_a_spreadsheet_made_into_numbers_are_found_unless_taken(read):
    files = ["007.jpg", "12e45.jpg", "08.jpg"]
    manifest = read("image,grade", "7,0", "1.2E+46,1", "08,2", "8,3", files=files)
    assert [s[1] for s in sorted(eyes(manifest).values())] == [
        "007.jpg",
        "12e45.jpg",
        "08.jpg",
        "8",
    ]
    assert kinds(manifest) == ["id_read_as_number"] * 2


@pytest.mark.parametrize(
    ("lines", "why"),
    [
        (["image,level,diagnosis", "a,1,2"], "could be in the column 'level' or 'diagnosis'"),
        (["image,DR,label", "a,3,1"], "could be in the column 'dr' or 'label'"),
        (["image,grade", "a,1", '"b,1', "c,1"], "line 3.*never closed"),
        (["image,grade,Grade", "a,1,2"], "more than one column 'grade'"),
        (["image,grade,patient,view", "a,1,p,1", "b,1,p,1", "c,1,p,2"], "lines 2 and 3"),
        (["image,score", "a,1"], "no header with: image and grade"),
        (["a.jpg,1"], "no header with"),
        (["Grades;;", "Foto;Stufe;Alter", "Jo Doe, left.jpg;1;45,5"], "be 'Foto;Stufe;Alter'"),
        (["Foto,Stufe", '"Doe, Jo, left.jpg",1'], "grade=NAME.*be 'Foto,Stufe'"),
        (["image,grade"], "no rows"),
    ],
)
def test_an_ambiguous_table_says_why(read, lines, why):
    with pytest.raises(DataError, match=f"t.csv.*{why}"):
        read(*lines)


def test_columns_can_be_named_or_ignored(read):
    columns = {"image": "Foto", "grade": "Level", "split": ""}
    manifest = read("Foto,level,diagnosis,split", "a,1,2,fold 3", columns=columns)
    assert eyes(manifest) == {"a": (1, "a")}
    assert manifest.notes[1] == "Columns not read, or blank: diagnosis, split."


def test_two_sheets_of_labels_must_be_chosen_from(tmp_path):
    workbook = openpyxl.Workbook()
    for grade, name in enumerate(("First", "Second")):
        sheet = workbook.create_sheet(name)
        sheet.append(["image", "grade"])
        sheet.append(["a", grade])
    workbook.save(tmp_path / "t.xlsx")
    with pytest.raises(DataError, match="'First', 'Second' all hold labels"):
        read_labels(LabelTable(tmp_path / "t.xlsx"))
    assert eyes(read_labels(LabelTable(tmp_path / "t.xlsx", sheet="second"))) == {"a": (1, "a")}


@given(
    rows=st.lists(
        st.tuples(*map(st.sampled_from, (["0", "1", "", "x"], ["p", "q", ""], "LR", "12"))),
        min_size=1,
        max_size=12,
    )
)
def test_every_row_is_used_or_listed(tmp_path_factory, rows):
    folder = tmp_path_factory.mktemp("table")
    lines = [",".join([put_text(folder / f"{n}.jpg").name, *row]) for n, row in enumerate(rows)]
    manifest = read_labels(
        LabelTable(put_text(folder / "t", "image,grade,patient,eye,view", *lines))
    )
    listed = [image for problem in manifest.problems for image in problem.images]
    assert sorted([*manifest.images, *listed]) == sorted(f"{n}.jpg" for n in range(len(rows)))
