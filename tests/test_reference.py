"""The scores that the README and the docs quote are those of the committed tables."""

import re

import pytest

from fundusgraph.core.csvfile import read_csv
from tests.helpers import REPOSITORY

REFERENCE = REPOSITORY / "results/reference"
INTERVAL = re.compile(r"\| \**(\d\.\d{3}) \((\d\.\d+) to (\d\.\d+)\)")


def committed(study):
    """Each score of the study with its interval."""
    rows = read_csv(REFERENCE / study / "statistics.csv")
    return [[float(row[key]) for key in ("mean", "low", "high")] for row in rows if row["low"]]


@pytest.mark.parametrize(
    ("page", "study"),
    [("README.md", "open"), ("docs/results.md", "open"), ("docs/ready.md", "ready")],
)
def test_each_quoted_score_is_a_committed_one_with_its_interval(page, study):
    quoted, scores = INTERVAL.findall((REPOSITORY / page).read_text()), committed(study)
    assert quoted
    for cell in quoted:
        digits = [len(text) - len("0.") for text in cell]
        rounded = {tuple(f"{x:.{n}f}" for x, n in zip(row, digits, strict=True)) for row in scores}
        assert cell in rounded
