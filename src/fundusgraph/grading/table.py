"""Turning a table into eyes to grade.

The table is parsed and grouped by `data.labels`, as for training. Unlike training, grading needs no
labels, leaves no row out, and puts the views in the model's order.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from fundusgraph.core.errors import ConfigError, DataError
from fundusgraph.data.dicom import NO_TAGS
from fundusgraph.data.labels.columns import read_split
from fundusgraph.data.labels.files import normalised
from fundusgraph.data.labels.grouping import MAX_VIEWS, eye_id, group_rows, tag_conflicts
from fundusgraph.data.labels.rows import (
    SIDES,
    LabelRow,
    RowReader,
    UnusableRowError,
    is_footer,
    read_side,
)
from fundusgraph.data.labels.scale import NoGrade
from fundusgraph.data.spreadsheet import column_key
from fundusgraph.grading.cases import Case, GradingInputs
from fundusgraph.grading.owners import PatientMatcher
from fundusgraph.grading.views import ViewOrder, view_number
from fundusgraph.study.dataset_specs import LabelTable

_UNLABELLED = -1
_SIDE = re.compile(r"(?<![a-z])(left|right|od|os)(?![a-z])")
_GRADE_HEADER = re.compile(r"grad(e|ing)|level|stage|severity|icdr|retinopathy|(^|_)dr(_|$)")

Record = dict[str, str]


def read_table(
    table: LabelTable,
    grades: Sequence[str],
    order: ViewOrder,
    subset: str | None = None,
    separate: bool = False,
    scale_named: bool = False,
) -> GradingInputs:
    """Read the eyes in a table, or in one `subset` of it. With `separate`, each row is an eye.

    `grades` is the table's scale. Unless `scale_named`, labels that look off it are not scored.
    """
    reader = RowReader(table, grades, required=("image",))
    return read_rows(reader, order, subset, separate, scale_named)


def read_rows(
    reader: RowReader, order: ViewOrder, subset: str | None, separate: bool, scale_named: bool
) -> GradingInputs:
    """As `read_table`, for a table that is open already."""
    records, spelt = _records(reader, subset), dict[str, str]()
    # Every line is first a case by itself. Those that name their eye are then joined.
    cases, rows = {}, []
    for line, record in records.items():
        cases[line], row = _read_line(reader, line, record, spelt)
        rows += [row] if row and not separate else []
    problems = (problem.message for problem in reader.problems[:10])
    notes = [*reader.notes(), *_overlooked_columns(reader), *problems]
    if rows:
        groups = group_rows(reader, rows, for_splits=False)
        notes += [*groups.notes, *filter(None, [groups.patient_question])]
        questions = {eye_rows[0].line: question for eye_rows, question in groups.visit_questions}
        notes += list(questions.values())[:1]
        if any(view_number(row.view) == 0 for row in rows):
            order = replace(order, first=0)
        for (patient, eye, image, visit), eye_rows in groups.eyes.items():
            parts = [cases.pop(row.line) for row in eye_rows]
            name = eye_id(parts[0].patient or patient, eye, image, visit)
            line = eye_rows[0].line
            cases[line] = _merge_cases(name, parts, eye_rows, order, questions.get(line))
    listed = _with_owners([cases[line] for line in sorted(cases)])
    if not scale_named and (doubt := reader.scale_warning()):
        notes.append(f"Nothing is scored, as {doubt} Name the table's scale with --grades.")
        listed = [replace(case, label=None) for case in listed]
    cells = (record.get("grade", "") for record in records.values())
    unknown = [cell for cell in cells if reader.grades.get(cell) is NoGrade.UNKNOWN]
    ids = [key for role, key in reader.columns.items() if role in ("image", "patient")]
    return GradingInputs(reader.table.root, listed, notes, unknown, reader.sheet, ids)


def _overlooked_columns(reader: RowReader) -> Iterator[str]:
    """Yield a note on unread columns that seem to hold the true grades, or the eyes' sides."""
    settled = {*reader.columns, *reader.table.columns}
    if {"grade", "eye"} <= settled:
        return
    unread = {
        key: {cells[place].casefold() for _, cells in reader.sheet.rows} - {""}
        for place, key in enumerate(reader.sheet.columns)
        if key and key not in reader.columns.values()
    }
    graded = [key for key, cells in unread.items() if cells and _GRADE_HEADER.search(key)]
    if graded and "grade" not in settled:
        yield (
            "No column is read as the true grade, so nothing is scored. If it is "
            f"{' or '.join(map(repr, graded))}, name it as in --column grade={graded[0]}."
        )
    sided = (key for key, cells in unread.items() if set(SIDES) <= set(map(read_side, cells)))
    if "eye" not in settled and (key := next(sided, None)):
        yield (
            f"No column is read as the eye, but '{key}' says left and right. To grade an "
            f"eye's photographs together, add --column eye={key}."
        )


def _with_owners(cases: Sequence[Case]) -> list[Case]:
    """Mark each case with the patients whom it may belong to."""
    owners = PatientMatcher(cases, certain={case.patient for case in cases})
    marked, above = [], tuple[str, ...]()
    for case in cases:
        # A cell that was merged over a patient's rows is blank in all but the first of them.
        marked.append(owners.mark(case if case.patient else replace(case, may_belong_to=above)))
        above = (case.patient,) if case.patient else above
    return marked


def _records(reader: RowReader, subset: str | None) -> dict[int, Record]:
    """Return the rows that describe a photograph in `subset`, by line number."""
    path, columns = reader.table.labels, reader.columns
    records = {
        line: record
        for line, record in reader.records()
        if any(record.values())
        and not is_footer(record)
        # The lower half of a header that is merged over two rows.
        and column_key(record["image"]) != columns["image"]
    }
    if not records:
        raise DataError(f"{path} has a header and no rows. Add a row for each photograph.")
    if not subset:
        return records
    if "split" not in columns:
        raise ConfigError(f"{path} has no column 'split'. Add it, or leave out --subset.")

    def part(name: str) -> str:
        return read_split(name) or column_key(name)

    if chosen := {line: row for line, row in records.items() if part(row["split"]) == part(subset)}:
        return chosen
    known = ", ".join(sorted({record["split"] for record in records.values()})[:10])
    raise ConfigError(f"{path} has no subset '{subset}'. Choose from: {known}.")


def _read_line(
    reader: RowReader, line: int, record: Record, spelt: dict[str, str]
) -> tuple[Case, LabelRow | None]:
    """Read one line as a case, and as a row for grouping unless it must stay by itself.

    `spelt` gathers the first spelling of each patient's id.
    """
    name, grade = record["image"], reader.grades.get(record.get("grade", ""))
    image = normalised(name) if name and "\0" not in name else ""
    label = grade if isinstance(grade, int) else None
    case = Case(image or f"line {line}", (image,), label=label, lines=(line,))
    if grade is NoGrade.UNKNOWN:
        said = f"Line {line}: {record['grade']!r} is not on the scale, and is not scored."
        case = replace(case, notes=(said,))
    try:
        if not image:
            raise UnusableRowError("invalid_row", "it names no photograph. Fill that in.")
        image = reader.image(line, name)
        case, tags = replace(case, id=image, images=(image,)), reader.tags(image)
    except UnusableRowError as fault:
        case, tags = replace(case, fault=f"Line {line}: {fault.cause}"), NO_TAGS
    # Whatever else is wrong with the line, its patient must not be cleared without it.
    with suppress(UnusableRowError):
        who = reader.identifiers({role: record[role] for role in record if role != "eye"}, tags)
        if patient := who.get("patient"):
            written = record.get("patient") or (
                tags.patient if tags.patient.casefold() == patient else patient
            )
            patient = spelt.setdefault(patient, written.removeprefix("'"))
            case = replace(case, patient=patient, visit=who.get("visit", ""))
    if case.fault:
        return case, None
    try:
        named = reader.identifiers(record, tags)
    except UnusableRowError as fault:
        why = f"Line {line} is graded by itself, as {fault.cause}"
        return replace(case, notes=(*case.notes, why)), None
    if not named.get("eye") and (side := _SIDE.search(named.get("view", ""))):
        named |= {"eye": read_side(side[0]), "view": _SIDE.sub("", named["view"]).strip(" _-.")}
    return case, LabelRow(line, image, _UNLABELLED, "", **named, tags=tags)


def _merge_cases(
    name: str, parts: list[Case], rows: list[LabelRow], order: ViewOrder, question: str | None
) -> Case:
    """Join the single-line cases of one eye into one case, with its views in the model's order."""
    images = [row.image for row in rows]
    slots, doubts = order.arrange((row.view, row.image) for row in rows)
    doubts += tuple(tag_conflicts(rows[0].eye, {row.image: row.tags for row in rows}))
    doubts += (question,) if question else ()
    labels = {part.label for part in parts if part.label is not None}
    notes = [note for part in parts for note in part.notes]
    if len(labels) > 1:
        notes.append("Its rows have different grades, of which the worst is its label.")
    fault = f"It has over {MAX_VIEWS} photographs. For repeat visits, add the column 'visit'."
    return replace(
        parts[0],
        id=name,
        images=slots,
        label=max(labels, default=None),
        notes=tuple(notes),
        doubts=doubts,
        lines=tuple(row.line for row in rows),
        fault=fault if len(set(images)) > MAX_VIEWS else "",
    )
