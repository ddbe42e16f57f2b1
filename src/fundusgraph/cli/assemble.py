"""Workflow stage: list the eyes of each generated or pooled dataset."""

from argparse import ArgumentParser, Namespace

from fundusgraph.cli.options import add_job_options, chosen, sign_off, study_from


def configure(parser: ArgumentParser) -> None:
    add_job_options(parser, "datasets")


def run(options: Namespace) -> None:
    from fundusgraph.data.generated import assemble
    from fundusgraph.data.pools import assemble_pool

    study = study_from(options)
    for dataset in chosen(options, study.assembled):
        if dataset.pool:
            assemble_pool(study.layout, dataset)
        else:
            assemble(study.layout, dataset, options.threads)
    sign_off(options, study, "assemble")
