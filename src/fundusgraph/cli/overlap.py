"""Workflow stage: look for photographs that the study's datasets have in common."""

from argparse import ArgumentParser, Namespace

from fundusgraph.cli.options import add_job_options, chosen, sign_off, study_from


def configure(parser: ArgumentParser) -> None:
    add_job_options(parser, "datasets")


def run(options: Namespace) -> None:
    from fundusgraph.data.stages import make_overlap

    study = study_from(options)
    make_overlap(
        study.layout, [(it, study.protocol(it)) for it in chosen(options, study.photographed)]
    )
    sign_off(options, study, "overlap")
