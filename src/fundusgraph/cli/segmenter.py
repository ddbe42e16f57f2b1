"""Workflow stage: train the lesion, disc and fovea segmenters."""

from argparse import ArgumentParser, Namespace

from fundusgraph.cli.options import add_job_options, chosen, sign_off, study_from
from fundusgraph.cli.runs import hardware_for


def configure(parser: ArgumentParser) -> None:
    add_job_options(parser, "segmenters")


def run(options: Namespace) -> None:
    from fundusgraph.segmentation.stages import make_segmenter

    study = study_from(options)
    for spec in chosen(options, study.segmenters):
        make_segmenter(study, spec, hardware_for(options, study))
    sign_off(options, study, "segmenter")
