"""Workflow stage: fetch the pretrained backbones now, for jobs that will have no network."""

from argparse import ArgumentParser, Namespace

from fundusgraph.cli.options import add_study_options, study_from
from fundusgraph.core.progress import say


def configure(parser: ArgumentParser) -> None:
    add_study_options(parser)


def run(options: Namespace) -> None:
    from fundusgraph.models.backbones.availability import fetch_weights

    study = study_from(options)
    recipes = [run.recipe for run in study.trained.values() if not run.start_from]
    recipes += [it.recipe for it in study.segmenters.values() if not it.encoder_of]
    pretrained = [it for it in recipes if it.backbone.weights == "pretrained"]
    fetch_weights(
        {it.backbone.name: (it.backbone, it.preparation.size) for it in pretrained}.values()
    )
    say("Every pretrained backbone of the study is on this machine.")
