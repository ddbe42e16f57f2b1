"""Finding a publisher's files however they were unpacked, and checking its tables' cells."""

import os
from collections import defaultdict
from pathlib import Path, PurePosixPath

from fundusgraph.core.errors import DataError
from fundusgraph.core.search import entries, find_file, walk
from fundusgraph.data.images import SUFFIXES, stem
from fundusgraph.data.manifest import Problem
from fundusgraph.data.spreadsheet import parse_grade


def require(root: Path, name: str, dataset: str) -> Path:
    """Find the file or folder `name` under `root`, or raise an error that names the dataset."""
    found = find_file(root, name)
    if found is None:
        raise DataError(f"{root} does not hold {name}. Unpack the whole of {dataset} there.")
    return found


class ImageIndex:
    """Looks up the pictures under `folder`, and gives their paths from the dataset's `root`.

    Letter case, the extension and a lone wrapper folder may differ from the publisher's. Other
    folders are never searched, as people keep enhanced copies and masks under the same names.
    """

    def __init__(self, root: Path, folder: Path) -> None:
        self._prefix = PurePosixPath(Path(os.path.relpath(folder, root)).as_posix())
        self._wrapper = ""
        while len(inside := entries(folder / self._wrapper)) == 1 and inside[0].is_dir():
            self._wrapper += f"{inside[0].name}/"
        self._found: dict[str, list[str]] = defaultdict(list)
        for entry in walk(folder):
            if entry.name.lower().endswith(SUFFIXES):
                path = Path(entry.path).relative_to(folder).as_posix()
                self._found[stem(path)].append(path)

    @property
    def paths(self) -> dict[str, str]:
        """The pictures that lie directly in the folder, keyed by their `stem`."""
        names = (key.removeprefix(self._wrapper.lower()) for key in self._found)
        return {name: self.find(name) for name in names if "/" not in name}

    def __bool__(self) -> bool:
        return bool(self._found)

    def get(self, expected: str) -> str | None:
        """Return the path of the picture that the publisher calls `expected`, or None."""
        for path in (expected, self._wrapper + expected):
            if found := self._found.get(stem(path)):
                return str(
                    self._prefix
                    / min(found, key=lambda candidate: candidate.lower() != path.lower())
                )
        return None

    def find(self, expected: str) -> str:
        """Return a picture's path, or else where it should be, so that the check can name it."""
        return self.get(expected) or str(self._prefix / expected)


def unexpected_cell(table: Path, line: int, cell: str, expected: str) -> DataError:
    """Build the error for a cell that the publisher's table should not have."""
    return DataError(
        f"{table}, line {line}: {cell!r} is not {expected}. "
        "Correct it, or restore the publisher's file."
    )


def require_grade(table: Path, line: int, cell: str, grades: int = 5) -> int:
    """Parse a cell as a grade from 0 to `grades` - 1, or raise an error that names its line."""
    grade = parse_grade(cell, grades)
    if grade is None:
        raise unexpected_cell(table, line, cell, f"a grade from 0 to {grades - 1}")
    return grade


def ungradable(table: Path, line: int, image: str) -> Problem:
    """Build the problem for a photograph that the publisher marks as ungradable."""
    message = f"{table.name}, line {line}: {image} is ungradable, and is left out."
    return Problem("ungradable", message, (image,))
