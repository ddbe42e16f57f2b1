"""Workflow stage: lay the study and its datasets out for DVC."""

from argparse import ArgumentParser, Namespace

from fundusgraph.cli.options import add_study_options, settings_from
from fundusgraph.study.resolve import load_study
from fundusgraph.study.sharing import lay_out


def configure(parser: ArgumentParser) -> None:
    add_study_options(parser)


def run(options: Namespace) -> None:
    settings = settings_from(options)
    lay_out(load_study(settings), settings.config_dir)
