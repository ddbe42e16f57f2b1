"""Grouping photographs into eyes by their files' names."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from fundusgraph.data.labels.grouping import MAX_VIEWS, natural_order
from fundusgraph.data.labels.rows import read_side
from fundusgraph.grading.cases import Case
from fundusgraph.grading.views import ViewOrder, view_number

_WORD = (
    "(?:optic|macular?|foveal?|dis[ck]|nasal|temporal|superior|inferior|cent(?:er|re|red|ered)"
    "|field|view)"
)
# As in 12_left, 12_l1, 21_0758_right_02, "Doe OD macula" and p12/OS_1. The side must be in the
# file's own name: a folder named left may well hold the left eyes of many people. Anything but a
# view after it may be a date or a serial number, and so another visit.
_SIDED = re.compile(
    r"(?P<patient>.*[^ _\-./])[ _\-./]+(?P<eye>left|right|od|os|le|re|l|r)(?:(?:[ _\-.]+|(?=\d))"
    rf"(?P<view>(?:view|field|fov|f|v)?[ _\-]?\d\d?|\(\d\)|{_WORD}(?:[ _\-]?{_WORD}){{0,3}}))?"
    r"\.[^./]+",
    re.IGNORECASE,
)
# A camera that takes four views of each eye may count on from one eye to the other.
_USUAL_VIEWS = 4


class _Name(NamedTuple):
    image: str
    patient: str
    eye: str
    visit: str = ""
    view: str = ""


def group_by_name(
    images: Sequence[str], pattern: str | None, order: ViewOrder
) -> tuple[list[Case], list[str]]:
    """The eyes, and what users should know. A name that says nothing is an eye by itself."""
    own = re.compile(pattern, re.IGNORECASE) if pattern else None
    eyes: dict[tuple[str, str, str], list[_Name]] = defaultdict(list)
    spelt: dict[str, str] = {}
    alone, cases = [], []
    for image in sorted(images):
        if name := _by_pattern(image, own) if own else _by_side(image):
            patient = spelt.setdefault(name.patient.casefold(), name.patient)
            eyes[patient, name.eye, name.visit].append(name)
        else:
            alone.append(image)
    for (patient, eye, visit), names in eyes.items():
        if len(names) > MAX_VIEWS or not (own or _may_be_views(names, order.views)):
            alone += [name.image for name in names]
        else:
            slots, doubts = order.arrange((name.view, name.image) for name in names)
            joined = eye if eye in slots else "_".join(filter(None, (patient, eye, visit)))
            cases.append(Case(joined, slots, patient, visit, doubts=doubts))
    notes = []
    if cases:
        example = max(cases, key=lambda case: len(case.photographs))
        notes.append(
            f"Photographs are grouped into eyes by their names: {example.id} has "
            f"{', '.join(example.photographs)}. If that is wrong, use --pattern, --separate or "
            "a table."
        )
    if alone and (eyes or pattern):
        notes.append(f"Photographs whose names give no eye, and that stand alone: {len(alone):,}.")
    cases += [Case(image, (image,)) for image in alone]
    return sorted(cases, key=lambda case: natural_order(case.id)), notes


def _by_side(image: str) -> _Name | None:
    if not (name := _SIDED.fullmatch(image)):
        return None
    return _Name(image, name["patient"], read_side(name["eye"].lower()), view=name["view"] or "")


def _by_pattern(image: str, pattern: re.Pattern[str]) -> _Name | None:
    match = pattern.search(image)
    parts = defaultdict(str, match.groupdict("") if match else {})
    # As in a table, a patient's photographs are of one eye only if they are named as its views.
    eye = read_side(parts["eye"].lower()) if parts["eye"] or parts["view"] else image
    name = _Name(image, parts["patient"], eye, parts["visit"], parts["view"])
    return name if name.patient else None


def _may_be_views(names: Sequence[_Name], views: int) -> bool:
    """Numbers that are high, or far apart, count patients or years."""
    numbers = [number for name in names if (number := view_number(name.view)) is not None]
    most = max(views, _USUAL_VIEWS)
    return not numbers or (max(numbers) <= 2 * most and max(numbers) - min(numbers) < most)
