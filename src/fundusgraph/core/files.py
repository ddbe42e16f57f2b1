"""Atomic writes: a file or folder appears whole or not at all.

Work goes under a temporary name that is fixed for its target, so whatever a killed process left
behind is cleared by the next attempt.
"""

import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

PATH_LIST = ".paths"


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which becomes `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    try:
        yield partial
        _flush(partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """Yield an empty folder, which replaces `path` if the block succeeds."""
    partial = path.with_name(f".{path.name}.partial")
    replaced = path.with_name(f".{path.name}.replaced")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    try:
        yield partial
        # A rename cannot overwrite a full folder, and deleting in place could be interrupted.
        shutil.rmtree(replaced, ignore_errors=True)
        if path.exists():
            path.rename(replaced)
        partial.rename(path)
        shutil.rmtree(replaced, ignore_errors=True)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 atomically, with the same line ends on every system."""
    with atomic_file(path) as partial:
        partial.write_bytes(text.encode())


def keep_out_of_git(folder: Path, names: Iterable[str]) -> None:
    """Add names to the folder's .gitignore, as they hold patients' data. Existing lines stay."""
    path = folder / ".gitignore"
    before = path.read_bytes() if path.exists() else b"/.gitignore\n"
    wanted = (f"/{name}".encode() for name in names)
    if lacking := [line for line in wanted if line not in before.splitlines()]:
        with atomic_file(path) as partial:
            partial.write_bytes(b"\n".join([before.rstrip(b"\n"), *lacking, b""]))


def _flush(path: Path) -> None:
    # Otherwise a power cut can leave the new name on a file whose content never reached the disk.
    with path.open("r+b") as file:
        os.fsync(file.fileno())


def write_path_list(path: Path, listed: Iterable[str]) -> None:
    """Write the paths as a sorted JSON list."""
    write_text(path, json.dumps(sorted(listed), indent=0) + "\n")


def read_path_list(path: Path) -> list[Path]:
    """Read a list from `write_path_list`. A list that has not been written yet is empty."""
    return list(map(Path, json.loads(path.read_bytes()))) if path.is_file() else []
