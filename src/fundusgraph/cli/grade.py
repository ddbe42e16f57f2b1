"""Grade your own photographs for diabetic retinopathy, and write a page that shows why."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from fundusgraph.cli.options import add_threads, column_pair
from fundusgraph.core.errors import DataError
from fundusgraph.core.formats import MODEL
from fundusgraph.study.documents import check

if TYPE_CHECKING:
    from fundusgraph.grading import Reading

_MODELS = "a trained model's folder, or several to average (default: the one in the package)"
_READING = ("images", "sheet", "pattern", "subset", "separate")
_OPTIONAL = ("sensitivity", "review_share", "by", "misses")


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("models", type=Path, nargs="*", metavar="MODEL_DIR", help=_MODELS)
    add("input", type=Path, metavar="INPUT", help="a photograph, a folder or a table")
    add("--out", type=Path, required=True, metavar="DIR", help="where to write")
    add(
        "--sensitivity",
        type=_fraction,
        metavar="SHARE",
        help="of referable eyes that the threshold is to catch (default: 0.9)",
    )
    add(
        "--review-share",
        type=_fraction,
        metavar="SHARE",
        help="of the validation eyes that would count as unsure (default: 0.1)",
    )
    add("--no-page", action="store_true", help="leave out index.html, which is faster")
    add = parser.add_argument_group("for validation.html, which needs true grades").add_argument
    add(
        "--by",
        nargs="+",
        action="extend",
        metavar="COLUMN",
        help="also score by these columns of the table, as in camera sex age:50,65",
    )
    add(
        "--misses",
        type=int,
        metavar="N",
        help="how many of the worst misses to show; 0 shows no photograph (default: 12)",
    )
    add_input_options(parser)


def add_input_options(parser: ArgumentParser) -> None:
    """Add the options for reading the input and running the model, which `calibrate` shares."""
    add = parser.add_argument
    add("--subset", metavar="NAME", help="only this part of a dataset or table, such as test")
    add("--pattern", metavar="REGEX", help="reads patient, eye, visit or view from each path")
    add("--separate", action="store_true", help="grade each photograph as an eye of its own")
    add(
        "--trust",
        action="append",
        metavar="MODULE",
        help="let a model load its class from this module, which is not part of fundusgraph",
    )
    add("--device", default="auto", help="auto, cpu, mps, cuda or cuda:N")
    add_threads(parser)
    add = parser.add_argument_group("for a table").add_argument
    add("--images", type=Path, metavar="DIR", help="where its paths start (default: its folder)")
    add(
        "--column", type=column_pair, action="append", metavar="ROLE=NAME", help="as in grade=level"
    )
    add("--grades", metavar="NAMES", help="its scale in order, as in 1,2,3,4,5")
    add("--sheet", metavar="NAME", help="which sheet of a workbook")
    add("--encoding", metavar="NAME", help="its encoding, as in cp1251 (default: detected)")
    parser.epilog = "This is research software, and not a medical device."


def reading_from(options: Namespace) -> "Reading":
    """Check the options of `add_input_options`, and return those for reading the input."""
    check({"device": options.device}, "config", "The options")

    if not options.models and MODEL.path(options.input).is_file():
        raise DataError(f"{options.input} is a model. Name the photographs after it.")

    from fundusgraph.grading import Reading

    return Reading(
        encoding=options.encoding,
        columns=dict(options.column or ()),
        grades=[name.strip() for name in options.grades.split(",")] if options.grades else (),
        **{name: getattr(options, name) for name in _READING},
    )


def run(options: Namespace) -> None:
    reading = reading_from(options)

    from fundusgraph.grading import grade

    given = {name: getattr(options, name) for name in _OPTIONAL}
    results = grade(
        options.models or None,
        options.input,
        options.out,
        reading=reading,
        page=not options.no_page,
        device=options.device,
        threads=options.threads,
        trust=options.trust or (),
        **{name: value for name, value in given.items() if value is not None},
    )
    if not any(result.probabilities for result in results):
        raise DataError(
            f"No eye of {options.input} can be graded. {options.out / 'grades.csv'} says why."
        )


def _fraction(text: str) -> float:
    from fundusgraph.data.spreadsheet import parse_number

    if (number := parse_number(text)) is None or not 0 <= number <= 1:
        raise ArgumentTypeError(f"{text!r} is not a share, such as 0.9 or 90%")
    return number
