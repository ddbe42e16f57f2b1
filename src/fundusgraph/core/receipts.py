"""Path lists: files that stand for other files, such as the photographs in a user's table."""

import json
from collections.abc import Iterable
from pathlib import Path

from fundusgraph.core.files import write_text

PATH_LIST = ".paths"


def write_path_list(path: Path, listed: Iterable[str]) -> None:
    """Write the paths as a sorted JSON list."""
    write_text(path, json.dumps(sorted(listed), indent=0) + "\n")


def read_path_list(path: Path) -> list[Path]:
    """Read a list from `write_path_list`. A list that has not been written yet is empty."""
    return list(map(Path, json.loads(path.read_bytes()))) if path.is_file() else []
