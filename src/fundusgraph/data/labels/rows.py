"""The rows of a user's table, each understood or else reported."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache

from fundusgraph.data.dicom import BOTH_EYES, NO_TAGS, Tags, read_tags
from fundusgraph.data.labels.columns import read_split
from fundusgraph.data.labels.files import Finder, normalised
from fundusgraph.data.labels.scale import NoGrade, Scale
from fundusgraph.data.labels.values import without_time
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
_GRADE_HEADER = re.compile("grad|level|stage|severity|icdr")
# So few rows can lack grades by chance.
_HANDFUL = 10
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
    tags: Tags = NO_TAGS


class LeftOut(Exception):
    """`cause` is the `reason` without what it says of splits, for those who draw none."""

    def __init__(self, kind: str, reason: str, cause: str = "") -> None:
        super().__init__(kind, reason)
        self.kind, self.reason, self.cause = kind, reason, cause or reason


class RowReader:
    def __init__(
        self, table: LabelTable, sheet: Sheet, columns: Mapping[str, str], scale: Scale
    ) -> None:
        self.problems: list[Problem] = []
        self._table, self._sheet, self._columns = table, sheet, columns
        self._file, self._scale = table.labels.name, scale
        self._elsewhere: list[tuple[str, str]] = []
        self._from_tags: dict[str, None] = {}
        graded = sheet.records(columns["grade"]) if "grade" in columns else ()
        self.grades = scale.read_column({cells[0] for _, cells in graded})
        self._pattern = table.pattern and re.compile(table.pattern, re.IGNORECASE)
        names = [cells[0] for _, cells in sheet.records(columns["image"])]
        self._finder = Finder(table.root, names)
        self._sided = "eye" in columns and _mostly_sides(sheet.records(columns["eye"]))

    def rows(self) -> list[Row]:
        """Those that can be used. The others become `problems`."""
        rows = []
        for line, cells in self._sheet.records(*self._columns.values()):
            record = dict(zip(self._columns, cells, strict=True))
            grade = record["grade"]
            if grade[:1].isalpha() and column_key(grade) == self._columns["grade"]:
                continue  # The lower half of a header that is merged over two rows.
            try:
                rows.append(self.row(line, record))
            except LeftOut as left_out:
                self.report(left_out.kind, line, left_out.reason, record["image"])
        return rows

    def notes(self) -> list[str]:
        """What users should know of the rows that have been read."""
        notes = [f"Read from DICOM tags: {', '.join(self._from_tags)}."] if self._from_tags else []
        if self._elsewhere:
            listed, found = self._elsewhere[0]
            notes.append(
                f"Photographs that are not at their path, while a file of their name lies "
                f"elsewhere: {len(self._elsewhere):,}. For {listed} it is "
                f"{self._table.root / found}. If those are the photographs, correct the paths."
            )
        return notes

    def doubt_about_scale(self) -> str:
        """Why the table's numbers may not be the clinical grades; empty if nothing suggests so."""
        header = self._columns.get("grade", "")
        few = len(self._sheet.rows) <= _HANDFUL and _GRADE_HEADER.search(header)
        return "" if few else self._scale.doubt_about(self.grades)

    def tags(self, image: str) -> Tags:
        return read_tags(self._table.root / image)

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
        image = self.image(line, name)
        tags = self.tags(image)
        identifiers = self.identifiers(record, tags)
        return Row(line, image, grade, self._split(record), **identifiers, tags=tags)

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
        if not found and (namesake := self._finder.namesake(name)):
            self._elsewhere.append((cell, namesake))
        return found[0] if found else name

    def identifiers(self, record: dict[str, str], tags: Tags) -> dict[str, str]:
        """The table's columns come first, then the file's tags, and last its path."""
        tagged = {"patient": tags.patient, "eye": tags.eye, "visit": tags.visit}
        cells = {
            role: value
            for role, value in tagged.items()
            if value not in ("", BOTH_EYES)
            and role not in self._columns
            and role not in self._table.columns
        }
        self._from_tags |= dict.fromkeys(cells)
        cells |= {role: record[role] for role in IDENTIFIERS if role in record}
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
        if values.get("visit"):
            values["visit"] = without_time(values["visit"])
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
