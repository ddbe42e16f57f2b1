"""Workflow stage: fetch the generators' base model, or pretrain the tiny one."""

from argparse import ArgumentParser, Namespace

from fundusgraph.cli.options import add_job_options, chosen, sign_off, study_from


def configure(parser: ArgumentParser) -> None:
    add_job_options(parser, "base models")


def run(options: Namespace) -> None:
    from fundusgraph.generation.stages import make_base
    from fundusgraph.training.hardware import set_up_hardware

    study = study_from(options)
    set_up_hardware("cpu", "float32", options.threads)
    for generators in chosen(options, study.bases):
        make_base(study.layout, generators)
    sign_off(options, study, "base")
