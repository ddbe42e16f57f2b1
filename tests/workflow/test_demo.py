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
    rows = [row for row in rows if row["dataset"] == row["test_dataset"] == "phantom"]
    ours, single = (
        [float(row["value"]) for row in rows if row["model"] == model]
        for model in ("mvgfdr", "single_view")
    )
    assert (len(ours), len(single)) == (5, 2)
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


def test_all_nine_tables_are_filled_and_all_eight_figures_drawn(demo):
    tables = [f"mvgfdr_table{n}" for n in range(1, 8)] + ["paragraph_table1", "paragraph_table2"]
    for name in tables:
        rows = list(read_csv(demo / f"tables/{name}.csv"))
        assert len(rows) >= 2
        assert all(int(row["splits"]) and row["synthetic"] == "True" for row in rows)
        assert {row["splits"] for row in rows if row["model"] in ("mvgfdr", "paragraph")} == {"5"}
    for name in ("whole_eye", "screening", "missing_views", "external"):
        assert not {"n/a", "not run"} & {*(demo / f"tables/{name}.md").read_text().split(" | ")}
    figures = [f"mvgfdr_fig{n}" for n in (1, 3, 5, 6)] + [f"paragraph_fig{n}" for n in range(2, 6)]
    assert sorted(path.stem for path in demo.glob("figures/*.png")) == figures
