"""Add a study's finished runs to its archive, the folder of predictions that git tracks."""

from argparse import ArgumentParser, Namespace

from fundusgraph.cli.options import add_study_options, study_from


def configure(parser: ArgumentParser) -> None:
    add_study_options(parser, overrides=False)
    parser.epilog = "Give the settings that the workflow had. The study may be unfinished."


def run(options: Namespace) -> None:
    from fundusgraph.reporting.keeping import keep_finished

    keep_finished(study_from(options))
