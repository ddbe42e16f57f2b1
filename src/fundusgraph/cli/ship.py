"""Workflow stage: train the quality check, and write the study's models for the package."""

from argparse import ArgumentParser, Namespace

from fundusgraph.cli.options import add_job_options, sign_off, study_from
from fundusgraph.core.errors import ConfigError


def configure(parser: ArgumentParser) -> None:
    add_job_options(parser, "shipments")


def run(options: Namespace) -> None:
    study = study_from(options)
    if not study.shipment:
        raise ConfigError(
            f"The study '{study.name}' ships nothing. Name the study 'ready', and run all of it."
        )

    from fundusgraph.shipping.stage import ship

    ship(study, study.shipment, options.threads)
    sign_off(options, study, "ship")
