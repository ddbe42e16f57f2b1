"""Workflow stage: score the frozen segmenters on the annotated test photographs."""

from argparse import ArgumentParser, Namespace

from fundusgraph.cli.keep import keep_if_asked
from fundusgraph.cli.options import add_job_options, chosen, sign_off, study_from
from fundusgraph.cli.runs import hardware_for


def configure(parser: ArgumentParser) -> None:
    add_job_options(parser, "sets of segmenters")


def run(options: Namespace) -> None:
    from fundusgraph.segmentation.stages import make_scores

    study = study_from(options)
    for spec in chosen(options, study.scored_sets):
        make_scores(study, spec, hardware_for(options, study))
    keep_if_asked(study)
    sign_off(options, study, "score")
