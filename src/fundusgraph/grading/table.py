"""The eyes in a user's table. Unlike training, grading needs no grades, and leaves no row out."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from fundusgraph.core.errors import ConfigError, DataError
from fundusgraph.data.labels.columns import describe_columns, open_table, read_split
from fundusgraph.data.labels.files import normalised
from fundusgraph.data.labels.grouping import MAX_VIEWS, eye_naming, view_names
from fundusgraph.data.labels.rows import FOOTER, LeftOut, Row, RowReader
from fundusgraph.data.labels.scale import NoGrade, Scale
from fundusgraph.data.spreadsheet import Sheet, column_key
from fundusgraph.grading.cases import Case, Intake, arrange, numbered_slots
from fundusgraph.grading.trained import Trained
from fundusgraph.study.specs import LabelTable

_UNLABELLED = -1

Records = list[tuple[int, dict[str, str]]]


def read_table(table: LabelTable, model: Trained, subset: str | None = None) -> Intake:
    sheet, columns = open_table(table, required=("image",))
    if not table.root.is_dir():
        raise DataError(f"{table.root} is not a folder. Name the one with the photographs.")
    records = _records(sheet, columns, subset)
    reader = RowReader(table, sheet, columns, Scale(model.grades, table.grade_map))
    rows, apart, notes = [], [], describe_columns(sheet, columns)
    remarks: dict[int, list[str]] = defaultdict(list)
    spelt: dict[str, str] = {}
    for line, record in records:
        name, grade = record["image"], reader.grades.get(record.get("grade", ""))
        label = grade if isinstance(grade, int) else None
        if grade is NoGrade.UNKNOWN:
            remarks[line].append(
                f"Line {line}: {record['grade']!r} is not on the model's scale "
                f"({', '.join(model.grades)}), and is not scored."
            )
        try:
            if not name or "\0" in name:
                raise LeftOut("invalid_row", "it names no photograph. Fill that in.")
            image = reader.image(line, name)
        except LeftOut as fault:
            shown, why = normalised(name) if name else f"line {line}", fault.args[1]
            apart.append((line, Case(shown, (shown,), label=label, fault=f"Line {line}: {why}")))
            continue
        try:
            named = reader.identifiers(record)
        except LeftOut as fault:
            why = f"Line {line} is graded by itself, as {fault.args[1].partition(', so')[0]}"
            said = (*remarks[line], why.removesuffix(".") + ".")
            apart.append((line, Case(image, (image,), label=label, notes=said)))
        else:
            rows.append(Row(line, image, _UNLABELLED if label is None else label, "", **named))
            spelt.setdefault(rows[-1].patient, record.get("patient", "").removeprefix("'"))

    name_eye, said_of_eyes = eye_naming(table, rows, columns.get("eye", "").endswith("id"))
    eyes: dict[tuple[str, str, str, str], list[Row]] = defaultdict(list)
    for row in rows:
        eyes[name_eye(row)].append(row)
    names = view_names(table, [row for key, own in eyes.items() if not key[2] for row in own])
    slots = _slots(names, model)
    for (patient, eye, image, visit), own in eyes.items():
        patient = spelt.get(patient) or patient
        case = Case(
            id=image or "_".join(filter(None, (patient, eye, visit))),
            images=arrange((None if image else slots.get(row.view), row.image) for row in own),
            patient=patient if own[0].patient else "",
            visit=own[0].visit,
            notes=tuple(remark for row in own for remark in remarks[row.line]),
        )
        apart.append((own[0].line, _within_limit(_labelled(case, own))))
    # What they say of splits is for training.
    notes += [it.partition(", and a person's")[0].removesuffix(".") + "." for it in said_of_eyes]
    notes += [problem.message for problem in reader.problems[:10]]
    if slots:
        notes.append(f"Views: {', '.join(f'{it} is view {n + 1}' for it, n in slots.items())}.")
    return Intake(table.root, [case for _, case in sorted(apart, key=lambda it: it[0])], notes)


def _records(sheet: Sheet, columns: Mapping[str, str], subset: str | None) -> Records:
    records = [
        (line, record)
        for line, cells in sheet.records(*columns.values())
        if any((record := dict(zip(columns, cells, strict=True))).values())
        and not FOOTER.fullmatch(record["image"] or record.get("patient", ""))
        # The lower half of a header that is merged over two rows.
        and column_key(record["image"]) != columns["image"]
    ]
    if not records:
        raise DataError(f"{sheet.path} has a header and no rows. Add a row for each photograph.")
    if not subset:
        return records
    if "split" not in columns:
        raise ConfigError(f"{sheet.path} has no column 'split'. Add it, or leave out --subset.")

    def part(name: str) -> str:
        return read_split(name) or column_key(name)

    if chosen := [it for it in records if part(it[1]["split"]) == part(subset)]:
        return chosen
    known = ", ".join(sorted({record["split"] for _, record in records})[:10])
    raise ConfigError(f"{sheet.path} has no subset '{subset}'. Choose from: {known}.")


def _slots(names: Sequence[str], model: Trained) -> dict[str, int]:
    """By the names that the model learnt, by number, or else in the order that training gives."""
    names = list(filter(None, names))
    if set(names) <= set(model.view_names):
        return {name: model.view_names.index(name) for name in names}
    most = max(len(names), model.dataset_views)
    return numbered_slots(names, most) or {name: slot for slot, name in enumerate(names)}


def _labelled(case: Case, rows: Sequence[Row]) -> Case:
    grades = {row.grade for row in rows} - {_UNLABELLED}
    conflict = ("Its rows have different grades, of which the worst is its label.",)
    notes = case.notes + conflict * (len(grades) > 1)
    return replace(case, label=max(grades, default=None), notes=notes)


def _within_limit(case: Case) -> Case:
    if len(case.photographs) <= MAX_VIEWS:
        return case
    fault = f"It has over {MAX_VIEWS} photographs. For repeat visits, add the column 'visit'."
    return replace(case, fault=fault)
