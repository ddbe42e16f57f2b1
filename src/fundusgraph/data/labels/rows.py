"""Parsing the rows of a label table, for training and for grading."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from fundusgraph.core.errors import DataError
from fundusgraph.data.dicom import BOTH_EYES, NO_TAGS, Tags, read_tags
from fundusgraph.data.labels.columns import (
    REQUIRED,
    describe_columns,
    find_columns,
    open_table,
    read_split,
)
from fundusgraph.data.labels.files import ImageLocator, normalised
from fundusgraph.data.labels.scale import GradeScale, NoGrade
from fundusgraph.data.labels.values import without_time
from fundusgraph.data.manifest import Problem
from fundusgraph.data.spreadsheet import Sheet, column_key
from fundusgraph.study.dataset_specs import IDENTIFIERS, LabelTable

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
_FOOTER = re.compile(r"(?i)(grand |sub)?(totals?|sum|count|mean|average):?")


@dataclass(frozen=True, slots=True)
class LabelRow:
    """One photograph's parsed row. An identifier that the table does not give is empty."""

    line: int
    image: str
    grade: int
    split: str
    patient: str = ""
    eye: str = ""
    visit: str = ""
    view: str = ""
    tags: Tags = NO_TAGS


class UnusableRowError(Exception):
    """A row cannot be used, for a problem of this `kind`.

    `reason` is the message for training. `cause` is the one for grading, which draws no splits.
    """

    def __init__(self, kind: str, reason: str, cause: str = "") -> None:
        super().__init__(kind, reason)
        self.kind, self.reason, self.cause = kind, reason, cause or reason


class RowReader:
    """Opens a label table and parses its rows.

    `grades` names the scale, and `required` the roles that must have a column. The attribute
    `grades` then maps each distinct grade cell to its meaning, and `problems` gathers faults.
    A `sheet` that is given takes the place of the table's file.
    """

    def __init__(
        self,
        table: LabelTable,
        grades: Sequence[str],
        required: Sequence[str] = REQUIRED,
        sheet: Sheet | None = None,
    ) -> None:
        scale = GradeScale(grades, table.grade_map)
        if sheet:
            columns = find_columns(table, sheet, required)
        else:
            sheet, columns = open_table(table, required)
        if not sheet.rows:
            raise DataError(
                f"{table.labels} has a header and no rows. Add a row for each photograph."
            )
        if not table.root.is_dir():
            raise DataError(f"{table.root} is not a folder. Name the one with the photographs.")
        self.problems: list[Problem] = []
        self.table, self.sheet, self.columns = table, sheet, columns
        self._file, self._scale = table.labels.name, scale
        self._elsewhere: list[tuple[str, str]] = []
        self._from_tags: dict[str, None] = {}
        graded = sheet.records(columns["grade"]) if "grade" in columns else ()
        self.grades = scale.read_column({cells[0] for _, cells in graded})
        self._pattern = table.pattern and re.compile(table.pattern, re.IGNORECASE)
        names = [cells[0] for _, cells in sheet.records(columns["image"])]
        self._locator = ImageLocator(table.root, names)
        self._sided = "eye" in columns and _mostly_sides(sheet.records(columns["eye"]))

    def records(self) -> Iterator[tuple[int, dict[str, str]]]:
        """Yield each row's line number, and its cells by role: image, grade, patient and so on."""
        for line, cells in self.sheet.records(*self.columns.values()):
            yield line, dict(zip(self.columns, cells, strict=True))

    def rows(self) -> list[LabelRow]:
        """Return the rows that can be trained on, and add each of the others to `problems`."""
        rows = []
        for line, record in self.records():
            grade = record["grade"]
            if grade[:1].isalpha() and column_key(grade) == self.columns["grade"]:
                continue  # The lower half of a header that is merged over two rows.
            try:
                rows.append(self._row(line, record))
            except UnusableRowError as left_out:
                self._report(left_out.kind, line, left_out.reason, record["image"])
        return rows

    def notes(self) -> list[str]:
        """Return notes for the user on how the table, and the rows so far, were read."""
        notes = describe_columns(self.sheet, self.columns)
        if self._from_tags:
            notes.append(f"Read from DICOM tags: {', '.join(self._from_tags)}.")
        if self._elsewhere:
            listed, found = self._elsewhere[0]
            notes.append(
                f"Photographs that are not at their path, while a file of their name lies "
                f"elsewhere: {len(self._elsewhere):,}. For {listed} it is "
                f"{self.table.root / found}. If those are the photographs, correct the paths."
            )
        return notes

    def scale_warning(self) -> str:
        """Say why the table's numbers may not be clinical grades, or return an empty string."""
        header = self.columns.get("grade", "")
        few = len(self.sheet.rows) <= _HANDFUL and _GRADE_HEADER.search(header)
        return "" if few else self._scale.mismatch_warning(self.grades)

    def tags(self, image: str) -> Tags:
        """Read a photograph's DICOM tags."""
        return read_tags(self.table.root / image)

    def _report(self, kind: str, line: int, reason: str, cell: str) -> None:
        """Add a problem about one line, with the photographs that its `cell` may mean."""
        found = self._locator.candidates(normalised(cell)) if cell else []
        self.problems.append(Problem(kind, f"{self._file}, line {line}: {reason}", (*found[:4],)))

    def _row(self, line: int, record: dict[str, str]) -> LabelRow:
        """Parse a row for training, or raise `UnusableRowError`."""
        name = record["image"]
        grade = self.grades[record["grade"]]
        if not name and grade is NoGrade.BLANK:
            raise UnusableRowError(
                "ungraded", "it has neither a photograph nor a grade, and is left out."
            )
        if is_footer(record):
            raise UnusableRowError("ungraded", "it is a row of totals, and is left out.")
        if not name or "\0" in name:
            raise UnusableRowError(
                "invalid_row", "it names no photograph. Fill that in, or delete the row."
            )
        if grade is NoGrade.UNKNOWN:
            raise UnusableRowError(grade.value, self._scale.explain(record["grade"]))
        if isinstance(grade, NoGrade):
            raise UnusableRowError(
                grade.value, f"{name} is {grade.value}, and the row is left out."
            )
        image = self.image(line, name)
        tags = self.tags(image)
        identifiers = self.identifiers(record, tags)
        return LabelRow(line, image, grade, self._split(record), **identifiers, tags=tags)

    def image(self, line: int, cell: str) -> str:
        """Return the path that an image cell means.

        Raise `UnusableRowError` if several files fit.
        """
        name = normalised(cell)
        found = self._locator.candidates(name)
        if not found and len(found := self._locator.renumbered(name)) == 1:
            reason = f"{cell} is taken for {found[0]}, as spreadsheets turn such ids into numbers."
            self._report("id_read_as_number", line, reason, found[0])
        if len(found) > 1:
            raise UnusableRowError(
                "invalid_row",
                f"{cell} is ambiguous: it could be {' or '.join(found[:3])}. Write its whole path, "
                "or name the photographs' folder with 'images' in the study or with --images.",
            )
        if not found and (namesake := self._locator.namesake(name)):
            self._elsewhere.append((cell, namesake))
        return found[0] if found else name

    def identifiers(self, record: dict[str, str], tags: Tags) -> dict[str, str]:
        """Return a row's patient, eye, visit and view: from its cells, else its tags or path."""
        tagged = {"patient": tags.patient, "eye": tags.eye, "visit": tags.visit}
        cells = {
            role: value
            for role, value in tagged.items()
            if value not in ("", BOTH_EYES)
            and role not in self.columns
            and role not in self.table.columns
        }
        self._from_tags |= dict.fromkeys(cells)
        cells |= {role: record[role] for role in IDENTIFIERS if role in record}
        if self._pattern:
            if not (match := self._pattern.search(normalised(record["image"]))):
                raise UnusableRowError(
                    "invalid_row", f"{record['image']} does not match 'pattern'."
                )
            cells = {role: text or "" for role, text in match.groupdict().items()} | cells
        values = {role: _identifier(cell) for role, cell in cells.items()}
        if values.get("patient") == "":
            raise UnusableRowError(
                "invalid_row",
                "it names no patient, so it could land on the wrong side of a split. Fill that in "
                "on every row.",
                cause="it names no patient.",
            )
        if _ROUNDED.fullmatch(values.get("patient", "")):
            raise UnusableRowError(
                "invalid_row",
                f"a spreadsheet has rounded the patient's id to {cells['patient']}, which others "
                "may share. Export the table again, with that column as text.",
            )
        if values.get("eye"):
            values["eye"] = read_side(values["eye"])
            if self._sided and values["eye"] not in SIDES:
                reason = f"the eye {cells['eye']!r} is neither left nor right. Correct it."
                raise UnusableRowError("invalid_row", reason)
        if values.get("visit"):
            values["visit"] = without_time(values["visit"])
        return values

    def _split(self, record: dict[str, str]) -> str:
        """Return a row's part of the split, which is "train" if the table has no such column."""
        if "split" not in record:
            return "train"
        if split := read_split(record["split"]):
            return split
        raise UnusableRowError(
            "invalid_row",
            f"the split {record['split']!r} is not train, validation or test. Correct it, or have "
            "the column ignored with 'columns: {split: null}' or --column split=.",
        )


def is_footer(record: dict[str, str]) -> bool:
    """Tell whether a row holds totals, and no photograph."""
    return _FOOTER.fullmatch(record["image"] or record.get("patient", "")) is not None


def _identifier(cell: str) -> str:
    """Normalise an id as text. 007 stays apart from 7, but 7.0, as pandas writes it, is 7."""
    text = " ".join(unicodedata.normalize("NFKC", cell).removeprefix("'").casefold().split())
    if not text.isprintable():  # Zero-width marks come along with text that is pasted.
        text = "".join(filter(str.isprintable, text))
    if text.endswith(".0") and text[:-2].isdecimal():
        return text[:-2]
    return "" if text in _ABSENT else text


@cache
def read_side(text: str) -> str:
    """Read text such as "Left eye (OS)" or "O.D." as "left" or "right". Other text is unchanged."""
    words = column_key(text.replace(".", "")).split("_")
    sides = {_SIDES.get(word) for word in words if word != "eye"}
    return (sides.pop() if len(sides) == 1 else None) or text


def _mostly_sides(records: Iterable[tuple[int, list[str]]]) -> bool:
    """Tell whether most cells of the eye column say left or right, and are not ids."""
    eyes = Counter(cells[0] for _, cells in records if cells[0])
    return (
        2 * sum(n for eye, n in eyes.items() if read_side(_identifier(eye)) in SIDES) > eyes.total()
    )
