"""The eyes that are to be graded."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

Slots = tuple[str | None, ...]


@dataclass(frozen=True, slots=True)
class Case:
    """One eye at one visit. `images` has a path from the root for each view, or None.

    `patient` is empty where it is unknown. `doubts` call for a review, and `notes` do not. With a
    `fault`, the eye cannot be graded. `may_belong_to` are the patients whose eye this may be,
    though it is not counted as theirs. Its own patient is among them if its visit is in doubt.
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
        return list(filter(None, self.images))


@dataclass(frozen=True)
class Intake:
    """`notes` say how the input was understood. `off_scale` are the cells that are no grade."""

    root: Path
    cases: Sequence[Case]
    notes: Sequence[str] = ()
    off_scale: Sequence[str] = ()


def printable(text: str) -> str:
    """A file's name need not be valid Unicode."""
    return os.fsencode(text).decode(errors="replace")
