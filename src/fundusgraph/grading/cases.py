"""The eyes that are to be graded."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

Slots = tuple[str | None, ...]


@dataclass(frozen=True, slots=True)
class Case:
    """One eye at one visit. `images` has a path from the root for each view, or None.

    `patient` is empty where it is unknown. `doubts` are reasons for a review, and `notes` only
    inform. An eye with a `fault` cannot be graded. `may_belong_to` lists the patients whose eye
    this may be, though it is not counted as theirs; `patient` is among them if the visit is unsure.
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

    @property
    def photographs(self) -> list[str]:
        """The paths of the views that the eye has."""
        return list(filter(None, self.images))


@dataclass(frozen=True)
class GradingInputs:
    """The eyes to grade, with paths from `root`.

    `notes` say how the input was read. `off_scale` has the label cells that are not grades.
    """

    root: Path
    cases: Sequence[Case]
    notes: Sequence[str] = ()
    off_scale: Sequence[str] = ()


def printable(text: str) -> str:
    """Replace the bytes of a file name that are not valid Unicode."""
    return os.fsencode(text).decode(errors="replace")
