"""Finding a publisher's files, however the archive was unpacked."""

import os
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from fundusgraph.core.errors import DataError, listing

MAX_DEPTH = 6
# A folder with more subfolders than this holds patients, and not wrappers around a dataset.
_MOST_WRAPPERS = 200


def entries(folder: str | Path) -> list[os.DirEntry[str]]:
    """List a folder by name, without hidden files and those that macOS and Office leave."""
    try:
        with os.scandir(folder) as found:
            visible = [e for e in found if not e.name.startswith((".", "__MACOSX", "~$"))]
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return []
    return sorted(visible, key=lambda entry: entry.name)


def walk(folder: str | Path, locked: list[str] | None = None) -> Iterator[os.DirEntry[str]]:
    """Yield every file under `folder`. Links are followed, to each folder once.

    The folders that cannot be opened are appended to `locked`, if that is given.
    """
    pending, seen = deque([os.fspath(folder)]), {os.path.realpath(folder)}
    while pending:
        if locked is not None and not os.access(pending[0], os.R_OK | os.X_OK):
            locked.append(pending.popleft())
            continue
        for entry in entries(pending.popleft()):
            if not _is_folder(entry):
                yield entry
            elif (real := os.path.realpath(entry.path)) not in seen:
                seen.add(real)
                pending.append(entry.path)


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # A link that leads to itself.
        return False


def levels(root: Path) -> Iterator[list[os.DirEntry[str]]]:
    """Yield the entries of `root`, then those of all its subfolders, and so on."""
    folders = [str(root)]
    for _ in range(MAX_DEPTH + 1):
        listed = [entries(folder) for folder in folders]
        yield [entry for contents in listed for entry in contents]
        inner = ([entry.path for entry in contents if _is_folder(entry)] for contents in listed)
        folders = [path for paths in inner if len(paths) <= _MOST_WRAPPERS for path in paths]


def find_all(root: Path, name: str) -> list[Path]:
    """Find the files or folders of this name, in any letter case, that are nearest to `root`."""
    for level in levels(root):
        if found := [Path(entry.path) for entry in level if entry.name.lower() == name.lower()]:
            return found
    return []


def find_file(root: Path, name: str) -> Path | None:
    """Find the one nearest file or folder of this name. Several are an error."""
    found = find_all(root, name)
    if len(found) > 1:
        raise DataError(
            f"{root} holds {name} more than once. Set the dataset's 'folder' to the copy "
            f"that you mean:{listing(list(map(str, found)))}"
        )
    return found[0] if found else None
