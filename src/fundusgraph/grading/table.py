"""The eyes in a user's table. Unlike training, grading needs no grades, and leaves no row out."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from fundusgraph.core.errors import ConfigError, DataError
from fundusgraph.data.dicom import NO_TAGS
from fundusgraph.data.labels.columns import describe_columns, open_table, read_split
from fundusgraph.data.labels.files import normalised
from fundusgraph.data.labels.grouping import MAX_VIEWS, eye_id, rows_by_eye
from fundusgraph.data.labels.rows import FOOTER, LeftOut, Row, RowReader, read_side
from fundusgraph.data.labels.scale import NoGrade, Scale
from fundusgraph.data.labels.tags import contradictions
from fundusgraph.data.labels.unread import patient_question, visit_questions
from fundusgraph.data.spreadsheet import Sheet, column_key
from fundusgraph.grading.cases import Case, Intake
from fundusgraph.grading.owners import Owners
from fundusgraph.grading.views import ViewOrder, view_number
from fundusgraph.study.specs import LabelTable

_UNLABELLED = -1
_SIDE = re.compile(r"(?<![a-z])(left|right|od|os)(?![a-z])")

Record = dict[str, str]


def read_table(
    table: LabelTable,
    grades: Sequence[str],
    order: ViewOrder,
    subset: str | None = None,
    separate: bool = False,
    scale_named: bool = False,
) -> Intake:
    """`grades` are the table's scale, which is assumed unless `scale_named`.

    If `separate`, each row is an eye.
    """
    sheet, columns = open_table(table, required=("image",))
    if not table.root.is_dir():
        raise DataError(f"{table.root} is not a folder. Name the one with the photographs.")
    reader = RowReader(table, sheet, columns, Scale(grades, table.grade_map))
    records, spelt = _records(sheet, columns, subset), dict[str, str]()
    # Every line is first a case by itself. Those that name their eye are then joined.
    cases, rows = {}, []
    for line, record in records.items():
        cases[line], row = _read_line(reader, line, record, spelt)
        rows += [row] if row and not separate else []
    problems = (problem.message for problem in reader.problems[:10])
    notes = [*describe_columns(sheet, columns), *reader.notes(), *problems]
    if rows:
        eyes, said = rows_by_eye(table, rows, columns, for_splits=False)
        notes += [*said, *filter(None, [patient_question(table, sheet, columns, rows)])]
        asked = visit_questions(table, sheet, columns, eyes.values())
        questions = {own[0].line: question for own, question in asked}
        notes += list(questions.values())[:1]
        if any(view_number(row.view) == 0 for row in rows):
            order = replace(order, first=0)
        for (patient, eye, image, visit), own in eyes.items():
            parts = [cases.pop(row.line) for row in own]
            name = eye_id(parts[0].patient or patient, eye, image, visit)
            cases[own[0].line] = _joined(name, parts, own, order, questions.get(own[0].line))
    listed = _with_owners([cases[line] for line in sorted(cases)])
    if not scale_named and (doubt := reader.doubt_about_scale()):
        notes.append(f"Nothing is scored, as {doubt} Name the table's scale with --grades.")
        listed = [replace(case, label=None) for case in listed]
    cells = (record.get("grade", "") for record in records.values())
    unknown = [cell for cell in cells if reader.grades.get(cell) is NoGrade.UNKNOWN]
    return Intake(table.root, listed, notes, unknown)


def _with_owners(cases: Sequence[Case]) -> list[Case]:
    owners = Owners(cases, certain={case.patient for case in cases})
    marked, above = [], tuple[str, ...]()
    for case in cases:
        # A cell that was merged over a patient's rows is blank in all but the first of them.
        marked.append(owners.mark(case if case.patient else replace(case, may_belong_to=above)))
        above = (case.patient,) if case.patient else above
    return marked


def _records(sheet: Sheet, columns: Mapping[str, str], subset: str | None) -> dict[int, Record]:
    records = {
        line: record
        for line, cells in sheet.records(*columns.values())
        if any((record := dict(zip(columns, cells, strict=True))).values())
        and not FOOTER.fullmatch(record["image"] or record.get("patient", ""))
        # The lower half of a header that is merged over two rows.
        and column_key(record["image"]) != columns["image"]
    }
    if not records:
        raise DataError(f"{sheet.path} has a header and no rows. Add a row for each photograph.")
    if not subset:
        return records
    if "split" not in columns:
        raise ConfigError(f"{sheet.path} has no column 'split'. Add it, or leave out --subset.")

    def part(name: str) -> str:
        return read_split(name) or column_key(name)

    if chosen := {line: it for line, it in records.items() if part(it["split"]) == part(subset)}:
        return chosen
    known = ", ".join(sorted({record["split"] for record in records.values()})[:10])
    raise ConfigError(f"{sheet.path} has no subset '{subset}'. Choose from: {known}.")


def _read_line(
    reader: RowReader, line: int, record: Record, spelt: dict[str, str]
) -> tuple[Case, Row | None]:
    """The row is None if the line must stay by itself. `spelt` gathers each patient's spelling."""
    name, grade = record["image"], reader.grades.get(record.get("grade", ""))
    image = normalised(name) if name and "\0" not in name else ""
    case = Case(image or f"line {line}", (image,), label=grade if isinstance(grade, int) else None)
    if grade is NoGrade.UNKNOWN:
        said = f"Line {line}: {record['grade']!r} is not on the scale, and is not scored."
        case = replace(case, notes=(said,))
    try:
        if not image:
            raise LeftOut("invalid_row", "it names no photograph. Fill that in.")
        image = reader.image(line, name)
        case, tags = replace(case, id=image, images=(image,)), reader.tags(image)
    except LeftOut as fault:
        case, tags = replace(case, fault=f"Line {line}: {fault.cause}"), NO_TAGS
    # Whatever else is wrong with the line, its patient must not be cleared without it.
    with suppress(LeftOut):
        who = reader.identifiers({role: it for role, it in record.items() if role != "eye"}, tags)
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
    except LeftOut as fault:
        why = f"Line {line} is graded by itself, as {fault.cause}"
        return replace(case, notes=(*case.notes, why)), None
    if not named.get("eye") and (side := _SIDE.search(named.get("view", ""))):
        named |= {"eye": read_side(side[0]), "view": _SIDE.sub("", named["view"]).strip(" _-.")}
    return case, Row(line, image, _UNLABELLED, "", **named, tags=tags)


def _joined(
    name: str, parts: Sequence[Case], rows: Sequence[Row], order: ViewOrder, question: str | None
) -> Case:
    images = [row.image for row in rows]
    slots, doubts = order.arrange((row.view, row.image) for row in rows)
    doubts += tuple(contradictions(rows[0].eye, {row.image: row.tags for row in rows}))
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
        fault=fault if len(set(images)) > MAX_VIEWS else "",
    )
