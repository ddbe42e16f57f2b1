"""Which of the model's views each photograph of an eye is."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import count

from fundusgraph.data.labels.grouping import natural_order
from fundusgraph.grading.cases import Slots

_NUMBERED = re.compile(r"(?:view|field|fov|f|v)?[ _\-]?\(?(\d{1,4})\)?", re.IGNORECASE)


def view_number(name: str) -> int | None:
    """Of 2, 02, (2) or field 2."""
    match = _NUMBERED.fullmatch(name)
    return int(match[1]) if match else None


@dataclass(frozen=True)
class ViewOrder:
    """The model's dataset had `views` views, and `names` for them if it was a user's table.

    `first` is the number that the input gives to its first view.
    """

    views: int
    names: Sequence[str] = ()
    first: int = 1

    def slot(self, name: str) -> int | None:
        """By that name alone, so that no other row can move a photograph."""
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
        """From (view, image) in any order to each image's slot, and any doubt about them.

        Without a name, or if no name of the eye's is known, photographs fill the free slots. An
        unknown or repeated view beside known ones goes after the model's, and passes for none.
        """
        ordered = sorted(photographs, key=lambda it: [*map(natural_order, it)])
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
        for image, least in rest:
            placed[next(slot for slot in count(least) if slot not in placed)] = image
        return tuple(placed.get(slot) for slot in range(max(placed) + 1)), tuple(doubts)
