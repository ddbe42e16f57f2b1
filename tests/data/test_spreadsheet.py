import pytest

from fundusgraph.data.spreadsheet import read_sheet


@pytest.mark.parametrize(
    "text",
    ["image,grade\na.png,2" + "," * 5000 + "\n", 'Our 12" prints\nimage,grade\n"a.png",2\n'],
    ids=["empty cells after a row", "a lone quote in the title"],
)
def test_what_surrounds_a_table_does_not_hide_it(tmp_path, text):
    (path := tmp_path / "labels.csv").write_text(text)
    records = read_sheet(path, ("image", "grade")).records("image", "grade")
    assert [list(cells) for _, cells in records] == [["a.png", "2"]]
