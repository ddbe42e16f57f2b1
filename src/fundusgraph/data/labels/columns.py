"""Which column of a user's table holds what."""

from collections.abc import Mapping, Sequence

from fundusgraph.core.errors import DataError, suggest
from fundusgraph.data.spreadsheet import Sheet, column_key, read_sheets
from fundusgraph.study.specs import LabelTable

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
        " icdrgrade dricdr diagnosis level label grades grading severity stage class",
        "dr retinopathy target",
    ),
    "patient": (
        "patient",
        "patientid patid patientno patientnr patientnumber patientcode pid subject subjectid mrn"
        " participant participantid person personid",
    ),
    "eye": ("eye", "laterality imagelaterality side eyeside exameye lr leftright odos", "eyeid"),
    "visit": (
        "visit",
        "visitid visitno visitnumber session sessionid timepoint exam examid encounter encounterid",
        "visitdate examdate studydate date",
    ),
    "view": ("view", "viewid viewname viewno viewnumber viewtype field fieldid fieldno"),
    "split": ("split", "subset set partition datasplit", "usage"),
}
_RANKS = {role: [set(rank.split()) for rank in ranks] for role, ranks in _NAMES.items()}


def open_table(table: LabelTable) -> tuple[Sheet, dict[str, str]]:
    """The sheet, and the key of each role's column."""
    wanted = " and ".join(table.columns.get(role) or role for role in REQUIRED)
    found = read_sheets(
        table.labels,
        lambda keys: all(_candidates(role, keys, table.columns) for role in REQUIRED),
        f"{wanted} (or other names, given under 'columns' or with --column)",
    )
    sheet = _one_sheet(table, list(found))
    columns = {}
    for role in _NAMES:
        keys = _candidates(role, sheet.columns, table.columns)
        if len(set(keys)) > 1:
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
    return sheet, columns


def _candidates(role: str, keys: Sequence[str], named: Mapping[str, str]) -> list[str]:
    if role in named:
        return [key for key in keys if key and key == column_key(named[role])]
    taken = set(map(column_key, named.values()))
    for rank in _RANKS[role]:
        if found := [key for key in keys if key.replace("_", "") in rank and key not in taken]:
            return found
    return []


def _one_sheet(table: LabelTable, sheets: list[Sheet]) -> Sheet:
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
