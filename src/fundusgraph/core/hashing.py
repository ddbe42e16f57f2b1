"""Checksums of settings, files and source code."""

import ast
import hashlib
import json
import os
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path

_SOURCE_ROOT = Path(__file__).parents[2]


def digest(value: object) -> str:
    """SHA-256 of a JSON value, whatever the order of its keys and whether 1 is written 1.0."""
    plain = json.loads(json.dumps(value), parse_float=_number)
    return hashlib.sha256(json.dumps(plain, sort_keys=True).encode()).hexdigest()


def short_digest(value: object) -> str:
    return digest(value)[:12]


def file_digest(path: Path, method: str = "sha256") -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, method).hexdigest()


def stat_fingerprint(path: Path) -> str | None:
    """A cheap sign of change in a file or tree: names, sizes and times. None if it is absent."""
    if not path.exists():
        return None
    sha = hashlib.sha256()
    for file in _files_under(path) if path.is_dir() else [path]:
        try:
            stat = file.stat()
        except OSError:  # A dangling link counts as an absent file.
            continue
        sha.update(os.fsencode(file) + f"\0{stat.st_size}\0{stat.st_mtime_ns}\0".encode())
    return sha.hexdigest()


@cache
def source_fingerprint(target: str) -> str | None:
    """Checksum of the code behind "module:Class", read without importing it (or torch).

    It covers the module, and what that imports from `fundusgraph.models` or from its own
    package. None means that the module cannot be found from here.
    """
    first = target.partition(":")[0]
    own = "fundusgraph.models" if first.startswith("fundusgraph.") else first.partition(".")[0]
    sources: dict[str, str] = {}
    pending = [first]
    while pending:
        module = pending.pop()
        path = None if module in sources else _find_module(module)
        if path is not None:
            source = path.read_bytes().replace(b"\r\n", b"\n")
            sources[module] = hashlib.sha256(source).hexdigest()
            package = module if path.name == "__init__.py" else module.rpartition(".")[0]
            pending += [
                name
                for name in _imports(source, package)
                if f"{name}.".startswith(("fundusgraph.models.", f"{own}."))
            ]
    return short_digest(sources) if sources else None


def _number(text: str) -> float:
    value = float(text)
    return int(value) if value.is_integer() else value


def _files_under(root: Path) -> Iterator[Path]:
    seen = set()
    for folder, folders, names in os.walk(root, followlinks=True):
        if (real := os.path.realpath(folder)) in seen:  # Links can form a loop.
            folders.clear()
            continue
        seen.add(real)
        folders.sort()
        yield from (Path(folder, name) for name in sorted(names) if not name.startswith("."))


def _find_module(module: str) -> Path | None:
    for root in (_SOURCE_ROOT, Path.cwd(), *map(Path, sys.path)):
        stem = root.joinpath(*module.split("."))
        for path in (stem / "__init__.py", stem.with_suffix(".py")):
            if path.is_file():
                return path
    return None


def _imports(source: bytes, package: str) -> Iterator[str]:
    try:
        tree = ast.parse(source)
    except SyntaxError:  # Importing the model reports this, with its line.
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parent = package.rsplit(".", node.level - 1)[0] if node.level else None
            base = ".".join(filter(None, [parent, node.module]))
            yield base
            yield from (f"{base}.{alias.name}" for alias in node.names)
