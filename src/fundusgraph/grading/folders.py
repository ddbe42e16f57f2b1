"""The pictures in a folder, and what else is there."""

import re
from pathlib import Path
from typing import NamedTuple

from fundusgraph.core.errors import DataError
from fundusgraph.core.search import walk
from fundusgraph.data.dicom import is_dicom_document
from fundusgraph.data.images import SUFFIXES, is_picture
from fundusgraph.data.outputs import PICTURES, is_output

__all__ = ["PICTURES", "Listing", "holds_no_picture", "is_unread_picture", "list_pictures"]

# Text, tables and what file managers leave behind.
_WITHOUT_PICTURES = (
    *(".txt", ".md", ".log", ".ini", ".json", ".xml", ".yaml", ".yml", ".htm", ".html", ".xmp"),
    *(".csv", ".tsv", ".xls", ".xlsx", ".xlsm", ".ods", "thumbs.db"),
)
# Cameras' raw files, ophthalmic makers' own formats, and rarer general ones.
_UNREAD_PICTURES = (
    *(".raw", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".orf", ".raf", ".rw2"),
    *(".e2e", ".sdb", ".fda", ".fds", ".img", ".heif", ".jxl", ".j2k", ".psd", ".pgm", ".tga"),
)


class Listing(NamedTuple):
    """Paths from the folder. `locked` are the subfolders that cannot be opened."""

    pictures: list[str]
    others: list[str]
    locked: list[str]


def list_pictures(folder: Path) -> Listing:
    """Everything under `folder`, less our own output."""
    locked: list[str] = []
    pictures: list[str] = []
    others: list[str] = []
    for entry in walk(folder, locked):
        path = Path(entry.path)
        if not is_output(path, folder):
            (pictures if is_picture(path) else others).append(path.relative_to(folder).as_posix())
    if not pictures:
        cause = f" {locked[0]} cannot be opened." if locked else ""
        cause += f" Other files: {len(others):,}, such as {others[0]}." if others else ""
        raise DataError(
            f"{folder} holds no JPEG, PNG, TIFF, BMP or DICOM picture. Name a folder that does."
            + cause
        )
    return Listing(pictures, others, [Path(it).relative_to(folder).as_posix() for it in locked])


def holds_no_picture(path: Path) -> bool:
    """Whether that is certain. A PDF, an archive or an unknown kind of file may hold one."""
    return path.name.lower().endswith(_WITHOUT_PICTURES) or is_dicom_document(path)


def is_unread_picture(path: Path) -> bool:
    """Whether its name is a photograph's, as with a.cr2, a.jpg.part or a damaged IM0001."""
    name = path.name.lower()
    return (
        name.endswith(_UNREAD_PICTURES)
        or any(f"{suffix}." in name for suffix in SUFFIXES)
        or re.fullmatch(r"[^.]*\d[\d.]*", name) is not None
    )
