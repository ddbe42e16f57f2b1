"""Score a table of predictions with both papers' metrics."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "file",
        type=Path,
        metavar="FILE",
        help="CSV or xlsx, with `label` and either `prediction` or probabilities p0, p1, ...",
    )
    parser.add_argument(
        "--grades",
        type=int,
        choices=range(2, 101),
        default=5,
        metavar="N",
        help="the number of grades, from 2 to 100 (default: 5)",
    )
    parser.add_argument("--json", action="store_true", help="print only JSON")


def run(options: Namespace) -> None:
    from fundusgraph.metrics.table import score_table

    scores = score_table(options.file, options.grades)
    if options.json:
        print(json.dumps(scores.as_json(), allow_nan=False))
        return
    print(f"{'samples':<22}{scores.confusion.sum():>8}")
    for name, value in scores.summary.items():
        covered = scores.covered(name.removesuffix("_macro")) if name.endswith("_macro") else []
        partial = 0 < len(covered) < options.grades
        note = f"  (over grades {', '.join(map(str, covered))})" if partial else ""
        print(f"{name:<22}{_cell(value)}{note}")
    print(f"\n{'grade':<22}" + "".join(f"{grade:>8}" for grade in range(options.grades)))
    print(f"{'samples':<22}" + "".join(f"{count:>8}" for count in scores.confusion.sum(axis=1)))
    for name, values in scores.by_grade.items():
        print(f"{name:<22}" + "".join(map(_cell, values)))


def _cell(value: float | None) -> str:
    return f"{'n/a':>8}" if value is None else f"{value:8.4f}"
