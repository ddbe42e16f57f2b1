"""Grouping a label table's rows into eyes. Training and grading both call `group_rows`."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from fundusgraph.core.errors import DataError
from fundusgraph.data.dicom import BOTH_EYES, Tags
from fundusgraph.data.images import stem
from fundusgraph.data.labels.questions import patient_question, visit_questions
from fundusgraph.data.labels.rows import SIDES, LabelRow, RowReader
from fundusgraph.data.manifest import Manifest, Problem, Sample
from fundusgraph.study.dataset_specs import LabelTable

MAX_VIEWS = 16

_SIDE_IN_NAME = re.compile(r"\d[_-](left|right)\b", re.IGNORECASE)
_NO_PATIENT = "No patient is named"

# Patient, eye, photograph and visit. The photograph is empty unless it has to stand for its eye.
EyeKey = tuple[str, str, str, str]


class EyeGroups(NamedTuple):
    """A table's rows grouped by eye and visit, with what is uncertain about the grouping.

    `patient_question` is empty unless the table seems to hold patients that were not read.
    `visit_questions` has the rows of each eye that may span several visits, and what to ask.
    """

    eyes: dict[EyeKey, list[LabelRow]]
    notes: list[str]
    patient_question: str
    visit_questions: list[tuple[Sequence[LabelRow], str]]


def group_rows(reader: RowReader, rows: Sequence[LabelRow], for_splits: bool = True) -> EyeGroups:
    """Group rows into eyes by patient, eye and visit.

    A row stays by itself unless the table says which eye it shows. With `for_splits`, the notes
    also warn of leaks between splits.
    """
    patients = any(row.patient for row in rows)
    eyes = {row.eye for row in rows} - {""}
    notes = []
    # Without patients, "left" or 1 names no eye, whereas an id of its own does.
    most_codes = 2 if reader.columns.get("eye", "").endswith("id") else 5
    eye_ids = not patients and len(eyes) > most_codes and not eyes.intersection(SIDES)
    one_eye_each = patients and not eyes and len({row.view for row in rows}) > 1
    if one_eye_each:
        _require_one_eye_each(reader.table, rows)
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
    visits = list(visit_questions(reader, by_eye.values()))
    return EyeGroups(by_eye, notes, patient_question(reader, rows), visits)


def build_manifest(table: LabelTable, by_eye: Mapping[EyeKey, Sequence[LabelRow]]) -> Manifest:
    """Give each eye one grade and its views in order. The order of the rows has no effect."""
    notes: list[str] = []
    eyes: dict[tuple[str, ...], list[LabelRow]] = defaultdict(list)
    for eye, eye_rows in by_eye.items():
        for row in eye_rows:
            eyes[*eye, row.split].append(row)
    rows = [row for eye_rows in by_eye.values() for row in eye_rows]
    views = _view_names(table, [row for key in eyes if key[2] == "" for row in eyes[key]])
    if views:
        notes.append(f"Views, in order: {', '.join(view or '(blank)' for view in views)}.")

    problems = list(_similar_patients(table, rows))
    graded = {}
    for key in sorted(eyes):
        if (grade := _grade(table, eyes[key], problems)) is not None:
            graded[key] = grade, _arrange_views(table, eyes[key], views, problems)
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
    """Tell whether a dataset names its patients. If not, a split can part a person's two eyes."""
    # A manifest keeps its notes, so this holds of one that an earlier release stored too.
    if any(note.startswith(_NO_PATIENT) for note in manifest.notes):
        return False
    # A table always leaves notes. A public dataset without patients names each after its eye.
    return bool(manifest.notes) or any(
        sample.patient not in (sample.id, sample.id.rpartition("/")[2])
        for sample in manifest.samples
    )


def _require_one_eye_each(table: LabelTable, rows: Sequence[LabelRow]) -> None:
    """Refuse a table without an eye column in which a patient has one view twice at a visit."""
    seen: dict[tuple[str, str, str], LabelRow] = {}
    for row in rows:
        first = seen.setdefault((row.patient, row.visit, row.view), row)
        if row.patient and first.image != row.image:
            raise DataError(
                f"{table.labels} is ambiguous: lines {first.line} and {row.line} are the same view "
                "of one patient, and nothing says which views belong together. Add the column "
                "'eye', or 'visit' for repeat visits."
            )


def _similar_patients(table: LabelTable, rows: Sequence[LabelRow]) -> Iterator[Problem]:
    """Report ids such as 017 and 17, which stay apart but may be one patient."""
    spellings: dict[tuple[str, ...], dict[str, set[str]]] = defaultdict(dict)
    for patient, split in {(row.patient, row.split) for row in rows if row.patient}:
        key = tuple(word.lstrip("0") for word in re.findall(r"\d+|[^\W\d_]+", patient))
        spellings[key].setdefault(patient, set()).add(split)
    for _, variants in sorted(item for item in spellings.items() if len(item[1]) > 1):
        splits = sorted(set().union(*variants.values()))
        message = (
            f"{table.labels.name}: {' and '.join(map(repr, sorted(variants)))} count as different "
            f"patients, in {' and '.join(splits)}. If they are one person, write the id one way."
        )
        yield Problem("patient_leak" if len(splits) > 1 else "similar_patients", message)


def _view_names(table: LabelTable, rows: Sequence[LabelRow]) -> list[str]:
    """Return the table's view names in the order of the model's inputs; empty if it names none."""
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


def _grade(table: LabelTable, rows: Sequence[LabelRow], problems: list[Problem]) -> int | None:
    """Return an eye's grade. If its rows conflict, add a problem and return the worst, or None."""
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


def _arrange_views(
    table: LabelTable, rows: Sequence[LabelRow], views: Sequence[str], problems: list[Problem]
) -> list[str | None]:
    """Return an eye's photograph for each view, and add a problem for each surplus row."""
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
    """Name an eye after its patient, side and visit, or after its photograph if it stands alone."""
    return image or "_".join(filter(None, (patient, eye, visit)))


def distinct(names: Iterable[str]) -> Iterator[str]:
    """Make names unique by numbering the repeats, as in `a`, `a (2)`."""
    counts: Counter[str] = Counter()
    for base in names:
        name = base
        while counts[name]:
            counts[base] += 1
            name = f"{base} ({counts[base]})"
        counts[name] += 1
        yield name


def natural_order(name: str) -> tuple[str, str]:
    """Return a sort key that puts 2 before 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), stem(name)), name


def tag_conflicts(eye: str, tags: Mapping[str, Tags]) -> Iterator[str]:
    """Yield each reason why the tagged photographs may not all show this eye. No id is quoted."""
    for image, tag in tags.items():
        if tag.eye == BOTH_EYES:
            yield f"{image} is tagged as showing both eyes."
        elif tag.eye and eye in SIDES and tag.eye != eye:
            yield f"{image} is listed as a {eye} eye, and tagged as a {tag.eye} one."
    people = {(t.patient.casefold(), t.person): image for image, t in tags.items() if t.patient}
    if len(people) > 1:
        first, second, *_ = people.values()
        yield f"{first} and {second} count as one eye, and their DICOM tags name different people."


def tag_problems(file: str, eyes: Collection[Sequence[LabelRow]]) -> Iterator[Problem]:
    """Report tags that contradict a table's eyes, and patients who share a DICOM PatientID."""
    patients: dict[str, dict[str, str]] = defaultdict(dict)
    for rows in eyes:
        tags = {row.image: row.tags for row in rows}
        for conflict in tag_conflicts(rows[0].eye, tags):
            yield Problem("conflicting_tags", f"{file}: {conflict}", tuple(tags))
        for row in rows:
            if row.patient and row.tags.patient:
                patients[row.tags.patient].setdefault(row.patient, row.image)
    for images in patients.values():
        if len(images) > 1:
            first, second, *_ = images.values()
            message = (
                f"{file}: {first} and {second} have one PatientID, and count as two patients. If "
                "they are one person, give them one id."
            )
            yield Problem("similar_patients", message, (first, second))
