import io
import json
import zipfile

import openpyxl
import pytest

from fundusgraph.cli import main

PLAIN = "id,label,p0,p1\né1,0,0.9,0.1\né2,0,0.4,0.6\né3,1,0.5,0.5\né4,1,0.2,0.8\n"


@pytest.fixture
def run(tmp_path, capsys):
    def run(content, *options):
        path = tmp_path / "my table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return main(["metrics", str(path), *options]), *capsys.readouterr()

    return run


@pytest.mark.parametrize(
    "content",
    [
        PLAIN,
        PLAIN.encode("utf-8-sig"),
        PLAIN.encode("cp1252"),
        PLAIN.replace(",", "\t").encode("utf-16"),
        PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r"),
        PLAIN.replace(",", ";").replace(".", ","),
        PLAIN.replace(",", ", ").replace("label", "Label"),
        PLAIN.replace(",0,", ",0.0,").replace("0.9,0.1", "90%,10%"),
        "Results, by label\n\n".replace("label", "eye") + PLAIN.replace("é3", ",,,\né3"),
        "sep=;\n" + PLAIN.replace(",", ";"),
        PLAIN.replace("é3", "id,label,p0,p1\né3"),
    ],
)
def test_a_table_scores_the_same_however_it_was_saved(run, content):
    status, out, _ = run(content, "--grades=2", "--json")
    shown = json.loads(out)
    assert (status, shown["confusion"], shown["auc_macro"]) == (0, [[1, 1], [1, 1]], 0.75)


def test_a_workbook_is_read_from_the_sheet_that_has_the_table(run, tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Notes"])
    sheet = workbook.create_sheet()
    for row in (["label", "prediction"], [4, 4.0], [1, 2]):
        sheet.append(row)
    workbook.save(tmp_path / "w.xlsx")
    assert json.loads(run((tmp_path / "w.xlsx").read_bytes(), "--json")[1])["accuracy"] == 0.5


@pytest.mark.parametrize("part", ["xl/workbook.xml", "xl/worksheets/sheet1.xml"])
def test_a_damaged_workbook_is_refused(run, part):
    whole, cut = io.BytesIO(), io.BytesIO()
    workbook = openpyxl.Workbook()
    for row in [["label", "prediction"], *[[1, 1]] * 2000]:
        workbook.active.append(row)
    workbook.save(whole)
    with zipfile.ZipFile(whole) as source, zipfile.ZipFile(cut, "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name)[: -200 if name == part else None])
    status, _, err = run(cut.getvalue())
    assert status == 1
    assert "not an xlsx workbook" in err


def test_plain_output_shows_undefined_values_and_what_a_mean_covers(run):
    status, out, _ = run("label,prediction\n0,0\n0,1\n1,1\n1,4\n4,4\n4,1\n")
    lines = [" ".join(line.split()) for line in out.splitlines()]
    assert status == 0
    assert {"qwk 0.4124", "auc_macro n/a", "f1_macro 0.5222 (over grades 0, 1, 4)"} <= set(lines)


def test_a_stated_prediction_outranks_the_most_probable_grade(run):
    shown = json.loads(
        run("label,prediction,p0,p1\n1,1,.6,.4\n0,0,.9,.1\n", "--grades=2", "--json")[1]
    )
    assert (shown["accuracy"], shown["auc_macro"]) == (1, 1)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("label,prediction\n", "no rows"),
        ("truth,guess\n1,1\n", "no header with: label"),
        ("label,guess\n1,1\n", "neither 'prediction' nor p0"),
        ("label,label,prediction\n1,2,1\n", "more than one column 'label'"),
        ("label,prediction\n1,1\n5,1\n", "line 3: label '5' is not a grade"),
        ("label,prediction\n1,\n", "line 2: prediction '' is not a grade"),
        ("label,prediction\n1,1.5\n", "'1.5' is not a grade"),
        ("label,prediction\n1,1,0\n", "3 cells under 2 column names"),
        ('label,prediction,note\n1,1,"open\n2,0,x\n', "quote"),
        ("label,p0,p1\n1,0.5,0.5\n", "--grades"),
        ("label,p0,p1,p2,p3,p4\n1,2.5,-1,0,0,0\n", "not all numbers from 0 to 1"),
        ("label,p0,p1,p2,p3,p4\n1,nan,1,0,0,0\n", "not all numbers from 0 to 1"),
        ("label,p0,p1,p2,p3,p4\n1,.5,.5,.5,0,0\n", "sum to 1.500"),
        (b"PK\x03\x04 cut short", "not an xlsx workbook"),
    ],
)
def test_an_unusable_table_is_named_with_the_cause(run, content, cause):
    status, out, err = run(content, "--json")
    assert (status, out) == (1, "")
    assert "my table.csv" in err
    assert cause in err


def test_a_missing_file_exits_with_1_and_wrong_usage_with_2(tmp_path):
    assert main(["metrics", str(tmp_path / "absent.csv")]) == 1
    with pytest.raises(SystemExit, match="2"):
        main(["metrics"])
