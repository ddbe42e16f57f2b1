"""What the shipped demo must show. Run `make demo` first."""

import os
import statistics
from pathlib import Path

import pytest

from fundusgraph.core.csvfile import read_csv


@pytest.fixture(scope="module")
def demo():
    if not os.environ.get("FUNDUSGRAPH_DEMO"):
        pytest.skip("set FUNDUSGRAPH_DEMO to the results folder of a finished demo")
    return Path(os.environ["FUNDUSGRAPH_DEMO"]) / "demo"


def test_mvgfdr_learns_and_beats_the_best_single_view(demo):
    rows = [row for row in read_csv(demo / "metrics.csv") if row["metric"] == "qwk"]
    rows = [row for row in rows if row["dataset"] == "phantom"]
    ours, single = (
        [float(row["value"]) for row in rows if row["model"] == model]
        for model in ("mvgfdr", "single_view")
    )
    assert len(ours) == len(single) == 5
    assert min(ours) > 0.6
    assert statistics.mean(ours) > statistics.mean(single) + 0.1


def values(demo, model, metric):
    rows = read_csv(demo / "metrics.csv")
    return [float(row["value"]) for row in rows if (row["model"], row["metric"]) == (model, metric)]


def test_paragraph_learns(demo):
    assert len(values(demo, "paragraph", "qwk")) == 5
    assert min(values(demo, "paragraph", "qwk")) > 0.7


def test_deleting_the_top_lesions_changes_the_grade_faster_than_deleting_at_random(demo):
    gaps = values(demo, "paragraph", "deletion_gap_auc_fused_annotated")
    assert len(gaps) == 5
    assert min(gaps) > 0
