import pytest
from hypothesis import given
from hypothesis import strategies as st

from fundusgraph.core.csvfile import read_csv, write_csv
from fundusgraph.core.errors import FormatError

TEXT = st.text("=+-@'\",;\t\r\n aé007")


@given(rows=st.lists(st.tuples(TEXT, TEXT)))
def test_any_text_comes_back_as_it_was(tmp_path_factory, rows):
    path = tmp_path_factory.mktemp("csv") / "t.csv"
    write_csv(path, ["a", "b"], rows)
    assert [(row["a"], row["b"]) for row in read_csv(path)] == rows


def test_a_spreadsheet_sees_formulas_as_text_and_numbers_as_numbers(tmp_path):
    write_csv(tmp_path / "t.csv", ["a", "b", "c"], [["=1+1", -0.5, None]])
    assert (tmp_path / "t.csv").read_text().splitlines()[1] == "'=1+1,-0.5,"


def test_a_cut_row_is_not_taken_for_whole(tmp_path):
    (tmp_path / "t.csv").write_text("a,b\n1,2\n3")
    with pytest.raises(FormatError, match="line 3"):
        list(read_csv(tmp_path / "t.csv"))
