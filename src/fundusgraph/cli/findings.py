"""Workflow stage: run the frozen segmenters once on every photograph."""

from argparse import ArgumentParser, Namespace

from fundusgraph.cli.options import add_job_options, chosen, sign_off, study_from
from fundusgraph.cli.runs import hardware_for


def configure(parser: ArgumentParser) -> None:
    add_job_options(parser, "findings")


def run(options: Namespace) -> None:
    from fundusgraph.segmentation.stages import make_findings

    study = study_from(options)
    for spec in chosen(options, study.findings):
        make_findings(study, spec, hardware_for(options, study))
    sign_off(options, study, "findings")
