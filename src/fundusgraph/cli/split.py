"""Workflow stage: draw the splits."""

from argparse import ArgumentParser, Namespace

from fundusgraph.cli.options import add_job_options, chosen, sign_off, study_from


def configure(parser: ArgumentParser) -> None:
    add_job_options(parser, "splits")


def run(options: Namespace) -> None:
    from fundusgraph.data.stages import make_splits

    study = study_from(options)
    make_splits(study.layout, chosen(options, {r.split.id: r.split for r in study.runs.values()}))
    sign_off(options, study, "split")
