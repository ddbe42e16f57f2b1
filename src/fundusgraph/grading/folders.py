"""The pictures in a folder, and what else is there."""

from pathlib import Path

from fundusgraph.core.errors import DataError
from fundusgraph.core.search import walk
from fundusgraph.data.images import is_picture
from fundusgraph.data.outputs import PICTURES, is_output

__all__ = ["PICTURES", "list_pictures"]


def list_pictures(folder: Path) -> tuple[list[str], list[str]]:
    """Their paths from `folder`, less our own output; and what users should know."""
    locked: list[str] = []
    pictures: list[str] = []
    others: list[str] = []
    for entry in walk(folder, locked):
        path = Path(entry.path)
        if not is_output(path, folder):
            (pictures if is_picture(path) else others).append(path.relative_to(folder).as_posix())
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
