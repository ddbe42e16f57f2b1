"""Assigning each photograph of an eye to one of the model's view slots."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import count

from fundusgraph.data.labels.grouping import natural_order
from fundusgraph.grading.cases import Slots

_NUMBERED = re.compile(r"(?:view|field|fov|f|v)?[ _\-]?\(?(\d{1,4})\)?", re.IGNORECASE)


def view_number(name: str) -> int | None:
    """Parse the number in a view's name, such as 2, 02, (2) or field 2, or return None."""
    match = _NUMBERED.fullmatch(name)
    return int(match[1]) if match else None


@dataclass(frozen=True)
class ViewOrder:
    """The order of a model's views.

    The training dataset had `views` views, with `names` if it was a user's table. `first` is the
    number that the input gives to its first view.
    """

    views: int
    names: Sequence[str] = ()
    first: int = 1

    def slot(self, name: str) -> int | None:
        """Return the slot for a view's name, or None. No other row can move a photograph."""
        name, number = name.casefold(), view_number(name)
        if name and name in self.names:
            return self.names.index(name)
        if number is not None:
            return number - self.first if 0 <= number - self.first < self.views else None
        # As in the public datasets.
        if re.search("macula|fovea", name):
            return 0
        return 1 if re.search("dis[ck]", name) and self.views > 1 else None

    def arrange(self, photographs: Iterable[tuple[str, str]]) -> tuple[Slots, tuple[str, ...]]:
        """Put (view, image) pairs into slots, and return the slots and any reasons for a review.

        Photographs without a view's name fill the free slots, as all do if no name is known. An
        unknown or repeated view beside known ones goes after the model's slots, as an extra view.
        """
        ordered = sorted(photographs, key=lambda pair: [*map(natural_order, pair)])
        views = {image: view for view, image in ordered}
        known = any(self.slot(view) is not None for view in views.values())
        placed: dict[int, str] = {}
        doubts, rest = [], []
        firsts: dict[str, str] = {}
        for image, view in views.items():
            slot = self.slot(view)
            twin = (
                firsts.setdefault(view, image) if slot is None else placed.setdefault(slot, image)
            )
            if view and twin != image:
                doubts.append(f"{twin} and {image} are named as one view. Are they of one visit?")
            if slot is None or twin != image:
                rest.append((image, self.views if view and (known or twin != image) else 0))
        for image, first_slot in rest:
            placed[next(slot for slot in count(first_slot) if slot not in placed)] = image
        return tuple(placed.get(slot) for slot in range(max(placed) + 1)), tuple(doubts)
