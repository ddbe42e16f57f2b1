"""What the commands for the workflow's stages share."""

import os
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import IO, TypeVar

from fundusgraph.core.locks import wait_for_lock
from fundusgraph.core.receipts import write_receipt
from fundusgraph.study.documents import lookup
from fundusgraph.study.jobs import vouched_for
from fundusgraph.study.plan import Study
from fundusgraph.study.resolve import load_study
from fundusgraph.study.settings import Settings

T = TypeVar("T")

_SETTINGS = {
    "study": "a shipped study's name, or a study file",
    "data_root": "the folder that holds the datasets",
    "results": "the folder for output",
    "rows": "only these rows, with commas between them",
    "splits": "only these splits, with commas between them",
    "tables": "only these tables, with commas between them",
    "figures": "only these figures, with commas between them",
    "protocol": "ours, or paper for the papers' splits",
    "device": "auto, cpu, cuda or cuda:N",
    "precision": "auto, float32, bfloat16 or float16",
    "download": "false never to fetch a dataset",
    "fetch": "datasets to download in a study that would skip them",
    "from_predictions": "true to go by the stored predictions, and not by the data at hand",
    "reference": "the folder of the studies' archives",
    "keep": "true to add each finished run to the study's archive",
}


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def column_pair(text: str) -> tuple[str, str]:
    role, equals, name = text.partition("=")
    if not equals:
        raise ArgumentTypeError(f"{text!r} is not of the form ROLE=NAME, as in grade=level")
    return role, name


def add_study_options(parser: ArgumentParser, only: Iterable[str] = _SETTINGS) -> None:
    parser.set_defaults(**dict.fromkeys(_SETTINGS))
    for name in only:
        parser.add_argument(f"--{name.replace('_', '-')}", help=_SETTINGS[name])
    parser.add_argument("--config-dir", type=Path, help="the folder with config.yaml")


def add_threads(parser: ArgumentParser) -> None:
    parser.add_argument("--threads", type=positive, default=os.cpu_count() or 1)


def add_job_options(parser: ArgumentParser, items: str) -> None:
    add_study_options(parser)
    parser.add_argument("ids", nargs="*", metavar="ID", help=f"{items} (default: all)")
    add_threads(parser)
    parser.add_argument("--receipt", type=Path, help="write this file once all are done")


def settings_from(options: Namespace) -> Settings:
    given = {name: value for name in _SETTINGS if (value := getattr(options, name)) is not None}
    return Settings.load(given, options.config_dir)


def study_from(options: Namespace) -> Study:
    return load_study(settings_from(options))


def chosen(options: Namespace, known: Mapping[str, T]) -> list[T]:
    place = "The study's settings may have changed since this job was planned"
    return [lookup(known, name, "id", place) for name in options.ids or known]


def hold(lock: Path) -> IO[bytes]:
    """A job can outlive the Snakemake that started it, and the next must not do its work too."""
    item = lock.stem.removeprefix(".")
    return wait_for_lock(lock, f"An earlier job is still working on {item}. Waiting for it.")


def sign_off(options: Namespace, study: Study, stage: str) -> None:
    if options.receipt:
        vouched = chosen(options, vouched_for(study, stage))
        write_receipt(options.receipt, [path for paths in vouched for path in paths])
