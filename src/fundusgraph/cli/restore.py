"""Workflow stage: take runs, analyses and segmenters' scores from the study's archive."""

from argparse import ArgumentParser, Namespace

from fundusgraph.cli.options import add_job_options, sign_off, study_from
from fundusgraph.study.archive import Archive, restorable
from fundusgraph.study.documents import lookup


def configure(parser: ArgumentParser) -> None:
    add_job_options(parser, "archived results that need no training")


def run(options: Namespace) -> None:
    from fundusgraph.metrics.archived import copy_folder, restore_analysis, restore_run

    study = study_from(options)
    layout, archive = study.layout, Archive.of(study)
    # A job keeps to the workflow's plan, though other jobs have added results since.
    known = dict.fromkeys(options.ids if options.receipt else sorted(restorable(study)))
    for name in options.ids or known:
        lookup(known, name, "id", f"What can be restored from {archive.root}")
        if name in study.runs:
            restore_run(layout, archive, study.runs[name])
        elif name in study.analyses:
            restore_analysis(layout, archive, study.analyses[name])
        else:
            own = study.scored_sets[name]
            copy_folder(archive.segmenter_scores(own), layout.segmenter_scores(own))
    sign_off(options, study, "restore")
