"""Cells of a publisher's table, which should never surprise us."""

from pathlib import Path

from fundusgraph.core.errors import DataError
from fundusgraph.data.manifest import Problem
from fundusgraph.data.spreadsheet import parse_grade


def unexpected(table: Path, line: int, cell: str, expected: str) -> DataError:
    return DataError(
        f"{table}, line {line}: {cell!r} is not {expected}. "
        "Correct it, or restore the publisher's file."
    )


def grade_in(table: Path, line: int, cell: str, grades: int = 5) -> int:
    grade = parse_grade(cell, grades)
    if grade is None:
        raise unexpected(table, line, cell, f"a grade from 0 to {grades - 1}")
    return grade


def ungradable(table: Path, line: int, image: str) -> Problem:
    message = f"{table.name}, line {line}: {image} is ungradable, and is left out."
    return Problem("ungradable", message, (image,))
