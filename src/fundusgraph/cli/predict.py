"""Workflow stage: predict each run's validation and test eyes."""

from argparse import ArgumentParser, Namespace

from fundusgraph.cli.options import add_job_options, sign_off, study_from
from fundusgraph.cli.runs import unfinished


def configure(parser: ArgumentParser) -> None:
    add_job_options(parser, "runs")


def run(options: Namespace) -> None:
    study = study_from(options)
    for data, hardware in unfinished(options, study, lambda data: data.is_predicted()):
        from fundusgraph.training.stages import predict_run

        predict_run(data, hardware)
    sign_off(options, study, "predict")
