"""Workflow stage: train the runs that are not finished."""

from argparse import ArgumentParser, Namespace

from fundusgraph.cli.options import add_job_options, sign_off, study_from
from fundusgraph.cli.runs import unfinished


def configure(parser: ArgumentParser) -> None:
    add_job_options(parser, "runs")


def run(options: Namespace) -> None:
    study = study_from(options)
    for data, hardware in unfinished(
        options, study, "train", lambda it: bool(it.run.model_of) or it.is_trained()
    ):
        from fundusgraph.training.stages import train_run

        train_run(data, hardware)
    sign_off(options, study, "train")
