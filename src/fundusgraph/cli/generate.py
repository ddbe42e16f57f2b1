"""Workflow stage: generate the views that are lacking."""

from argparse import ArgumentParser, Namespace

from fundusgraph.cli.options import add_job_options, chosen, sign_off, study_from
from fundusgraph.cli.runs import hardware_for


def configure(parser: ArgumentParser) -> None:
    add_job_options(parser, "shards")


def run(options: Namespace) -> None:
    from fundusgraph.generation.stages import make_shard

    study = study_from(options)
    for shard in chosen(options, study.shards):
        make_shard(study.layout, shard, hardware_for(options, study))
    sign_off(options, study, "generate")
