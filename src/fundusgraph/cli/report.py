"""Workflow stage: write report.html, and the scores and runs behind it."""

from argparse import ArgumentParser, Namespace

from fundusgraph.cli.options import add_study_options, study_from
from fundusgraph.study.availability import record_absences


def configure(parser: ArgumentParser) -> None:
    add_study_options(parser)


def run(options: Namespace) -> None:
    from fundusgraph.reporting.report import write_report_and_listings

    study = study_from(options)
    record_absences(study)
    write_report_and_listings(study)
