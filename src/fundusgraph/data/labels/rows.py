"""The rows of a user's table, each understood or else reported."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache

from fundusgraph.data.labels.columns import read_split
from fundusgraph.data.labels.files import Finder, normalised
from fundusgraph.data.labels.scale import NoGrade, Scale
from fundusgraph.data.manifest import Problem
from fundusgraph.data.spreadsheet import Sheet, column_key
from fundusgraph.study.specs import IDENTIFIERS, LabelTable

SIDES = ("left", "right")

_SIDES = {
    **dict.fromkeys(("left", "l", "le", "os", "lt"), "left"),
    **dict.fromkeys(("right", "r", "re", "od", "rt"), "right"),
}
_ABSENT = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?", "unknown", '"')
_ROUNDED = re.compile(r"\d[.,]\d{4,}e\+\d+")
_TIME_OF_DAY = re.compile(r"(?<=\d)[ t]\d{1,2}:\d\d.*")
FOOTER = re.compile(r"(?i)(grand |sub)?(totals?|sum|count|mean|average):?")


@dataclass(frozen=True, slots=True)
class Row:
    """The identifiers are empty where the table does not give them."""

    line: int
    image: str
    grade: int
    split: str
    patient: str = ""
    eye: str = ""
    visit: str = ""
    view: str = ""


class LeftOut(Exception):
    """`cause` is the `reason` without what it says of splits, for those who draw none."""

    def __init__(self, kind: str, reason: str, cause: str = "") -> None:
        super().__init__(kind, reason)
        self.kind, self.reason, self.cause = kind, reason, cause or reason


def read_rows(
    table: LabelTable, sheet: Sheet, columns: Mapping[str, str], scale: Scale
) -> tuple[list[Row], list[Problem]]:
    reader = RowReader(table, sheet, columns, scale)
    rows = []
    for line, cells in sheet.records(*columns.values()):
        record = dict(zip(columns, cells, strict=True))
        if record["grade"][:1].isalpha() and column_key(record["grade"]) == columns["grade"]:
            continue  # The lower half of a header that is merged over two rows.
        try:
            rows.append(reader.row(line, record))
        except LeftOut as left_out:
            reader.report(left_out.kind, line, left_out.reason, record["image"])
    return rows, reader.problems


class RowReader:
    def __init__(
        self, table: LabelTable, sheet: Sheet, columns: Mapping[str, str], scale: Scale
    ) -> None:
        self.problems: list[Problem] = []
        self._file, self._scale = table.labels.name, scale
        graded = sheet.records(columns["grade"]) if "grade" in columns else ()
        self.grades = scale.read_column({cells[0] for _, cells in graded})
        self._pattern = table.pattern and re.compile(table.pattern, re.IGNORECASE)
        names = [cells[0] for _, cells in sheet.records(columns["image"])]
        self._finder = Finder(table.root, names, sheet.encoding)
        self._sided = "eye" in columns and _mostly_sides(sheet.records(columns["eye"]))

    def report(self, kind: str, line: int, reason: str, cell: str) -> None:
        found = self._finder.candidates(normalised(cell)) if cell else []
        self.problems.append(Problem(kind, f"{self._file}, line {line}: {reason}", (*found[:4],)))

    def row(self, line: int, record: dict[str, str]) -> Row:
        name = record["image"]
        grade = self.grades[record["grade"]]
        if not name and grade is NoGrade.BLANK:
            raise LeftOut("ungraded", "it has neither a photograph nor a grade, and is left out.")
        if FOOTER.fullmatch(name or record.get("patient", "")):
            raise LeftOut("ungraded", "it is a row of totals, and is left out.")
        if not name or "\0" in name:
            raise LeftOut("invalid_row", "it names no photograph. Fill that in, or delete the row.")
        if grade is NoGrade.UNKNOWN:
            raise LeftOut(grade.value, self._scale.explain(record["grade"]))
        if isinstance(grade, NoGrade):
            raise LeftOut(grade.value, f"{name} is {grade.value}, and the row is left out.")
        identifiers = self.identifiers(record)
        return Row(line, self.image(line, name), grade, self._split(record), **identifiers)

    def image(self, line: int, cell: str) -> str:
        name = normalised(cell)
        found = self._finder.candidates(name)
        if not found and len(found := self._finder.renumbered(name)) == 1:
            reason = f"{cell} is taken for {found[0]}, as spreadsheets turn such ids into numbers."
            self.report("id_read_as_number", line, reason, found[0])
        if len(found) > 1:
            raise LeftOut(
                "invalid_row",
                f"{cell} is ambiguous: it could be {' or '.join(found[:3])}. Write its whole path, "
                "or name the photographs' folder with 'images' in the study or with --images.",
            )
        return found[0] if found else name

    def identifiers(self, record: dict[str, str]) -> dict[str, str]:
        cells = {role: record[role] for role in IDENTIFIERS if role in record}
        if self._pattern:
            if not (match := self._pattern.search(normalised(record["image"]))):
                raise LeftOut("invalid_row", f"{record['image']} does not match 'pattern'.")
            cells = {role: text or "" for role, text in match.groupdict().items()} | cells
        values = {role: _identifier(cell) for role, cell in cells.items()}
        if values.get("patient") == "":
            raise LeftOut(
                "invalid_row",
                "it names no patient, so it could land on the wrong side of a split. Fill that in "
                "on every row.",
                cause="it names no patient.",
            )
        if _ROUNDED.fullmatch(values.get("patient", "")):
            raise LeftOut(
                "invalid_row",
                f"a spreadsheet has rounded the patient's id to {cells['patient']}, which others "
                "may share. Export the table again, with that column as text.",
            )
        if values.get("eye"):
            values["eye"] = read_side(values["eye"])
            if self._sided and values["eye"] not in SIDES:
                reason = f"the eye {cells['eye']!r} is neither left nor right. Correct it."
                raise LeftOut("invalid_row", reason)
        if values.get("visit"):  # The views of one visit are taken minutes apart.
            values["visit"] = _TIME_OF_DAY.sub("", values["visit"])
        return values

    def _split(self, record: dict[str, str]) -> str:
        if "split" not in record:
            return "train"
        if split := read_split(record["split"]):
            return split
        raise LeftOut(
            "invalid_row",
            f"the split {record['split']!r} is not train, validation or test. Correct it, or have "
            "the column ignored with 'columns: {split: null}' or --column split=.",
        )


def _identifier(cell: str) -> str:
    """Text, so that 007 is not 7. But 7.0 is what pandas makes of 7 beside a blank."""
    text = " ".join(unicodedata.normalize("NFKC", cell).removeprefix("'").casefold().split())
    if not text.isprintable():  # Zero-width marks come along with text that is pasted.
        text = "".join(filter(str.isprintable, text))
    if text.endswith(".0") and text[:-2].isdecimal():
        return text[:-2]
    return "" if text in _ABSENT else text


@cache
def read_side(text: str) -> str:
    """Left or right, if that is all that the text says, as in "Left eye (OS)" or "O.D."."""
    words = column_key(text.replace(".", "")).split("_")
    sides = {_SIDES.get(word) for word in words if word != "eye"}
    return (sides.pop() if len(sides) == 1 else None) or text


def _mostly_sides(records: Iterable[tuple[int, list[str]]]) -> bool:
    eyes = Counter(cells[0] for _, cells in records if cells[0])
    return (
        2 * sum(n for eye, n in eyes.items() if read_side(_identifier(eye)) in SIDES) > eyes.total()
    )
