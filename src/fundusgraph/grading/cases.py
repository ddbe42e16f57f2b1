"""The eyes that are to be graded."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from fundusgraph.data.images import ImageSource, InMemory
from fundusgraph.data.spreadsheet import Sheet

Slots = tuple[str | None, ...]


@dataclass(frozen=True, slots=True)
class Case:
    """One eye at one visit. `images` has a path from the root for each view, or None.

    `patient` is empty where it is unknown. `doubts` are reasons for a review, and `notes` only
    inform. An eye with a `fault` cannot be graded. `may_belong_to` lists the patients whose eye
    this may be, though it is not counted as theirs; `patient` is among them if the visit is unsure.
    `lines` has the numbers of the table's lines that list it.
    """

    id: str
    images: Slots
    patient: str = ""
    visit: str = ""
    label: int | None = None
    notes: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()
    fault: str = ""
    may_belong_to: tuple[str, ...] = ()
    lines: tuple[int, ...] = field(default=(), compare=False)

    @property
    def photographs(self) -> list[str]:
        """The paths of the views that the eye has."""
        return list(filter(None, self.images))


@dataclass(frozen=True)
class GradingInputs:
    """The eyes to grade, with paths from `root`.

    `notes` say how the input was read. `off_scale` has the label cells that are not grades.
    `sheet` is the table, if the input is one, and `id_columns` its columns of images and patients.
    `absent` counts the eyes that a dataset lists, and that are left out as they have no photograph.
    `in_memory` has the pictures that are no files, by the names that the cases use.
    """

    root: Path
    cases: Sequence[Case]
    notes: Sequence[str] = ()
    off_scale: Sequence[str] = ()
    sheet: Sheet | None = None
    id_columns: Sequence[str] = ()
    absent: int = 0
    in_memory: Mapping[str, InMemory] = field(default_factory=dict)

    def source(self, image: str) -> ImageSource:
        """Return the picture in memory that has this name, or else the path of the file."""
        return self.in_memory.get(image) or self.root / image


def printable(text: str) -> str:
    """Replace the bytes of a file name that are not valid Unicode."""
    return os.fsencode(text).decode(errors="replace")
