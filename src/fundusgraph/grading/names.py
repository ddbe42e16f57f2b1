"""Grouping photographs into eyes by their DICOM tags and their files' names."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from fundusgraph.data.dicom import NO_TAGS, Tags
from fundusgraph.data.labels.grouping import MAX_VIEWS, natural_order, tag_conflicts
from fundusgraph.data.labels.rows import SIDES, read_side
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


class _ParsedName(NamedTuple):
    """What a photograph's name and tags say of its patient, eye, visit and view."""

    image: str
    patient: str
    eye: str
    visit: str = ""
    view: str = ""


def group_by_name(
    images: Sequence[str],
    pattern: str | None,
    order: ViewOrder,
    tags: Mapping[str, Tags] | None = None,
) -> tuple[list[Case], list[str]]:
    """Group photographs into eyes, and return the eyes and notes for the user.

    DICOM `tags`, keyed by image, come before any name. A photograph of which neither says anything
    is an eye by itself.
    """
    regex = re.compile(pattern, re.IGNORECASE) if pattern else None
    tags = {image: (tags or {}).get(image, NO_TAGS) for image in images}
    eyes: dict[tuple[str, str, str], list[_ParsedName]] = defaultdict(list)
    spelt: dict[str, str] = {}
    alone, cases = [], []
    for image in sorted(images):
        name = _with_tags(_by_pattern(image, regex) if regex else _by_side(image), tags[image])
        if name.patient:
            patient = spelt.setdefault(name.patient.casefold(), name.patient)
            eyes[patient, name.eye, name.visit].append(name)
        else:
            alone.append(Case(image, (image,)))
    for (patient, eye, visit), names in eyes.items():
        eye_tags = {name.image: tags[name.image] for name in names}
        tagged = all(tag.patient and tag.visit for tag in eye_tags.values())
        if len(names) > MAX_VIEWS or not (regex or tagged or _may_be_views(names, order.views)):
            for image, tag in eye_tags.items():
                whose = (patient, visit) if tag.patient else ("", "")
                alone.append(Case(image, (image,), *whose))
        else:
            slots, doubts = order.arrange((name.view, name.image) for name in names)
            joined = eye if eye in slots else "_".join(filter(None, (patient, eye, visit)))
            doubts += tuple(tag_conflicts(eye, eye_tags))
            cases.append(Case(joined, slots, patient, visit, doubts=doubts))
    notes = []
    if cases:
        example = max(cases, key=lambda case: len(case.photographs))
        by_tags = any(tags[image] != NO_TAGS for image in example.photographs)
        basis, cure = ("DICOM tags", "") if by_tags else ("names", "--pattern, ")
        notes.append(
            f"Photographs are grouped into eyes by their {basis}: {example.id} has "
            f"{', '.join(example.photographs)}. If that is wrong, use {cure}--separate or a table."
        )
    if alone and (eyes or pattern):
        notes.append(f"Photographs whose names give no eye, and that stand alone: {len(alone):,}.")
    return sorted([*cases, *alone], key=lambda case: natural_order(case.id)), notes


def patient_in_name(image: str) -> str:
    """Return the patient in a name such as 12_left.jpg, or an empty string."""
    return _by_side(image).patient


def view_in_name(image: str) -> str:
    """Return the view in a name such as 12_left_2.jpg, or an empty string."""
    return _by_side(image).view


def _with_tags(name: _ParsedName, tags: Tags) -> _ParsedName:
    """Replace the parts of a parsed name that the DICOM tags also give."""
    return name._replace(
        patient=tags.patient or name.patient,
        eye=tags.eye if tags.eye in SIDES else name.eye,
        visit=tags.visit or name.visit,
    )


def _by_side(image: str) -> _ParsedName:
    """Parse a name in the usual form: the patient, the side, and perhaps the view."""
    if not (name := _SIDED.fullmatch(image)):
        return _ParsedName(image, patient="", eye=image)
    side = read_side(name["eye"].lower())
    return _ParsedName(image, name["patient"], side, view=name["view"] or "")


def _by_pattern(image: str, pattern: re.Pattern[str]) -> _ParsedName:
    """Parse a name with the user's regular expression."""
    match = pattern.search(image)
    parts = defaultdict(str, match.groupdict("") if match else {})
    # As in a table, a patient's photographs are of one eye only if they are named as its views.
    eye = read_side(parts["eye"].lower()) if parts["eye"] or parts["view"] else image
    return _ParsedName(image, parts["patient"], eye, parts["visit"], parts["view"])


def _may_be_views(names: Sequence[_ParsedName], views: int) -> bool:
    """Tell whether the names' numbers can be views. High or distant ones are patients or years."""
    numbers = [number for name in names if (number := view_number(name.view)) is not None]
    most = max(views, _USUAL_VIEWS)
    return not numbers or (max(numbers) <= 2 * most and max(numbers) - min(numbers) < most)
