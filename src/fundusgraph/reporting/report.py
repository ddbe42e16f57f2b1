"""The report, together with the listings of every score and run behind it."""

from fundusgraph.reporting.html import write_report
from fundusgraph.reporting.listings import (
    lesion_graph_metrics,
    write_metrics,
    write_runs,
    write_scores,
)
from fundusgraph.reporting.results import load_row
from fundusgraph.study.plan import Study


def write_report_and_listings(study: Study) -> None:
    """The study's figures must have been drawn."""
    rows = [load_row(study.layout, row, embeddings=False) for row in study.rows]
    write_metrics(study.layout.metrics, rows, lesion_graph_metrics(study, rows))
    write_runs(study.layout.runs, rows)
    write_scores(study.layout.scores, rows)
    write_report(study, rows)
