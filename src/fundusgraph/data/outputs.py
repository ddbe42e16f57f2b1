"""Telling the pictures that our commands wrote from a user's photographs."""

from pathlib import Path

from fundusgraph.core.formats import GRADING, SEGMENTATION

PICTURES = "pictures"

_FOLDERS = {PICTURES: GRADING, "masks": SEGMENTATION, "overlays": SEGMENTATION}


def is_output(path: Path, top: Path) -> bool:
    """Whether `grade` or `segment` wrote one of the folders between `top` and the file."""
    folders = (top / parent for parent in path.relative_to(top).parents[:-1])
    return any(it.name in _FOLDERS and _FOLDERS[it.name].path(it.parent).exists() for it in folders)
