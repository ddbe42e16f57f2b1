"""Finding a publisher's photographs, whatever became of their extensions and wrappers."""

import os
from collections import defaultdict
from pathlib import Path, PurePosixPath

from fundusgraph.core.errors import DataError
from fundusgraph.core.search import entries, find_file, walk
from fundusgraph.data.images import SUFFIXES, stem


def require(root: Path, name: str, dataset: str) -> Path:
    found = find_file(root, name)
    if found is None:
        raise DataError(f"{root} does not hold {name}. Unpack the whole of {dataset} there.")
    return found


class Photographs:
    """The pictures under `folder`, as paths from the dataset's `root`.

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
        """Those that lie in the folder itself, by their `stem`."""
        names = (key.removeprefix(self._wrapper.lower()) for key in self._found)
        return {name: self.find(name) for name in names if "/" not in name}

    def __bool__(self) -> bool:
        return bool(self._found)

    def get(self, expected: str) -> str | None:
        for path in (expected, self._wrapper + expected):
            if found := self._found.get(stem(path)):
                return str(self._prefix / min(found, key=lambda it: it.lower() != path.lower()))
        return None

    def find(self, expected: str) -> str:
        """Where the file is, or else where it should be, so that the check can name it."""
        return self.get(expected) or str(self._prefix / expected)
