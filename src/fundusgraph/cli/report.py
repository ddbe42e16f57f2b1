"""Workflow stage: write report.html, and the scores and runs behind it."""

from argparse import ArgumentParser, Namespace

from fundusgraph.cli.options import add_study_options, study_from
from fundusgraph.study.availability import record_absences


def configure(parser: ArgumentParser) -> None:
    add_study_options(parser)


def run(options: Namespace) -> None:
    from fundusgraph.reporting.html import write_report
    from fundusgraph.reporting.listings import (
        lesion_graph_metrics,
        write_metrics,
        write_runs,
        write_scores,
    )
    from fundusgraph.reporting.results import load_row

    study = study_from(options)
    record_absences(study)
    rows = [load_row(study.layout, row, embeddings=False) for row in study.rows]
    write_metrics(study.layout.metrics, rows, lesion_graph_metrics(study, rows))
    write_runs(study.layout.runs, rows)
    write_scores(study.layout.scores, rows)
    write_report(study, rows)
