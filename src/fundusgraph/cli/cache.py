"""Workflow stage: crop, resize and cache the photographs."""

from argparse import ArgumentParser, Namespace

from fundusgraph.cli.options import add_job_options, chosen, sign_off, study_from


def configure(parser: ArgumentParser) -> None:
    add_job_options(parser, "caches")


def run(options: Namespace) -> None:
    from fundusgraph.data.stages import make_cache

    study = study_from(options)
    for cache in chosen(options, study.caches):
        make_cache(study.layout, cache, options.threads)
    sign_off(options, study, "cache")
