"""Workflow stage: check each dataset, and list the eyes that can be used."""

from argparse import ArgumentParser, Namespace

from fundusgraph.cli.options import add_job_options, chosen, sign_off, study_from


def configure(parser: ArgumentParser) -> None:
    add_job_options(parser, "datasets")


def run(options: Namespace) -> None:
    from fundusgraph.data.stages import make_manifest

    study = study_from(options)
    if not options.receipt:
        study.claim_folder()
    for dataset in chosen(options, study.photographed):
        make_manifest(study.layout, dataset, options.threads, study.protocol(dataset))
    sign_off(options, study, "manifest")
