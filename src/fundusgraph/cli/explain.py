"""Workflow stage: work out what the figures on trained lesion graphs show."""

from argparse import ArgumentParser, Namespace

from fundusgraph.cli.keep import keep_if_asked
from fundusgraph.cli.options import add_job_options, chosen, sign_off, study_from
from fundusgraph.cli.runs import hardware_for


def configure(parser: ArgumentParser) -> None:
    add_job_options(parser, "analyses")


def run(options: Namespace) -> None:
    from fundusgraph.explanation.stages import make_analysis
    from fundusgraph.models.factory import find_class

    study = study_from(options)
    for spec in chosen(options, study.analyses):
        find_class(spec.run.model.target)  # The study names it, so its folder may load it.
        make_analysis(study, spec, hardware_for(options, study))
    keep_if_asked(study)
    sign_off(options, study, "explain")
