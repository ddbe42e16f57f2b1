"""Refit a model's calibration and thresholds on your own graded eyes, into a new model folder."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from fundusgraph.cli.grade import add_input_options, reading_from

_MODEL = "a trained model's folder, which is not changed (default: the one in the package)"


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("models", type=Path, nargs="?", metavar="MODEL_DIR", help=_MODEL)
    add("input", type=Path, metavar="INPUT", help="a table with true grades, or a public dataset")
    add("--out", type=Path, required=True, metavar="DIR", help="the new model's folder")
    add_input_options(parser)


def run(options: Namespace) -> None:
    reading = reading_from(options)

    from fundusgraph.grading.recalibration import calibrate

    refit = calibrate(
        options.models,
        options.input,
        options.out,
        reading=reading,
        device=options.device,
        threads=options.threads,
        trust=options.trust or (),
    )
    print(refit)
