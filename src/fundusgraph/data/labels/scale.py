"""Parsing grades as people write them: numbers, names and clinical terms."""

import re
from collections.abc import Collection, Mapping, Sequence
from enum import Enum

from fundusgraph.core.errors import ConfigError
from fundusgraph.data.spreadsheet import parse_number
from fundusgraph.study.dataset_specs import ICDR


class NoGrade(Enum):
    """Why a cell gives no grade. The value is the kind of problem that its row becomes."""

    UNGRADABLE = "ungradable"
    BLANK = "ungraded"
    UNKNOWN = "invalid_row"


_UNGRADABLE = {
    *("ungradable", "ungradeable", "notgradable", "notgradeable", "nongradable", "cannotgrade"),
    *("unreadable", "unassessable", "poorquality", "inadequate", "u", "ug"),
}
_BLANK = {"", "na", "nan", "null", "missing", "unknown", "ungraded", "notgraded", "pending"}
_DISEASE = "(?:dr|diabeticretinopathy|retinopathy)?"
_NPDR = f"(?:np|nonproliferative)?{_DISEASE}"
_ICDR_WORDS = (
    f"no(?:apparent)?{_DISEASE}|none|normal|healthy",
    f"mild{_NPDR}",
    f"mod(?:erate)?{_NPDR}",
    f"(?:very)?severe{_NPDR}",
    f"pdr|proliferat(?:ive|e){_DISEASE}",
)


class GradeScale:
    """Parses cells as grades on one scale.

    `names` are the grades in order. `aliases` map further cells to a grade or to "ungradable".
    """

    def __init__(self, names: Sequence[str], aliases: Mapping[str, int | str]) -> None:
        self._names = tuple(names)
        self._assumed = self._names == ICDR and not aliases
        # On a scale such as 1 to 5, or R1 to R5, a bare number is no position.
        numbered = all(re.findall(r"\d+", name) in ([], [str(n)]) for n, name in enumerate(names))
        positions = {_key(str(n)): n for n in range(len(names))} if numbered else {}
        named = {_key(name): grade for grade, name in enumerate(names)}
        self._known: dict[str, int | NoGrade] = {**positions, **named}
        mapped = {_key(cell): self._target(cell, str(to)) for cell, to in aliases.items()}
        # A bare number is no position either if the table's numbers are mapped from another scale.
        if any(parse_number(c) is not None and isinstance(mapped[_key(c)], int) for c in aliases):
            positions = {}
        self._known = {**positions, **named, **mapped}
        self._accepted = ", ".join([*names, *aliases])
        if positions:
            self._accepted = f"0 to {len(names) - 1} ({self._accepted})"

    def read(self, cell: str) -> int | NoGrade:
        """Return a cell's grade, counted from 0, or the reason why it has none."""
        key = _key(cell)
        if key in self._known:
            return self._known[key]
        if key in _UNGRADABLE:
            return NoGrade.UNGRADABLE
        if key in _BLANK:
            return NoGrade.BLANK
        if self._names == ICDR:
            for grade, words in enumerate(_ICDR_WORDS):
                if re.fullmatch(words, key):
                    return grade
        return self._compound(cell)

    def read_column(self, cells: Collection[str]) -> dict[str, int | NoGrade]:
        """Read a column's cells. "None" is a healthy eye among names, and a blank among numbers."""
        grades = {cell: self.read(cell) for cell in cells}
        if "none" not in self._known and any(parse_number(cell) is not None for cell in cells):
            grades |= {cell: NoGrade.BLANK for cell in cells if _key(cell) == "none"}
        return grades

    def mismatch_warning(self, grades: Mapping[str, int | NoGrade]) -> str:
        """Say why a column's bare numbers may not be on the default scale, or return ""."""
        graded = {cell: grade for cell, grade in grades.items() if isinstance(grade, int)}
        if not self._assumed or any(parse_number(cell) is None for cell in graded):
            return ""
        if (used := set(graded.values())) == {0, 1}:
            return "every grade is 0 or 1, which may mean no and yes, and not No DR and Mild."
        if len(used) > 1 and min(used) == 1:
            return "no grade is 0, so 1 may stand for a healthy eye, and not for Mild."
        return ""

    def explain(self, cell: str) -> str:
        """Return the message for a cell that is not on the scale."""
        return (
            f"{cell!r} is not a grade on the scale {self._accepted}. Correct it; or in the study, "
            "name the scale in 'grades', or give this value a grade or 'ungradable' in 'grade_map'."
        )

    def _compound(self, cell: str) -> int | NoGrade:
        """Read a cell such as "Grade 2" or "2 - Moderate", if its parts agree."""
        bare = re.sub(r"(?i)^(?:grade|level|stage|class)[\s_:]*(?=\d)", "", cell)
        parts = re.split(r"\s+[-–]\s+|[:=()]|(?<=\d)[\s\-–.]+(?=[^\W\d])", bare)
        parts = [part.strip() for part in parts if part.strip()]
        if parts == [cell] or not parts:
            return NoGrade.UNKNOWN
        readings = [self.read(part) for part in parts]
        # What follows "ungradable" is the reason.
        agreed = len(set(readings)) == 1 or readings[0] is NoGrade.UNGRADABLE
        return readings[0] if agreed else NoGrade.UNKNOWN

    def _target(self, cell: str, to: str) -> int | NoGrade:
        """Read the grade that an alias maps `cell` to, and refuse one that is not on the scale."""
        grade = self.read(to)
        if grade in (NoGrade.UNKNOWN, NoGrade.BLANK):
            raise ConfigError(
                f"grade_map gives {cell!r} the grade {to!r}. Choose from: "
                f"{', '.join(self._names)}, ungradable."
            )
        return grade


def _key(cell: str) -> str:
    """Normalise a cell, so that 2, 2.0 and 2,0 are equal, and so are "No DR" and "no_dr"."""
    number = None if "%" in cell else parse_number(cell.replace("\N{MINUS SIGN}", "-"))
    if number is not None:
        return f"={number + 0.0}"
    # Beside a digit, signs matter: 1-2, 2+ and 2? are no grade 2 or 12.
    ignored = r"\s+" if re.search(r"\d", cell) else r"[\s_\-–—./#?'\"()]+"
    return re.sub(ignored, "", cell.casefold())
