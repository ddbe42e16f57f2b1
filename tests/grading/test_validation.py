"""The validation report: its numbers, its groups, and what it keeps to itself."""

import base64
import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from bs4 import BeautifulSoup
from PIL import Image
from scipy.stats import binomtest
from sklearn import metrics
from sklearn.calibration import calibration_curve

from fundusgraph.core.errors import ConfigError, DataError
from fundusgraph.grading import Reading, Result
from fundusgraph.grading.cases import Case, GradingInputs
from fundusgraph.grading.intake import read_input
from fundusgraph.grading.subgroups import read_groupings
from fundusgraph.grading.validation import SEEN_COLUMN, headline, validate
from fundusgraph.grading.validation_page import write_validation
from tests.grading.conftest import phantoms_of
from tests.grading.test_explainer import opened

STORED = Path(__file__).parents[1] / "formats/v1-card/model"


@pytest.fixture(scope="module")
def grader():
    return opened(STORED)


@pytest.fixture
def report(grader, tmp_path):
    """Scores results and writes their report. Gives the scores, and the parsed page."""

    def run(results, groupings=None, misses=0):
        inputs = GradingInputs(tmp_path, [eye.case for eye in results])
        scores = validate(results, inputs, grader.models, groupings)
        write_validation(tmp_path, results, inputs, grader, scores, [], misses)
        return scores, BeautifulSoup((tmp_path / "validation.html").read_text(), "html.parser")

    return run


def eye(name, label, risk=None, status="ok"):
    """An eye of the patient whom its first letter names. Without a risk it is ungradable."""
    case = Case(name, (f"{name}.png",), name[0], label=label)
    if risk is None:
        return Result(case, "ungradable", ())
    return Result(case, status, (), (1 - risk, 0, risk, 0, 0), risk > 0.5)


def words(element):
    return " ".join(element.get_text(" ").split())


def exact(count, total):
    """A proportion as the page should print it, by SciPy."""
    low, high = binomtest(int(count), int(total)).proportion_ci(method="exact")
    return f"{count / total:.1%} ({100 * low:.1f} to {100 * high:.1f}) {count} of {total}"


def rates(ill, referred):
    tn, fp, fn, tp = metrics.confusion_matrix(ill, referred).ravel()
    return [exact(tp, tp + fn), exact(tn, tn + fp), exact(tp, tp + fp), exact(tn, tn + fn)]


def test_the_printed_numbers_agree_with_scikit_learn_and_scipy(report):
    rng = np.random.default_rng(0)
    labels = rng.integers(5, size=150)
    chances = np.exp(rng.normal(size=(150, 5)) - abs(labels[:, None] - np.arange(5)))
    chances /= chances.sum(axis=1, keepdims=True)
    grades, risk, ill = chances.argmax(axis=1), chances[:, 2:].sum(axis=1), labels >= 2
    referred = risk > 0.4
    results = [
        Result(Case(str(n), (), label=int(labels[n])), "ok", (), (*chances[n],), bool(referred[n]))
        for n in range(150)
    ]
    sites = {"north": np.arange(60), "south": np.arange(60, 150)}
    scores, page = report(results, {"site": {site: [*map(str, sites[site])] for site in sites}})

    assert [*map(words, page.select("#analyses td")[:4])] == rates(ill, referred)
    auc = metrics.roc_auc_score(ill, risk)
    kappa = metrics.cohen_kappa_score(labels, grades, weights="quadratic")
    assert [*map(words, page.select(".summary b")[4:])] == [f"{auc:.3f}", f"{kappa:.3f}"]
    rows = page.select_one(".confusion").select("tbody tr")
    matrix = [[int(cell.text) for cell in row.select("td")[:-1]] for row in rows]
    assert matrix == metrics.confusion_matrix(labels, grades).tolist()
    assert words(page.select("#agreement td")[1]) == exact((labels == grades).sum(), 150)

    drawn = [point.split(",") for point in page.select_one(".roc polyline")["points"].split()]
    assert metrics.auc(*np.array(drawn, float).T / 100) == pytest.approx(auc, abs=1e-4)
    observed, predicted = calibration_curve(ill, risk, n_bins=5)
    dots = [(dot["cx"], dot["cy"]) for dot in page.select_one(".calibration").select("circle")]
    assert np.array(dots, float) / 100 == pytest.approx(np.c_[predicted, observed], abs=1e-4)
    assert f"Brier score is {metrics.brier_score_loss(ill, risk):.3f}" in words(page)

    for row, among in zip(page.select(".groups tbody tr"), sites.values(), strict=True):
        *cells, area, agreement = map(words, row.select("td"))
        assert cells == rates(ill[among], referred[among])
        assert area.startswith(f"{metrics.roc_auc_score(ill[among], risk[among]):.3f} (0.")
        kappa = metrics.cohen_kappa_score(labels[among], grades[among], weights="quadratic")
        assert agreement.startswith(f"{kappa:.3f} (0.")
    sensitivity = scores["referral"]["graded"]["sensitivity"]
    assert scores["intervals"]["referable_sensitivity"] == sensitivity["interval"]
    assert f"the sensitivity is {metrics.recall_score(ill, referred):.1%} (" in headline(scores)
    assert "The patient is not known for 150 eyes" in words(page)


MIXED = [
    *(eye("a1", 3, 0.9), eye("a2", 2, 0.1)),
    *(eye("b1", 2, 0.2, "review"), eye("b2", 0, 0.1)),
    *(eye("c1", 4), eye("c2", 0, 0.8, "review")),
    *(eye("d1", 0), eye("d2", 1, 0.1)),
    *(eye("e1", None, 0.9), eye("e2", 0, 0.1)),
    *(eye("f1", 0, 0.1), eye("g1", 4, 0.3)),
]


def test_eyes_for_review_and_without_a_grade_enter_each_analysis_as_it_says(report):
    scores, page = report(MIXED)
    found = {
        name: [(rate["count"], rate["total"]) for rate in analysis.values()]
        for name, analysis in scores["referral"].items()
    }
    assert found == {
        "graded": [(1, 4), (4, 5), (1, 2), (4, 7)],
        "not_cleared": [(3, 5), (4, 6), (3, 5), (4, 6)],
        "without_review": [(1, 3), (4, 4), (1, 1), (4, 6)],
        "worst_case": [(1, 5), (4, 6), (1, 3), (4, 8)],
        "patients": [(3, 4), (1, 2), (3, 4), (1, 2)],
    }
    assert [words(row) for row in page.select("#outcomes tr")[2:]] == [
        "Referred 1 0 1",
        "Referred, for review 0 1 1",
        "Not referred, for review 1 0 1",
        "Cleared 2 4 6",
        "No grade 1 1 2",
        "All 5 6 11",
    ]
    assert [words(box) for box in page.select(".flow p b")] == [
        f"{count} eye{'s' * (count > 1)}" for count in (12, 1, 11, 2, 9, 2, 7)
    ]
    assert "1 of them referable Reasons: no file found, 2." in words(page.select_one(".flow"))
    assert "It cleared 2 referable eyes" in words(page.select_one("#findings"))


def test_the_worst_misses_come_first_and_are_named_by_row(report):
    def rows(misses):
        return [words(row) for row in report(MIXED, misses=misses)[1].select(".misses span")]

    assert rows(12) == ["Row 13", "Row 3", "Row 4", "Row 7"]
    assert rows(3) == ["Row 13", "Row 3", "Row 7"]
    assert rows(0) == []


def test_a_tiny_or_ungraded_group_claims_nothing(report):
    groups = {"one": ["f1"], "lost": ["c1"]}
    scores, page = report([eye("f1", 0, 0.1), eye("c1", 4)], {"site": groups})
    one, lost = ([*map(words, row.select("td"))] for row in page.select(".groups tbody tr"))
    sure, unknown = "100.0% (2.5 to 100.0) 1 of 1", "undefined 0 of 0"
    assert one == [unknown, sure, unknown, sure, "undefined", "undefined"]
    assert lost == [unknown] * 4 + ["undefined"] * 2
    assert "the sensitivity is undefined" in headline(scores)
    assert words(page).count("Too few to judge") == 2
    assert json.loads(json.dumps(scores, allow_nan=False))["by"]["site"]["lost"]["ungradable"] == 1


TABLE = """image,patient,eye,grade,Camera Model,age,note
a.png,1,left,0,Topcon,49,x
b.png,1,left,0,,49,x
c.png,1,right,2, top\u200bcon ,"50,0",x
d.png,2,left,3,Canon 10,65,x
e.png,2,right,3,Canon 2,,x
f.png,3,left,1,Canon 2,64.5,x
g.png,3,left,1,Topcon,64.5,x
h.png,3,right,4,N/A,70,x
i.png,4,right,,Zeiss,70,x
"""


@pytest.fixture
def grouped(grader, tmp_path):
    def run(*columns, table=TABLE):
        (path := tmp_path / "eyes.csv").write_text(table)
        return read_groupings(read_input(path, grader.model, Reading()), columns)

    return run


def test_eyes_are_grouped_by_text_and_by_bands(grouped):
    cameras, ages = grouped("camera model", "age:65,50").values()
    assert list(cameras.items()) == [
        ("Canon 2", ["2_right"]),
        ("Canon 10", ["2_left"]),
        ("Topcon", ["1_left", "1_right"]),
        ("(several values)", ["3_left"]),
        ("(not given)", ["3_right"]),
    ]
    assert list(ages.items()) == [
        ("under 50", ["1_left"]),
        ("50 to under 65", ["1_right", "3_left"]),
        ("65 or more", ["2_left", "3_right"]),
        ("(not given)", ["2_right"]),
    ]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ("aeg", "no column 'aeg' for --by"),
        ("Patient", "would put the ids"),
        ("image", "would put the ids"),
        ("age:old", "cuts that are no numbers"),
        ("note:3", "line 2: the note 'x' is no number"),
        ("age:50 age:60", "twice"),
    ],
)
def test_a_column_that_cannot_be_grouped_by_is_refused(grouped, columns, message):
    with pytest.raises((ConfigError, DataError), match=message):
        grouped(*columns.split())


def test_groups_need_a_table_with_grades_and_few_values(grouped, tmp_path):
    rows = "".join(f"{n}.png,{n % 5},{n}\n" for n in range(51))
    with pytest.raises(ConfigError, match="51 values of 'age', and the limit is 50"):
        grouped("age", table=f"image,grade,age\n{rows}")
    with pytest.raises(ConfigError, match="no true grades"):
        grouped("site", table="image,site\na.png,north\n")
    with pytest.raises(ConfigError, match="no table"):
        read_groupings(GradingInputs(tmp_path, [MIXED[0].case]), ["site"])


def test_the_report_is_one_file_that_names_no_patient(trained, model, command, tmp_path):
    (folder := tmp_path / "SECRET folder").mkdir()
    images = sorted(phantoms_of(trained).glob("images/*left_1.png"))
    site, lines = "<script>alert(1)</script>", ["image,patient,grade,site"]
    for n, image in enumerate([*images[:4], *images[-2:]]):
        shutil.copy(image, folder / f"SECRET-{n}.png")
        lines.append(f"SECRET-{n}.png,SECRET{n},{n % 5},{site}")
    (folder / "SECRET-empty.png").touch()
    lines += ["SECRET-empty.png,SECRET7,3,b", "SECRET-gone.png,SECRET8,3,b"]
    (table := folder / "SECRET.csv").write_text("\n".join(lines))
    result = command(shutil.copytree(model, folder / "model"), table, "--by", "site")

    text = (result.out / "validation.html").read_text()
    page = BeautifulSoup(text, "html.parser")
    assert "secret" not in text.lower()
    assert tmp_path.name not in text
    assert not page.select("script")
    assert site in words(page)
    assert all(tag["href"].startswith("data:") for tag in page.select("[href]"))
    assert page.select("img")
    for tag in page.select("[src]"):
        jpeg = base64.b64decode(tag["src"].removeprefix("data:image/jpeg;base64,"), validate=True)
        assert Image.open(io.BytesIO(jpeg)).size == (640, 640)
    for caption in page.select(".misses figcaption"):
        row = list(result.rows.values())[int(words(caption).split()[-1]) - 2]
        assert (row["referable"] == "yes") != (int(row["label"]) >= 2)
    assert "trained or calibrated on 2 of these eyes" in words(page.select_one(".notice"))
    seen = json.loads((result.out / "metrics.json").read_text())["by"][SEEN_COLUMN]
    assert [group["samples"] for group in seen.values()] == [4, 2]

    # The report of other eyes must not outlive their grades.
    assert command(model, folder / "SECRET-0.png").status == 0
    assert not (result.out / "validation.html").exists()
