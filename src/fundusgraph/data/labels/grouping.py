"""From rows, one for each photograph, to eyes with their views in order."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from fundusgraph.core.errors import DataError
from fundusgraph.data.images import stem
from fundusgraph.data.labels.rows import SIDES, Row
from fundusgraph.data.manifest import Manifest, Problem, Sample
from fundusgraph.study.specs import LabelTable

MAX_VIEWS = 16

_SIDE_IN_NAME = re.compile(r"\d[_-](left|right)\b", re.IGNORECASE)
_NO_PATIENT = "No patient is named"

# Patient, eye, photograph and visit. The photograph is empty unless it has to stand for its eye.
EyeKey = tuple[str, str, str, str]


def group_into_eyes(table: LabelTable, by_eye: Mapping[EyeKey, Sequence[Row]]) -> Manifest:
    """The result does not depend on the order of the rows."""
    notes: list[str] = []
    eyes: dict[tuple[str, ...], list[Row]] = defaultdict(list)
    for eye, own in by_eye.items():
        for row in own:
            eyes[*eye, row.split].append(row)
    rows = [row for own in by_eye.values() for row in own]
    views = _view_names(table, [row for key, own in eyes.items() if key[2] == "" for row in own])
    if views:
        notes.append(f"Views, in order: {', '.join(view or '(blank)' for view in views)}.")

    problems = list(_similar_patients(table, rows))
    graded = {}
    for key in sorted(eyes):
        if (grade := _grade(table, eyes[key], problems)) is not None:
            graded[key] = grade, _arranged(table, eyes[key], views, problems)
    width = max((len(images) for _, images in graded.values()), default=0)
    if width > 1 and not views:
        notes.append("No view is named, so an eye's photographs are its views in order of name.")
    # An eye can be in two splits, which the check then reports.
    names = distinct(eye_id(*key[:-1]) for key in graded)
    samples = [
        Sample(name, key[0], key[-1], grade, (*images, *[None] * (width - len(images))))
        for name, (key, (grade, images)) in zip(names, graded.items(), strict=True)
    ]
    return Manifest(table.root, samples, problems, notes=notes, view_names=views)


def knows_patients(manifest: Manifest) -> bool:
    """False if photographs or eyes stand in for patients, so that fellow eyes can be parted."""
    # A manifest keeps its notes, so this holds of one that an earlier release stored too.
    if any(note.startswith(_NO_PATIENT) for note in manifest.notes):
        return False
    # A table always leaves notes. A public dataset without patients names each after its eye.
    return bool(manifest.notes) or any(
        sample.patient not in (sample.id, sample.id.rpartition("/")[2])
        for sample in manifest.samples
    )


def rows_by_eye(
    table: LabelTable, rows: Sequence[Row], columns: Mapping[str, str], for_splits: bool = True
) -> tuple[dict[EyeKey, list[Row]], list[str]]:
    """The rows of each eye at each visit, and what users should know."""
    patients = any(row.patient for row in rows)
    eyes = {row.eye for row in rows} - {""}
    notes = []
    # Without patients, "left" or 1 names no eye, whereas an id of its own does.
    most_codes = 2 if columns.get("eye", "").endswith("id") else 5
    eye_ids = not patients and len(eyes) > most_codes and not eyes.intersection(SIDES)
    one_eye_each = patients and not eyes and len({row.view for row in rows}) > 1
    if one_eye_each:
        _require_one_eye_each(table, rows)
        notes.append("No eye is named, so a patient's views at one visit count as one eye.")
    elif patients and not eyes:
        notes.append("No eye is named, so each photograph counts as an eye.")
    elif not patients:
        unit = "eye" if eye_ids else "photograph"
        risk = ", and a person's two eyes may fall on both sides of a split" if for_splits else ""
        notes.append(f"{_NO_PATIENT}, so each {unit} counts as one{risk}.")
        if any(_SIDE_IN_NAME.search(row.image) for row in rows[:100]):
            notes.append(
                "The file names seem to say whose eye each is. To use that, set 'pattern' or "
                r"--pattern to '(?P<patient>\d+)_(?P<eye>left|right)'."
            )
    if patients and (unnamed := sum(not row.patient for row in rows)):
        notes.append(f"{_NO_PATIENT} for {unnamed:,} photographs, so each counts as one.")

    by_eye = defaultdict(list)
    for row in rows:
        if (row.patient and (one_eye_each or row.eye)) or (eye_ids and row.eye):
            by_eye[row.patient or row.eye, row.eye if patients else "", "", row.visit].append(row)
        else:
            by_eye[row.patient or row.image, "", row.image, ""].append(row)
    return by_eye, notes


def _require_one_eye_each(table: LabelTable, rows: Sequence[Row]) -> None:
    seen: dict[tuple[str, str, str], Row] = {}
    for row in rows:
        first = seen.setdefault((row.patient, row.visit, row.view), row)
        if row.patient and first.image != row.image:
            raise DataError(
                f"{table.labels} is ambiguous: lines {first.line} and {row.line} are the same view "
                "of one patient, and nothing says which views belong together. Add the column "
                "'eye', or 'visit' for repeat visits."
            )


def _similar_patients(table: LabelTable, rows: Sequence[Row]) -> Iterator[Problem]:
    """Ids such as 017 and 17 stay apart, but a spreadsheet may have made one from the other."""
    spellings: dict[tuple[str, ...], dict[str, set[str]]] = defaultdict(dict)
    for patient, split in {(row.patient, row.split) for row in rows if row.patient}:
        key = tuple(word.lstrip("0") for word in re.findall(r"\d+|[^\W\d_]+", patient))
        spellings[key].setdefault(patient, set()).add(split)
    for _, own in sorted(item for item in spellings.items() if len(item[1]) > 1):
        splits = sorted(set().union(*own.values()))
        message = (
            f"{table.labels.name}: {' and '.join(map(repr, sorted(own)))} count as different "
            f"patients, in {' and '.join(splits)}. If they are one person, write the id one way."
        )
        yield Problem("patient_leak" if len(splits) > 1 else "similar_patients", message)


def _view_names(table: LabelTable, rows: Sequence[Row]) -> list[str]:
    names = {row.view for row in rows}
    if len(names) > MAX_VIEWS:
        raise DataError(
            f"{table.labels} names {len(names):,} different views, and the limit is {MAX_VIEWS}. "
            "Give a kind of view the same name for every eye, or have the column ignored with "
            "'columns: {view: null}' or --column view=."
        )
    # The macula comes first, as in the public datasets.
    order = sorted(
        names, key=lambda n: (not n, "macula" not in n, "disc" not in n, natural_order(n))
    )
    return order if any(names) else []


def _grade(table: LabelTable, rows: Sequence[Row], problems: list[Problem]) -> int | None:
    grades = [row.grade for row in rows]
    if min(grades) == max(grades):
        return grades[0]
    worst = table.eye_grade == "worst"
    outcome = (
        "It takes the worst."
        if worst
        else "It is left out. Correct them, add the column 'visit' if these are repeat visits, "
        "or set 'eye_grade: worst'."
    )
    said = ", ".join(f"{row.grade} ({row.image}, line {row.line})" for row in rows[:MAX_VIEWS])
    message = f"{table.labels.name}: one eye has the conflicting grades {said}. {outcome}"
    problems.append(Problem("conflicting_grades", message, tuple(row.image for row in rows)))
    return max(grades) if worst else None


def _arranged(
    table: LabelTable, rows: Sequence[Row], views: Sequence[str], problems: list[Problem]
) -> list[str | None]:
    placed: dict[int, str] = {}
    for row in sorted(rows, key=lambda row: natural_order(row.image)) if len(rows) > 1 else rows:
        slot = views.index(row.view) if row.view in views else len(placed)
        if row.image in placed.values():
            kind, why = "repeated_row", "is listed again, and counts once"
        elif slot in placed or slot >= MAX_VIEWS:
            kind = "extra_photograph"
            why = (
                f"is left out, as its eye has {placed.get(slot, f'{MAX_VIEWS} views')} already. "
                "For repeat visits, add the column 'visit'"
            )
        else:
            placed[slot] = row.image
            continue
        message = f"{table.labels.name}, line {row.line}: {row.image} {why}."
        problems.append(Problem(kind, message, (row.image,)))
    return [placed.get(slot) for slot in range(len(views) or len(placed))]


def eye_id(patient: str, eye: str, image: str, visit: str) -> str:
    return image or "_".join(filter(None, (patient, eye, visit)))


def distinct(names: Iterable[str]) -> Iterator[str]:
    """A name that is taken gets a number, as in `a`, `a (2)`."""
    counts: Counter[str] = Counter()
    for base in names:
        name = base
        while counts[name]:
            counts[base] += 1
            name = f"{base} ({counts[base]})"
        counts[name] += 1
        yield name


def natural_order(name: str) -> tuple[str, str]:
    """Sorts 2 before 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), stem(name)), name
