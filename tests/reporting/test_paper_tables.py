"""Intervals, significance marks and the sizes of networks, in Markdown and LaTeX."""

import re
import shutil
import subprocess

import pytest

from fundusgraph.core.csvfile import read_csv
from fundusgraph.core.errors import ConfigError
from fundusgraph.core.formats import PREDICTIONS
from fundusgraph.metrics.ensembles import average_predictions
from fundusgraph.reporting.outcomes import describe_outcomes
from fundusgraph.reporting.report import write_report
from fundusgraph.reporting.significance import Statistics
from fundusgraph.reporting.summary import summarise
from tests.reporting.invented import generator, guess, invent
from tests.reporting.test_folds import with_tests
from tests.reporting.test_significance import make_study
from tests.reporting.test_tables import written

BOTH = {"intervals": True, "significance": True}
SKILLS = {"view_concat": 0.5, "mvgfdr_no1": 4, "mvgfdr": 2}
OVERFLOWING = """() => {
    document.querySelectorAll("details").forEach(part => part.open = true);
    const boxes = [...document.querySelectorAll("html, :has(> table)")];
    return boxes.filter(box => box.scrollWidth > box.clientWidth).map(box => box.innerText);
}"""


def body(markdown):
    """The cells of a Markdown table's rows, without the labels."""
    rows = [line.strip("| ").split(" | ") for line in markdown.splitlines() if line[:1] == "|"]
    return [row[1:] for row in rows[2:]]


def set_size(study, run, size):
    folder = study.layout.predictions(run)
    PREDICTIONS.write(folder, {**PREDICTIONS.read(folder), "size": size})


def test_the_intervals_and_marks_are_those_of_the_report(tmp_path):
    study = make_study(tmp_path, {"columns": ["accuracy", "log_loss"], **BOTH}, splits=5)
    listed = invent(study, SKILLS)[1].to_frame()
    _, markdown, latex = written(study)
    cells = [cell for row in body(markdown) for cell in row]
    # The weak row's accuracy is lower and its loss higher, and the strong row's are the reverse.
    assert [re.match("[▼▲]?", cell)[0] for cell in cells] == ["▼", "▲", "▲", "▼", "", ""]
    for cell, line in zip(cells, listed.itertuples(), strict=True):
        interval = f"({100 * line.low:.1f} to {100 * line.high:.1f})"
        assert cell.endswith(interval)
        assert interval in latex
    assert re.findall(r"triangle(\w+)\$\\,", latex) == ["down", "up", "up", "down"]
    for text in (markdown, latex):
        assert "In brackets are 95" in text
        assert "marks a score that is lower than that of MVGFDR, and" in text
    assert latex.isascii()


@pytest.mark.parametrize("key", [None, *BOTH])
def test_each_key_adds_only_its_own_part(tmp_path, key):
    study = make_study(tmp_path, {key: True} if key else {}, splits=1)
    invent(study, SKILLS)
    for text in written(study)[1:]:
        assert bool(re.search(r"\d to \d", text)) == ("In brackets" in text) == (key == "intervals")
        assert bool(re.search("▼|triangle", text)) == (key == "significance")
        assert ("the variation between training runs" in text) == bool(key)


def test_marks_need_a_row_to_test_against(tmp_path):
    with pytest.raises(ConfigError, match=r"table 'main'.*'proposed: mvgfdr_no1'"):
        make_study(tmp_path, {"rows": ["view_concat", "mvgfdr_no1"], "significance": True})


def test_two_splits_that_disagree_give_no_interval_anywhere(tmp_path):
    study = make_study(tmp_path, {"rows": ["view_concat", "mvgfdr"], "columns": ["qwk"], **BOTH})
    results, _ = invent(study, {})
    labels = results[0].first.predictions.test.labels
    tests = [guess(labels, [n // 2 for n in range(200)], skill, generator()) for skill in (1, 5)]
    results = [with_tests(results[0], tests), with_tests(results[1], [tests[1]] * 2)]
    write_report(study, results)
    erratic, _, steady, _ = read_csv(study.layout.statistics)
    unknown = ("low", "high", "difference_low", "difference_high", "detectable")
    assert [erratic[name] for name in unknown] == [""] * 5
    assert float(erratic["p_holm"]) > 0.05
    assert float(steady["low"]) < float(steady["mean"]) < float(steady["high"])
    page = study.layout.report.read_text()
    assert "too few splits<br>" in page
    printed = re.findall(r"(-?\d+\.\d+) to (-?\d+\.\d+)", page)
    assert 0 < max(float(high) - float(low) for low, high in printed) <= 50


def test_sizes_are_averaged_over_splits_summed_over_members_and_never_guessed(tmp_path):
    rows = ["view_concat", "mvgfdr", "mean", "mvgfdr_no1", "own"]
    models = {"mean": {"ensemble": rows[:2]}, "own": {"predictions": "own.csv"}}
    table = {"rows": rows, "columns": ["parameters", "accuracy", "multiply_adds"], **BOTH}
    study = make_study(tmp_path, table, models=models)
    invent(study, {})
    concat, ours, mean, old, _ = study.tables["main"].rows
    for split in (1, 2):
        average_predictions(study.layout, mean.runs[split][0])
        set_size(study, concat.runs[split][0], {"parameters": 13, "multiply_adds": 999_600})
        size = {"parameters": 22_060_000, "multiply_adds": split * 10**9}
        set_size(study, ours.runs[split][0], size)
        average_predictions(study.layout, mean.runs[split][0])
    set_size(study, old.runs[1][0], size)
    lines, markdown, latex = written(study)
    assert [(row[0], row[2]) for row in body(markdown)] == [
        ("13", "1.00 M"),
        *[("22.1 M", "1.50 G")] * 2,
        *[("not measured", "not measured")] * 2,
    ]
    assert [line["parameters"] for line in lines] == ["13.0", "22060000.0", "22060013.0", "", ""]
    for text in (markdown, latex):
        assert "Not measured: MVGFDR No.1 (the predictions were stored without" in text
        assert "Not measured: own (a file of predictions" in text


def test_a_table_of_sizes_alone_has_a_report(tmp_path):
    study = make_study(tmp_path, {"columns": ["parameters"], **BOTH})
    write_report(study, invent(study, {})[0])
    assert study.layout.report.read_text().count('data-label="Params">not measured') == 3
    assert body(written(study)[1]) == [["not measured"]] * 3


@pytest.mark.parametrize(
    ("metric", "heading", "sign"), [("qwk", "QWK", 1), ("log_loss", "Log loss", -1)]
)
def test_the_summary_names_the_leader_its_lead_and_what_the_tests_find(
    tmp_path, metric, heading, sign
):
    rows = ["view_concat", "mvgfdr_no1", "mvgfdr_no2", "mvgfdr"]
    study = make_study(tmp_path, {"rows": rows, "columns": [metric]}, splits=5)
    results, _ = invent(study, SKILLS | {"mvgfdr_no2": 2})
    tests = [run.predictions.test for run in results[3].splits.values()]
    results[2] = with_tests(results[2], tests[::-1])
    spec, statistics = study.tables["main"], Statistics(study.tables.values(), results)
    (outcome,) = describe_outcomes(summarise(spec, results, statistics), statistics)
    weak, strong, _, ours = (100 * result.mean_and_sd(metric)[0] for result in results)
    low, high = (100 * end for end in statistics.interval(results[1].row, metric))
    assert outcome.text == (
        f"“MVGFDR No.1” leads in {heading} with {strong:.2f} ({low:.1f} to {high:.1f}), "
        f"and is {sign * (round(strong, 2) - round(ours, 2)):.2f} ahead of “MVGFDR No.2”. "
        f"Paired tests put MVGFDR ahead of “View concatenation” (by {sign * (ours - weak):.2f}), "
        f"and behind “MVGFDR No.1” (by {sign * (strong - ours):.2f}), "
        "and cannot tell it from “MVGFDR No.2”."
    )


def test_the_summary_owns_up_to_a_tie_and_to_the_lack_of_a_test(tmp_path):
    study = make_study(tmp_path, {"rows": ["view_concat", "mvgfdr"], "proposed": None})
    results, statistics = invent(study, {"view_concat": 50, "mvgfdr": 50})
    (outcome,) = describe_outcomes(summarise(study.tables["main"], results, statistics), statistics)
    assert outcome.text == (
        "“View concatenation” and MVGFDR tie for the best QWK, at 100.00. "
        "No paired test compares these scores."
    )


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_a_wide_table_with_intervals_and_marks_compiles_within_the_page(tmp_path):
    columns = [f"{name}_{grade}" for name in ("f1", "auc", "precision") for grade in range(3)]
    table = {"caption": 'The "best"', "columns": ["parameters", *columns], **BOTH}
    study = make_study(tmp_path, table)
    invent(study, SKILLS)
    latex = written(study)[2]
    assert 'The ``best"' in latex
    preamble = r"\documentclass{article}\usepackage{booktabs,graphicx}"
    (tmp_path / "t.tex").write_text(rf"{preamble}\begin{{document}}{latex}\end{{document}}")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "t.tex"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
    assert "Overfull" not in result.stdout


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_no_table_of_the_report_scrolls_on_a_desktop_or_a_phone(tmp_path):
    from playwright.sync_api import sync_playwright

    columns = [
        f"{name}_{grade}" for name in ("precision", "sensitivity", "f1") for grade in range(5)
    ]
    study = make_study(tmp_path, {"columns": columns})
    write_report(study, invent(study, SKILLS)[0])
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(study.layout.report.as_uri())
        for width, has_headings in ((1300, True), (390, False)):
            page.set_viewport_size({"width": width, "height": 900})
            assert page.evaluate(OVERFLOWING) == []
            assert page.locator("#table-main + div thead").is_visible() == has_headings
