"""Workflow stage: draw figures as PNG and PDF."""

from argparse import ArgumentParser, Namespace

from fundusgraph.cli.options import add_study_options, chosen, study_from


def configure(parser: ArgumentParser) -> None:
    add_study_options(parser)
    parser.add_argument("ids", nargs="*", metavar="ID", help="figures (default: all)")


def run(options: Namespace) -> None:
    from fundusgraph.reporting.figures import write_figure

    study = study_from(options)
    for figure in chosen(options, study.figures):
        write_figure(study.layout, figure)
