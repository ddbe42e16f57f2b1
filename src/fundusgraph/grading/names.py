"""Grouping photographs into eyes by their files' names."""

import re
from collections import defaultdict
from collections.abc import Sequence

from fundusgraph.data.labels.grouping import MAX_VIEWS, natural_order
from fundusgraph.data.labels.rows import read_side
from fundusgraph.grading.cases import Case, arrange, numbered_slots

# As in 12_left, 12_l1, 21_0758_right_02, "Doe OD macula" and p12/OS_1. The side must be in the
# file's own name: a folder named left may well hold the left eyes of many people.
_SIDED = re.compile(
    r"(?P<patient>.*[^ _\-./])[ _\-./]+(?P<eye>left|right|od|os|le|re|l|r)"
    r"(?:(?:[ _\-.]+|(?=\d))(?P<view>\d{1,2}|\(\d\)|[^\W\d_][^/]{0,30}))?\.[^./]+",
    re.IGNORECASE,
)
# Anything else after the side may be a date or a serial number, and so another visit.
_VIEW = re.compile(
    r"\(?(\d*)\)?|(?:view|field|fov|f|v)[ _\-]?(\d\d?)|.*(?:macula|fovea|dis[ck]|nasal|temporal"
    r"|superior|inferior).*",
    re.IGNORECASE,
)

Key = tuple[str, str, str]


def group_by_name(
    images: Sequence[str], pattern: str | None, views: int
) -> tuple[list[Case], list[str]]:
    """The eyes, and what users should know. A name that says nothing is an eye by itself."""
    own = pattern and re.compile(pattern, re.IGNORECASE)
    eyes: dict[Key, list[tuple[str, str]]] = defaultdict(list)
    alone = []
    for image in images:
        if parts := _by_pattern(image, own) if own else _by_side(image):
            eyes[parts[:3]].append((parts[3], image))
        else:
            alone.append(image)
    notes, cases = [], []
    for (patient, eye, visit), photographs in eyes.items():
        name = "_".join(filter(None, (patient, eye, visit)))
        if len(photographs) > MAX_VIEWS:
            alone += [image for _, image in photographs]
            notes.append(f"Over {MAX_VIEWS} photographs are named as {name}, so each stands alone.")
        else:
            slots = _slots([view for view, _ in photographs], views)
            placed = arrange((slots.get(view), image) for view, image in photographs)
            cases.append(Case(name, placed, patient, visit))
    if cases:
        example = max(cases, key=lambda case: len(case.photographs))
        notes.append(
            f"Photographs are grouped into eyes by their names: {example.id} has "
            f"{', '.join(example.photographs)}. If that is wrong, use --pattern, --separate or "
            "a table."
        )
    if alone and (cases or pattern):
        notes.append(f"Photographs whose names give no eye, and that stand alone: {len(alone):,}.")
    cases += [Case(image, (image,)) for image in alone]
    return sorted(cases, key=lambda case: natural_order(case.id)), notes


def _by_side(image: str) -> tuple[str, str, str, str] | None:
    """Patient, eye, visit and view."""
    name = _SIDED.fullmatch(image)
    view = name and _VIEW.fullmatch(name["view"] or "")
    if not (name and view):
        return None
    return name["patient"], read_side(name["eye"].lower()), "", view[1] or view[2] or view[0]


def _by_pattern(image: str, pattern: re.Pattern[str]) -> tuple[str, str, str, str] | None:
    match = pattern.search(image)
    parts = defaultdict(str, match.groupdict("") if match else {})
    # As in a table, a patient's photographs are of one eye only if they are named as its views.
    if not (parts["patient"] and (parts["eye"] or parts["view"])):
        return (parts["patient"], image, parts["visit"], "") if parts["patient"] else None
    return parts["patient"], read_side(parts["eye"].lower()), parts["visit"], parts["view"]


def _slots(names: Sequence[str], views: int) -> dict[str, int]:
    """The macula comes first, as in the public datasets."""
    named = {it: 0 for it in names if re.search("macula|fovea", it, re.IGNORECASE)}
    named |= {it: 1 for it in names if re.search("dis[ck]", it, re.IGNORECASE) and views > 1}
    return numbered_slots(names, views) or named
