"""Telling the pictures that our commands wrote from a user's photographs."""

from pathlib import Path

from fundusgraph.core.formats import GRADING, SEGMENTATION

PICTURES = "pictures"

_FOLDERS = {PICTURES: GRADING, "masks": SEGMENTATION, "overlays": SEGMENTATION}


def is_output(path: Path, top: Path) -> bool:
    """Tell whether a file under `top` is a picture that `grade` or `segment` wrote."""
    folders = (top / parent for parent in path.relative_to(top).parents[:-1])
    ours = (folder for folder in folders if folder.name in _FOLDERS)
    return any(_FOLDERS[folder.name].path(folder.parent).exists() for folder in ours)
