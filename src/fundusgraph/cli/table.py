"""Workflow stage: write tables as CSV, Markdown and LaTeX."""

from argparse import ArgumentParser, Namespace

from fundusgraph.cli.options import add_study_options, chosen, study_from


def configure(parser: ArgumentParser) -> None:
    add_study_options(parser)
    parser.add_argument("ids", nargs="*", metavar="ID", help="tables (default: all)")


def run(options: Namespace) -> None:
    from fundusgraph.reporting.tables import write_table

    study = study_from(options)
    for table in chosen(options, study.tables):
        write_table(study.layout, table)
