"""Workflow stage: predict each run's validation and test eyes."""

from argparse import ArgumentParser, Namespace

from fundusgraph.cli.options import add_job_options, chosen, sign_off, study_from


def configure(parser: ArgumentParser) -> None:
    add_job_options(parser, "runs")


def run(options: Namespace) -> None:
    from fundusgraph.data.eyes import RunData

    study = study_from(options)
    for spec in chosen(options, study.runs):
        data = RunData(study.layout, spec)
        if not data.is_predicted():
            # Importing torch takes seconds, which a job with nothing to do is spared.
            from fundusgraph.training.hardware import set_up_hardware
            from fundusgraph.training.stages import predict_run

            compute = study.compute
            predict_run(data, set_up_hardware(compute.device, compute.precision, options.threads))
    sign_off(options, study, "predict")
