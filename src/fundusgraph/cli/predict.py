"""Workflow stage: predict each run and write its card; or import or average predictions."""

from argparse import ArgumentParser, Namespace

from fundusgraph.cli.keep import keep_if_asked
from fundusgraph.cli.options import add_job_options, chosen, sign_off, study_from
from fundusgraph.cli.runs import unfinished


def configure(parser: ArgumentParser) -> None:
    add_job_options(parser, "runs")


def run(options: Namespace) -> None:
    study = study_from(options)
    for data, hardware in unfinished(
        options, study, "predict", lambda it: it.is_predicted() and it.is_packed()
    ):
        from fundusgraph.grading.packing import pack_model
        from fundusgraph.training.stages import predict_run

        if not data.is_predicted():
            predict_run(data, hardware)
        if not data.is_packed():
            pack_model(data)
    for spec in chosen(options, study.runs):
        if spec.imported:
            from fundusgraph.data.eyes import RunData
            from fundusgraph.metrics.imported import import_predictions

            import_predictions(RunData(study.layout, spec))
        elif spec.members:
            from fundusgraph.metrics.ensembles import average_predictions

            average_predictions(study.layout, spec)
    keep_if_asked(study)
    sign_off(options, study, "predict")
