"""Finding a publisher's photographs, whatever became of their extensions and wrappers."""

import os
from pathlib import Path, PurePosixPath

from fundusgraph.core.errors import DataError
from fundusgraph.core.search import find_file, walk
from fundusgraph.data.images import SUFFIXES, stem

__all__ = ["Photographs", "find_file", "photographs_by_stem", "require", "stem"]


def require(root: Path, name: str, dataset: str) -> Path:
    found = find_file(root, name)
    if found is None:
        raise DataError(f"{root} does not hold {name}. Unpack the whole of {dataset} there.")
    return found


def photographs_by_stem(folder: Path) -> dict[str, Path]:
    """Every photograph under `folder`, by its `stem`."""
    return {stem(e.name): Path(e.path) for e in walk(folder) if e.name.lower().endswith(SUFFIXES)}


class Photographs:
    """The pictures under `folder`, as paths from the dataset's `root`."""

    def __init__(self, root: Path, folder: Path) -> None:
        self._prefix = PurePosixPath(Path(os.path.relpath(folder, root)).as_posix())
        found = photographs_by_stem(folder).items()
        self.paths = {key: str(self._prefix / p.relative_to(folder).as_posix()) for key, p in found}

    def get(self, name: str) -> str | None:
        return self.paths.get(stem(name.rpartition("/")[2]))

    def find(self, expected: str) -> str:
        """Where the file is, or else where it should be, so that the check can name it."""
        return self.get(expected) or str(self._prefix / expected)
