"""Matching the file names in a label table to the photographs on disk."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection
from decimal import Decimal
from functools import cached_property
from itertools import chain
from pathlib import Path

from fundusgraph.core.search import walk
from fundusgraph.data.images import SUFFIXES, stem

_SAME_FORMAT = {".jpeg": ".jpg", ".jpe": ".jpg", ".tiff": ".tif", ".dicom": ".dcm"}
_NUMBER = re.compile(r"\d+([.,]\d+)?(e[-+]?\d{1,12})?")
_ABSOLUTE = re.compile(r"/|[A-Za-z]:/|~/")


def normalised(cell: str) -> str:
    """Turn a cell into a path with forward slashes, without quotes or a file:// prefix."""
    name = cell.removeprefix("'").strip('"').replace("\\", "/").removeprefix("file://")
    return os.path.normpath(name).replace(os.sep, "/")


class ImageLocator:
    """Finds the file under `root` that a table's name means. `listed` has all the table's names."""

    def __init__(self, root: Path, listed: Collection[str]) -> None:
        self._root, self._listed = os.fspath(root), listed

    def candidates(self, name: str) -> list[str]:
        """Return the files that `name` could mean, as paths from the root. Ideally there is one.

        A name may differ in letter case, lack its extension or some of its folders, or be an
        absolute path on another computer. A file in a folder that the name contradicts never fits.
        """
        if os.path.isfile(os.path.join(self._root, name)):  # noqa: PTH113, PTH118 (Path is slow)
            return [name]
        key, suffix = _key(name), _suffix(name)
        keys = [key]
        if _ABSOLUTE.match(name):
            keys += [ending for ending in _endings(key) if self._claims[ending] < 2]
        elif key.startswith(prefix := f"{self._root_folders[-1]}/"):
            keys.append(key.removeprefix(prefix))
        groups = [self._by_path.get(candidate, ()) for candidate in keys]
        groups.append(self._by_ending.get(key, ()))
        for group in groups:
            # Another format is another file: a.png beside a lost a.jpg may well be its mask.
            if found := [path for path in group if suffix in ("", _suffix(path))]:
                return found
        return self._with_more_folders(name)

    def _with_more_folders(self, name: str) -> list[str]:
        """Return the files whose path has the name's folders in order, with others between them."""
        folder = _key(name).rpartition("/")[0]
        # Where that folder holds photographs, one further down is likelier a mask or a copy.
        if not folder or folder in self._folders:
            return []
        found = []
        for path in self._by_folder_and_name.get((folder.rpartition("/")[2], _name(name)), ()):
            remaining = iter([*self._root_folders, *_key(path).split("/")[:-1]])
            in_order = all(part in remaining for part in folder.split("/"))
            if in_order and _suffix(name) in ("", _suffix(path)):
                found.append(path)
        return found

    def namesake(self, name: str) -> str | None:
        """Return a file of the same name and format in any folder, if there is one."""
        paths = chain(self._by_path.get(_name(name), ()), self._by_ending.get(_name(name), ()))
        return next((path for path in paths if _suffix(name) in ("", _suffix(path))), None)

    def renumbered(self, name: str) -> list[str]:
        """Return unlisted files such as 007 or 12e45, whose id a spreadsheet made 7 or 1.2E+46."""
        number = _number(name.lower())
        found = [] if number is None else self._by_number.get(number, [])
        return [path for path in found if _name(path) not in self._stems_listed]

    @cached_property
    def _root_folders(self) -> list[str]:
        return [_key(part) for part in Path(self._root).resolve().parts]

    @cached_property
    def _folders(self) -> set[str]:
        return {key.rpartition("/")[0] for key in self._by_path}

    @cached_property
    def _claims(self) -> Counter[str]:
        """The number of different paths in the table that have each ending."""
        keys = {_key(normalised(name)) for name in self._listed}
        return Counter(ending for key in keys for ending in _endings(key))

    @cached_property
    def _stems_listed(self) -> set[str]:
        return {_name(name) for name in self._listed}

    @cached_property
    def _by_path(self) -> dict[str, list[str]]:
        start = len(os.path.join(self._root, ""))  # noqa: PTH118
        found = defaultdict(list)
        for entry in walk(self._root):
            # DICOM files often have no extension.
            if entry.name.lower().endswith(SUFFIXES) or "." not in entry.name:
                path = entry.path[start:].replace(os.sep, "/")
                found[_key(path)].append(path)
        return found

    @cached_property
    def _by_ending(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = defaultdict(list)
        for key, paths in self._by_path.items():
            for ending in _endings(key):
                found[ending] += paths
        return found

    @cached_property
    def _by_folder_and_name(self) -> dict[tuple[str, str], list[str]]:
        """Each file under every folder above it, as thousands of files can be named left.jpg."""
        found: dict[tuple[str, str], list[str]] = defaultdict(list)
        for key, paths in self._by_path.items():
            *folders, name = key.split("/")
            for folder in {*self._root_folders[-1:], *folders}:
                found[folder, name] += paths
        return found

    @cached_property
    def _by_number(self) -> dict[Decimal, list[str]]:
        found: dict[Decimal, list[str]] = defaultdict(list)
        for key, paths in self._by_path.items():
            if (number := _number(key.rpartition("/")[2])) is not None:
                found[number] += paths
        return found


def _key(path: str) -> str:
    """Return a path in the form in which paths are compared: lower case, without the extension."""
    # macOS stores an accent apart from its letter.
    return stem(path if path.isascii() else unicodedata.normalize("NFC", path))


def _name(path: str) -> str:
    """Return the last part of a path's `_key`."""
    return _key(path).rpartition("/")[2]


def _suffix(path: str) -> str:
    """Return a picture's extension in one spelling, so that .jpeg is .jpg."""
    suffix = path.lower()[len(stem(path)) :]
    return _SAME_FORMAT.get(suffix, suffix)


def _endings(key: str) -> list[str]:
    """Return a path's shorter endings. For a/b/c they are b/c and c."""
    parts = key.split("/")
    return ["/".join(parts[start:]) for start in range(1, len(parts))]


def _number(name: str) -> Decimal | None:
    """Parse a name as an exact number, or return None if it is not one."""
    return Decimal(name.replace(",", ".")) if _NUMBER.fullmatch(name) else None
