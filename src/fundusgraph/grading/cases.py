"""The eyes that are to be graded."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from fundusgraph.data.labels.grouping import natural_order

Slots = tuple[str | None, ...]


@dataclass(frozen=True, slots=True)
class Case:
    """One eye at one visit. `images` has a path from the root for each view, or None.

    `patient` is empty where it is unknown. With a `fault`, the eye cannot be graded.
    """

    id: str
    images: Slots
    patient: str = ""
    visit: str = ""
    label: int | None = None
    notes: tuple[str, ...] = ()
    fault: str = ""

    @property
    def photographs(self) -> list[str]:
        return list(filter(None, self.images))


@dataclass(frozen=True)
class Intake:
    """`notes` say how the input was understood."""

    root: Path
    cases: Sequence[Case]
    notes: Sequence[str] = ()


def arrange(photographs: Iterable[tuple[int | None, str]]) -> Slots:
    """Each photograph in its slot, whatever order they come in.

    One without a slot takes the first that is free. One whose slot is taken goes to the end, so
    that it is graded too, and passes for no other view.
    """
    slots: dict[int, str] = {}
    surplus = []
    ordered = sorted(set(photographs), key=lambda it: (it[0] is None, natural_order(it[1]), it))
    for slot, image in ordered:
        if image in slots.values() or image in surplus:
            continue
        if slot is None:
            slot = next(free for free in range(len(slots) + 1) if free not in slots)
        if slots.setdefault(slot, image) != image:
            surplus.append(image)
    return (*(slots.get(slot) for slot in range(max(slots) + 1)), *surplus)


def numbered_slots(views: Iterable[str], most: int) -> dict[str, int]:
    """Views that are all named by a number from 1 to `most` have their slots; others have none."""
    numbers = {view: int(view) if view.isdecimal() and len(view) < 9 else 0 for view in views}
    fit = all(1 <= number <= most for number in numbers.values())
    return {view: number - 1 for view, number in numbers.items()} if fit else {}


def printable(text: str) -> str:
    """A file's name need not be valid Unicode."""
    return os.fsencode(text).decode(errors="replace")
