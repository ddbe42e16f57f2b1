"""Checksums of settings and files."""

import hashlib
import json
import os
from collections.abc import Iterator
from pathlib import Path


def digest(value: object) -> str:
    """SHA-256 of a JSON value, whatever the order of its keys and whether 1 is written 1.0."""
    plain = json.loads(json.dumps(value), parse_float=_number)
    return hashlib.sha256(json.dumps(plain, sort_keys=True).encode()).hexdigest()


def short_digest(value: object) -> str:
    """The first 12 characters of `digest`, as used in ids."""
    return digest(value)[:12]


def file_digest(path: Path, method: str = "sha256") -> str:
    """The hexadecimal checksum of a file's content."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, method).hexdigest()


def stat_fingerprint(path: Path) -> str | None:
    """Hash the paths, sizes and times of a file or a tree, reading none. None if it is absent."""
    if not path.exists():
        return None
    sha = hashlib.sha256()
    for file in files_under(path):
        try:
            stat = file.stat()
        except OSError:  # A dangling link counts as an absent file.
            continue
        sha.update(os.fsencode(file) + f"\0{stat.st_size}\0{stat.st_mtime_ns}\0".encode())
    return sha.hexdigest()


def _number(text: str) -> float:
    value = float(text)
    return int(value) if value.is_integer() else value


def files_under(root: Path) -> Iterator[Path]:
    """Yield a file itself, or the visible files of a tree in a fixed order."""
    if root.is_file():
        yield root
    seen = set()
    for folder, folders, names in os.walk(root, followlinks=True):
        if (real := os.path.realpath(folder)) in seen:  # Links can form a loop.
            folders.clear()
            continue
        seen.add(real)
        folders.sort()
        yield from (Path(folder, name) for name in sorted(names) if not name.startswith("."))
