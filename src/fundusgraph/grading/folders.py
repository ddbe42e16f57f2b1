"""Listing the pictures in a folder, and classifying its other files."""

import re
from pathlib import Path
from typing import NamedTuple

from fundusgraph.core.errors import DataError
from fundusgraph.core.search import walk
from fundusgraph.data.dicom import is_dicom_document
from fundusgraph.data.images import SUFFIXES, is_picture
from fundusgraph.data.outputs import is_output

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


class FileList(NamedTuple):
    """A folder's files, as relative paths. `locked` has the subfolders that cannot be opened."""

    pictures: list[str]
    others: list[str]
    locked: list[str]


def list_pictures(folder: Path) -> FileList:
    """List every file under `folder`, except the pictures that our commands wrote."""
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
    locked = [Path(subfolder).relative_to(folder).as_posix() for subfolder in locked]
    return FileList(pictures, others, locked)


def holds_no_picture(path: Path) -> bool:
    """Tell whether a file certainly holds no picture. A PDF or an archive may hold one."""
    return path.name.lower().endswith(_WITHOUT_PICTURES) or is_dicom_document(path)


def is_unread_picture(path: Path) -> bool:
    """Tell whether a file is named like a photograph, as a.cr2, a.jpg.part and IM0001 are."""
    name = path.name.lower()
    return (
        name.endswith(_UNREAD_PICTURES)
        or any(f"{suffix}." in name for suffix in SUFFIXES)
        or re.fullmatch(r"[^.]*\d[\d.]*", name) is not None
    )
