"""Finding the column of a label table that has each role: image, grade, patient and so on."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache

from fundusgraph.core.errors import DataError, suggest
from fundusgraph.data.labels.values import are_dates, can_be_patients, without_time
from fundusgraph.data.spreadsheet import Sheet, column_key, encoding_note, read_sheets
from fundusgraph.study.dataset_specs import LabelTable

REQUIRED = ("image", "grade")

# Names without their separators, in ranks. The best rank that a table has decides, and two
# columns within it are ambiguous.
_NAMES = {
    "image": (
        "image",
        "imagepath imgpath filepath path imagefile imagefilename filename file photofile",
        "imagename imageid imgname imgid img images photo photograph picture photoid idcode",
        "id name",
    ),
    "grade": (
        "grade",
        "drgrade drlevel drlevels drstage drseverity retinopathygrade adjudicateddrgrade icdr"
        " icdrgrade dricdr diagnosis level label grades grading severity stage class dr"
        " retinopathy target",
    ),
    "patient": (
        "patient",
        "patientid patid patientno patientnr patientnumber patientcode pid subject subjectid mrn"
        " participant participantid person personid ptid ptno pt",
    ),
    "eye": ("eye", "laterality imagelaterality side eyeside exameye lr leftright odos", "eyeid"),
    "visit": (
        "visit",
        "visitid visitno visitnumber session sessionid timepoint exam examid encounter encounterid",
        "visitdate examdate studydate date",
    ),
    "view": ("view", "viewid viewname viewno viewnumber viewtype field fieldid fieldno"),
    "split": ("split", "subset set partition datasplit traintest", "usage"),
}
_SPLITS = {
    **dict.fromkeys(("train", "training", "trn", "tr"), "train"),
    **dict.fromkeys(("validation", "validate", "valid", "val", "dev", "tuning"), "validation"),
    **dict.fromkeys(("test", "testing", "holdout", "hold_out", "held_out"), "test"),
}
# The day of a photograph, and not that of a birth, of the grading or of an upload.
_DAY_TAKEN = re.compile(
    "(date|day|time|timestamp|datetime|of|on|at|taken|captured?|acquired|acquisition|visit|exam"
    "|examination|study|screening|screened|photo|photograph|photographed|image|imaging|scan"
    "|appointment|datum|fecha|_)+"
)
_DAY_COUNT = re.compile(r"([345]\d{4})?")
_RANKS = {role: [set(rank.split()) for rank in ranks] for role, ranks in _NAMES.items()}


@lru_cache(maxsize=256)
def read_split(cell: str) -> str | None:
    """Read a cell as "train", "validation" or "test", or return None if it is none of them."""
    return _SPLITS.get(column_key(cell).removesuffix("_set"))


def open_table(
    table: LabelTable, required: Sequence[str] = REQUIRED
) -> tuple[Sheet, dict[str, str]]:
    """Read a label table, and return its sheet and the column key of each role that it has."""
    wanted = " and ".join(table.columns.get(role) or role for role in required)
    example = " ".join(f'--column "{role}=NAME"' for role in required)
    found = read_sheets(
        table.labels,
        lambda keys: all(_candidates(role, keys, table.columns) for role in required),
        f"{wanted} (or other names, given under 'columns' or as in {example})",
        table.encoding,
    )
    sheet = _one_sheet(table, list(found))
    return sheet, find_columns(table, sheet, required)


def find_columns(table: LabelTable, sheet: Sheet, required: Sequence[str]) -> dict[str, str]:
    """Return the column key of each role that a sheet has."""
    columns = {}
    for role in _NAMES:
        keys = _candidates(role, sheet.columns, table.columns)
        if role == "patient" and role not in table.columns:
            keys = [key for key in keys if can_be_patients(key, _values(sheet, key))]
        if len(keys) > 1 and len({_values(sheet, key) for key in keys}) > 1:
            raise DataError(
                f"{table.labels} is ambiguous: the {role} could be in the column "
                f"{' or '.join(map(repr, keys))}. Choose with 'columns: {{{role}: {keys[0]}}}' in "
                f"the study, or with --column {role}={keys[0]}."
            )
        if keys:
            columns[role] = keys[0]
        elif name := table.columns.get(role):
            hint = suggest(name, filter(None, sheet.columns))
            raise DataError(f"{table.labels} has no column '{name}' for the {role}. {hint}")
    # A column that is wholly blank says nothing, and so demands nothing of each row.
    for role, key in list(columns.items()):
        if role not in required and not any(_values(sheet, key)):
            del columns[role]
    return {**columns, **_by_content(sheet, columns, table.columns)}


def describe_columns(sheet: Sheet, columns: Mapping[str, str]) -> list[str]:
    """Return notes for the user on which columns, sheet and encoding were read."""
    read = ", ".join(role if role == key else f"{role} ({key})" for role, key in columns.items())
    notes = [f"Columns read: {read}."]
    if others := [key for key in sheet.columns if key and key not in columns.values()]:
        notes.append(f"Columns not read, or blank: {', '.join(others)}.")
    if "patient" not in columns:
        notes += [
            f"The column '{key}' is not taken for the patient, as its values are no ids."
            for key in _candidates("patient", others, {})
            if others.count(key) == 1 and not can_be_patients(key, _values(sheet, key))
        ]
    if sheet.siblings:
        notes.append(f"Sheet read: {sheet.name}. Not read: {', '.join(sheet.siblings)}.")
    if note := encoding_note(sheet.encoding):
        notes.append(note)
    return notes


def _values(sheet: Sheet, key: str) -> tuple[str, ...]:
    """Return the cells of one column."""
    return tuple(cells[0] for _, cells in sheet.records(key))


def _by_content(sheet: Sheet, found: Mapping[str, str], named: Mapping[str, str]) -> dict[str, str]:
    """Find split, patient, eye and visit columns by their values, where headers do not tell."""
    roles: dict[str, str] = {}
    days = []
    taken = set(found.values())
    for key in (key for key in sheet.columns if sheet.columns.count(key) == 1 and key not in taken):
        values = _values(sheet, key)
        parts = set(map(read_split, set(values) - {""}))
        if "split" not in found and len(parts) > 1 and None not in parts:
            roles.setdefault("split", key)
        elif "patient" not in found and key == "id" and all(values):
            # Without repeats, it only numbers the rows.
            if len(set(values)) < len(values) and can_be_patients(key, values):
                roles["patient"] = key
        elif "patient" not in found and key.replace("_", "") == "eyeid" and any(values):
            roles["eye"] = key
        elif "visit" not in found and _DAY_TAKEN.fullmatch(key):
            # A spreadsheet can save a date as its count of days since 1900.
            counted = "date" in key and all(map(_DAY_COUNT.fullmatch, values))
            if counted or are_dates(values):
                days.append(key)
    roles = {role: key for role, key in roles.items() if role not in named}
    if "visit" not in named:
        eye = [key for role, key in {**found, **roles}.items() if role in ("patient", "eye")]
        if visit := next((key for key in days if _tells_visits_apart(sheet, eye, key)), None):
            roles["visit"] = visit
    return roles


def _tells_visits_apart(sheet: Sheet, eye: Sequence[str], key: str) -> bool:
    """Tell whether rows that agree in the `eye` columns have different dates under `key`."""
    days = {
        (*(column_key(cell) for cell in cells), without_time(day))
        for _, (day, *cells) in sheet.records(key, *eye)
        if day
    }
    return len(days) > len({day[:-1] for day in days})


def _candidates(role: str, keys: Sequence[str], named: Mapping[str, str]) -> list[str]:
    """Return the column keys that fit a role: the one that the user named, or the best by name."""
    if role in named:
        return [key for key in keys if key and key == column_key(named[role])]
    taken = set(map(column_key, named.values()))
    for rank in _RANKS[role]:
        if found := [key for key in keys if key.replace("_", "") in rank and key not in taken]:
            return found
    return []


def _one_sheet(table: LabelTable, sheets: list[Sheet]) -> Sheet:
    """Choose the sheet that the user named, or else the only one that has rows."""
    names = {sheet.name.casefold(): sheet for sheet in sheets if sheet.name}
    if table.sheet and names:
        if table.sheet.casefold() not in names:
            hint = suggest(table.sheet, [sheet.name or "" for sheet in sheets])
            raise DataError(f"{table.labels} has no sheet '{table.sheet}' with labels. {hint}")
        return names[table.sheet.casefold()]
    filled = [sheet for sheet in sheets if sheet.rows] or sheets[:1]
    if len(filled) > 1:
        raise DataError(
            f"{table.labels} is ambiguous: the sheets {', '.join(repr(s.name) for s in filled)} "
            "all hold labels. Join them, or choose one with 'sheet' in the study or with --sheet."
        )
    return filled[0]
