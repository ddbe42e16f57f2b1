"""Workflow stage: fine-tune the view generators with DreamBooth."""

from argparse import ArgumentParser, Namespace

from fundusgraph.cli.options import add_job_options, chosen, sign_off, study_from
from fundusgraph.cli.runs import hardware_for


def configure(parser: ArgumentParser) -> None:
    add_job_options(parser, "generators")


def run(options: Namespace) -> None:
    from fundusgraph.generation.stages import make_generators

    study = study_from(options)
    make_generators(study, chosen(options, study.generators), hardware_for(options, study))
    sign_off(options, study, "generator")
