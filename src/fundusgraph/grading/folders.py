"""The pictures in a folder, and what else is there."""

from pathlib import Path

from fundusgraph.core.errors import DataError
from fundusgraph.core.formats import GRADING, SEGMENTATION
from fundusgraph.core.search import walk
from fundusgraph.data.images import is_picture

PICTURES = "pictures"

_OUTPUTS = {PICTURES: GRADING, "masks": SEGMENTATION, "overlays": SEGMENTATION}


def list_pictures(folder: Path) -> tuple[list[str], list[str]]:
    """Their paths from `folder`, less our own output; and what users should know."""
    locked: list[str] = []
    pictures: list[str] = []
    others: list[str] = []
    for entry in walk(folder, locked):
        path = Path(entry.path)
        name = path.relative_to(folder)
        if any(_is_output(folder / parent) for parent in name.parents[:-1]):
            continue
        (pictures if is_picture(path) else others).append(name.as_posix())
    notes = [
        f"{what}: {len(names):,}, such as {names[0]}."
        for what, names in (
            ("Files that are not pictures, and are passed over", others),
            ("Folders that cannot be opened, and are passed over", locked),
        )
        if names
    ]
    if not pictures:
        raise DataError(
            f"{folder} holds no JPEG, PNG, TIFF, BMP or DICOM file. Name a folder that does. "
            + " ".join(notes)
        )
    return pictures, notes


def _is_output(folder: Path) -> bool:
    return folder.name in _OUTPUTS and _OUTPUTS[folder.name].path(folder.parent).exists()
