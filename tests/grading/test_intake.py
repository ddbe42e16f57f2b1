import re
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fundusgraph.core.errors import FundusgraphError
from fundusgraph.grading.intake import Reading, read_input
from fundusgraph.grading.names import group_by_name
from fundusgraph.grading.trained import open_models
from fundusgraph.grading.views import ViewOrder
from tests.helpers import write_deepdrid


def grouped(*names, pattern=None, views=2):
    return {case.id: case.images for case in group_by_name(names, pattern, ViewOrder(views))[0]}


@pytest.mark.parametrize(
    ("eye", "names"),
    [
        ("12_left", ("12_l1.jpg", "12_l2.JPG")),
        ("12_left", (None, "12_l2.jpg")),
        ("21_0758_left", ("21_0758_left_05.jpg", "21_0758_left_06.jpg", "21_0758_left_08.jpg")),
        ("10_right", ("10_right.jpeg",)),
        ("Jo Doe_right", ("Jo Doe OD macula.png", "Jo Doe OD disc.png")),
        ("Jo Doe_right", (None, "Jo Doe - RE - optic disc.png")),
        ("a/p7_left", ("a/p7/OS_1.tif", "a/p7/os_2.tif")),
        ("DOE_right", ("doe_OD_1.png", "DOE_OD_2.png")),
        ("p7_left", ("p7-L-field1.tif", "p7-L-field2.tif")),
        ("p7_left", ("p7_left.png", "p7_left (2).png")),
    ],
)
def test_names_that_give_an_eye(eye, names):
    assert grouped(*filter(None, reversed(names))) == {eye: names}


@pytest.mark.parametrize(
    "names",
    [
        ("IDRiD_001.jpg", "IDRiD_002.jpg"),
        ("left/1.jpg", "left/2.jpg"),
        ("all/left/1.jpg", "all/left/2.jpg"),
        ("left_1.jpg", "left_2.jpg"),
        ("p1_left_20240101.jpg", "p1_left_20250101.jpg"),
        ("p1_left_before.jpg", "p1_left_after.jpg"),
        ("12_OD_macula_2021.png", "12_OD_macula_2024.png"),
        ("12_OD_21.png", "12_OD_24.png"),
        ("mild/left_1.png", "mild/left_2.png", "mild/left_7.png"),
        ("normal1.jpg", "normal2.jpg"),
        tuple(f"scan_left_{n}.jpg" for n in range(17)),
    ],
    ids=lambda names: names[0],
)
def test_names_that_may_be_of_different_eyes_stay_apart(names):
    assert grouped(*names) == {name: (name,) for name in names}


def test_one_name_in_two_folders_is_two_eyes():
    assert list(grouped("2024/1_l1.jpg", "2025/1_l2.jpg")) == ["2024/1_left", "2025/1_left"]


def test_a_pattern_reads_other_names():
    names = ("7/a/R/2.png", "7/a/R/1.png", "7/b/R/1.png", "logo.png")
    pattern = r"(?P<patient>\d+)/(?P<visit>\w)/(?P<eye>\w)/(?P<view>\d)"
    assert grouped(*names, pattern=pattern) == {
        "7_right_a": names[1::-1],
        "7_right_b": names[2:3],
        "logo.png": names[3:],
    }


@given(
    st.lists(
        st.tuples(st.sampled_from(["", "1", "2", "7", "disc", "x"]), st.sampled_from("abcdef")),
        min_size=1,
    )
)
def test_each_photograph_gets_one_slot_whatever_their_order(photographs):
    slots, _ = ViewOrder(2).arrange(photographs)
    assert sorted(filter(None, slots)) == sorted({image for _, image in photographs})
    assert ViewOrder(2).arrange(reversed(photographs))[0] == slots


@pytest.mark.parametrize(
    ("views", "slots"),
    [
        (["field2", "field1"], "ba"),
        (["disc", "fovea"], "ba"),
        (["optic disc"], "-a"),
        (["y", "x"], "ba"),
        (["1", "external"], "a-b"),
        (["1", "1"], "a-b"),
        (["2", ""], "ba"),
    ],
)
def test_no_photograph_passes_for_another_view(views, slots):
    placed, doubts = ViewOrder(2).arrange(zip(views, "ab", strict=False))
    assert "".join(image or "-" for image in placed) == slots
    assert bool(doubts) == (len(set(views)) < len(views))


@pytest.fixture
def read(model, tmp_path):
    def run(text, view_names=None, **options):
        (tmp_path / "eyes.csv").write_text(text)
        (trained,) = open_models([model])
        if view_names:
            data = {**trained.card["data"], "view_names": view_names}
            trained = replace(trained, card={**trained.card, "data": data})
        inputs = read_input(tmp_path / "eyes.csv", trained, Reading(**options))
        return {case.id: case for case in inputs.cases}

    return run


def test_a_table_needs_only_its_photographs(read):
    cases = read("File name\nb.png\na.png\n")
    assert [(case.id, case.images, case.label) for case in cases.values()] == [
        ("b.png", ("b.png",), None),
        ("a.png", ("a.png",), None),
    ]


def test_a_table_gives_eyes_visits_views_and_labels(read):
    cases = read(
        "image;Patient ID;eye;visit;view;grade\n"
        "b.png;AB7;OD;1;2;Moderate\na.png;ab7;R;1;1;2\nc.png;AB7;OD;2;2;\nd.png;AB7;OS;1;1;ungradable\n"
    )
    assert {name: (case.images, case.patient, case.label) for name, case in cases.items()} == {
        "AB7_right_1": (("a.png", "b.png"), "AB7", 2),
        "AB7_right_2": ((None, "c.png"), "AB7", None),
        "AB7_left_1": (("d.png",), "AB7", None),
    }


def test_views_take_the_slots_that_the_model_learnt(read):
    table = "image,patient,eye,view\na.png,1,L,Nasal\n"
    assert read(table, ["macula", "nasal"])["1_left"].images == (None, "a.png")
    assert read(table + "b.png,1,L,macula\n", ["1", "2"])["1_left"].images[0] == "b.png"


def test_a_view_may_count_from_zero_or_name_its_side(read):
    assert read("image,patient,eye,view\na,1,L,0\nb,1,R,1\n")["1_right"].images == (None, "b")
    cases = read("image,patient,view\na,1,OD disc\nb,1,OS disc\nc,1,OD macula\n")
    assert {name: case.images for name, case in cases.items()} == {
        "1_right": ("c", "a"),
        "1_left": (None, "b"),
    }


def test_a_folder_says_what_it_passes_over(model, tmp_path):
    folder = tmp_path / "photos"
    (folder / "old/pictures").mkdir(parents=True)
    for name in ("a.jfif", "README", "old/grading.json", "old/pictures/eye-1-1.jpg"):
        (folder / name).touch()
    (folder / "1.2.840").write_bytes(bytes(128) + b"DICM")
    (folder / "loop.png").symlink_to("loop.png")
    inputs = read_input(folder, open_models([model])[0], Reading())
    assert [case.id for case in inputs.cases] == ["1.2.840", "a.jfif", "loop.png"]
    assert inputs.notes == ["Files that are not pictures, and are passed over: 2, such as README."]


def test_no_faulty_row_is_lost(read):
    cases = read(
        "image,patient,eye,view,grade\n"
        "a.png,1,L,1,1\nb.png,1,L,1,3\nc.png,,L,1,0\nd.png,2,both,1,0\n,3,R,1,0\ne.png,4,R,1,7\n"
    )
    assert list(cases) == ["1_left", "c.png", "d.png", "line 6", "4_right"]
    assert (cases["1_left"].images, cases["1_left"].label) == (("a.png", None, "b.png"), 3)
    assert [case.patient for case in cases.values()] == ["1", "", "2", "3", "4"]
    assert "the worst is its label" in cases["1_left"].notes[0]
    assert cases["c.png"].notes == ("Line 4 is graded by itself, as it names no patient.",)
    assert "names no photograph" in cases["line 6"].fault
    assert cases["4_right"].label is None
    assert "'7' is not on the scale" in cases["4_right"].notes[0]


def test_a_subset_and_separate_photographs(read):
    table = (
        "image,patient,eye,split,grade\na.png,1,L,Testing,2\nb.png,1,L,test,4\nc.png,2,L,train,0\n"
    )
    assert list(read(table, subset="test")) == ["1_left"]
    apart = read(table, subset="test", separate=True)
    assert [(case.id, case.patient, case.label) for case in apart.values()] == [
        ("a.png", "1", 2),
        ("b.png", "1", 4),
    ]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("image\n", {}, "a header and no rows"),
        ("a,b\n1,2\n", {}, "no header with: image"),
        ("image\na.png\n", {"subset": "test"}, "no column 'split'"),
        ("image,split\na.png,train\n", {"subset": "test"}, "Choose from: train"),
        ("image\na.png\n", {"pattern": "(?P<person>.)"}, "unknown group"),
        ("image\na.png\n", {"columns": {"grde": "x"}}, "Did you mean 'grade'"),
    ],
)
def test_a_table_that_cannot_be_read_says_why(read, text, options, message):
    with pytest.raises(FundusgraphError, match=message):
        read(text, **options)


def test_a_public_dataset_brings_its_eyes_and_grades(model, tmp_path):
    folder = write_deepdrid(tmp_path / "D", {1: (0, 2)}, {2: (4, 1), 3: (0, 0)})
    for file in folder.rglob("3_*.jpg"):
        file.unlink()
    inputs = read_input(folder, open_models([model])[0], Reading(subset="validation"))
    assert [(case.id, case.patient, case.label) for case in inputs.cases] == [
        ("2_l", "2", 4),
        ("2_r", "2", 1),
    ]
    assert "2 have no photograph" in inputs.notes[1]


@pytest.mark.parametrize(
    ("columns", "advised"),
    [
        ({}, ["grade=final_grade", "eye=which_one"]),
        ({"grade": "Final grade"}, ["eye=which_one"]),
        ({"grade": "", "eye": ""}, []),
    ],
)
def test_unread_columns_of_grades_and_of_sides_are_pointed_out(model, tmp_path, columns, advised):
    table = tmp_path / "eyes.csv"
    table.write_text(
        "image,patient,Address,Which one,Final grade\na.png,1,x,OS,PDR\nb.png,1,x,OD,No DR\n"
    )
    notes = read_input(table, open_models([model])[0], Reading(columns=columns)).notes
    assert re.findall(r"--column (\w+=\w+)", " ".join(notes)) == advised
