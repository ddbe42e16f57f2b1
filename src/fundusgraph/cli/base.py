"""Workflow stage: fetch the generators' base model, or pretrain the tiny one."""

from argparse import ArgumentParser, Namespace

from fundusgraph.cli.options import add_job_options, chosen, settings_from, sign_off
from fundusgraph.study.resolve import load_study


def configure(parser: ArgumentParser) -> None:
    add_job_options(parser, "base models")


def run(options: Namespace) -> None:
    from fundusgraph.generation.stages import make_base
    from fundusgraph.training.hardware import set_up_hardware

    # Whole, so that the model can be fetched and measured before any dataset is there.
    study = load_study(settings_from(options), whole=True)
    set_up_hardware("cpu", "float32", options.threads, job=True)
    for generators in chosen(options, study.bases):
        make_base(study.layout, generators)
    sign_off(options, study, "base")
