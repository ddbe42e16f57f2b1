"""Copy a finished study's tables, scores and confusion matrices to a folder that can be shared."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from fundusgraph.cli.options import add_study_options, study_from
from fundusgraph.core.progress import say


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", type=Path, default="results/reference", metavar="DIR", help="default: %(default)s")
    add("--bench", type=Path, metavar="FILE", help="a bench.json to put beside them")
    add_study_options(parser, overrides=False)
    parser.epilog = (
        "Give the settings that the workflow had. The study is open, unless --study says."
    )
    parser.set_defaults(study="open")


def run(options: Namespace) -> None:
    from fundusgraph.reporting.reference import write_reference

    write_reference(study_from(options), options.out, options.bench)
    say(f"Written to {options.out}.")
