"""Workflow stage: fetch and unpack the datasets that the data root lacks."""

from argparse import ArgumentParser, Namespace

from fundusgraph.cli.options import add_job_options, chosen, sign_off, study_from


def configure(parser: ArgumentParser) -> None:
    add_job_options(parser, "datasets")


def run(options: Namespace) -> None:
    from fundusgraph.data.download import obtain

    study = study_from(options)
    for dataset in chosen(options, study.photographed):
        obtain(dataset, study.layout.source(dataset), study.download)
    sign_off(options, study, "download")
