"""The options and argument types that several commands share."""

import os
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterable
from pathlib import Path

from fundusgraph.study.overrides import parse_assignments
from fundusgraph.study.plan import Study
from fundusgraph.study.resolve import load_study
from fundusgraph.study.settings import Settings

_SETTINGS = {
    "study": "a shipped study's name, or a study file",
    "data_root": "the folder that holds the datasets",
    "results": "the folder for output",
    "rows": "only these rows, with commas between them",
    "splits": "only these splits, with commas between them",
    "tables": "only these tables, with commas between them",
    "figures": "only these figures, with commas between them",
    "scored_on": "validation or test: the eyes whose scores every table shows",
    "protocol": "ours, or paper for the papers' splits",
    "device": "auto, cpu, mps, cuda or cuda:N",
    "precision": "auto, float32, bfloat16 or float16",
    "download": "false never to fetch a dataset",
    "fetch": "datasets to download in a study that would skip them",
    "from_predictions": "true to go by the stored predictions, and not by the data at hand",
    "reference": "the folder of the studies' archives",
    "keep": "true to add each finished run to the study's archive",
}


def positive(text: str) -> int:
    """Parse an argument as a whole number above 0."""
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def column_pair(text: str) -> tuple[str, str]:
    """Parse an argument of the form ROLE=NAME."""
    role, equals, name = text.partition("=")
    if not equals:
        raise ArgumentTypeError(f"{text!r} is not of the form ROLE=NAME, as in grade=level")
    return role, name


def add_study_options(
    parser: ArgumentParser, only: Iterable[str] = _SETTINGS, overrides: bool = True
) -> None:
    """Add an option for each setting of config/config.yaml, or for `only` some of them.

    With `overrides` there is also --set, for recipe keys. The commands on archives go without.
    """
    parser.set_defaults(**dict.fromkeys(_SETTINGS), set=[])
    for name in only:
        parser.add_argument(f"--{name.replace('_', '-')}", help=_SETTINGS[name])
    parser.add_argument("--config-dir", type=Path, help="the folder with config.yaml")
    if overrides:
        parser.add_argument(
            "--set",
            action="append",
            metavar="KEY=VALUE",
            help="override a recipe key, as in --set augmentation.rotation=0; may be repeated",
        )


def add_threads(parser: ArgumentParser) -> None:
    """Add --threads, which defaults to all cores."""
    parser.add_argument("--threads", type=positive, default=os.cpu_count() or 1)


def settings_from(options: Namespace) -> Settings:
    """Load config/config.yaml, with the given options laid over it."""
    given = {name: value for name in _SETTINGS if (value := getattr(options, name)) is not None}
    return Settings.load({**given, **parse_assignments(options.set)}, options.config_dir)


def study_from(options: Namespace) -> Study:
    """Load the study that the options name."""
    return load_study(settings_from(options))
