"""Finding a publisher's files, however the archive was unpacked."""

import os
from collections.abc import Iterator
from pathlib import Path

from fundusgraph.core.errors import DataError, listing

MAX_DEPTH = 4


def find_file(root: Path, name: str) -> Path | None:
    """The file of this name, in any letter case, nearest to `root`. Archives add wrappers."""
    level = [root]
    for _ in range(MAX_DEPTH + 1):
        entries = [entry for folder in level for entry in _entries(folder)]
        found = sorted(entry.path for entry in entries if entry.name.lower() == name.lower())
        if len(found) > 1:
            raise DataError(
                f"{root} holds {name} more than once. Set the dataset's 'folder' to the copy "
                f"that you mean:{listing(found)}"
            )
        if found:
            return Path(found[0])
        level = [Path(entry.path) for entry in entries if entry.is_dir()]
    return None


def photographs_by_stem(folder: Path) -> dict[str, Path]:
    """Every photograph under `folder`, by its name in lower case without the extension."""
    found = {}
    for entry in sorted(_entries(folder), key=lambda entry: entry.name):
        path = Path(entry.path)
        if entry.is_dir():
            found.update(photographs_by_stem(path))
        elif path.suffix.lower() in (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp"):
            found[path.stem.lower()] = path
    return found


def _entries(folder: Path) -> Iterator[os.DirEntry[str]]:
    if folder.is_dir():
        with os.scandir(folder) as entries:
            yield from (e for e in entries if not e.name.startswith((".", "__MACOSX")))
