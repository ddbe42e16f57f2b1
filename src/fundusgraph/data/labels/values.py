"""Telling from a column's values whether it holds dates, patient ids or flags."""

import re
from collections.abc import Collection, Sequence

_MONTH = r"[^\W\d_]{3,9}\.?"
_DATE = re.compile(
    r"\d{4}([-/.])\d\d?(\1\d\d?)?|\d\d?[-/.]\d\d?[-/.](\d\d){1,2}|(19|20)\d\d[01]\d[0-3]\d"
    rf"|\d\d?\.?[ \-/]?{_MONTH}[ \-/]?(\d\d){{1,2}}|{_MONTH} \d\d?,? \d{{4}}"
)
_TIME_OF_DAY = re.compile(r"(^|(?<=\d)(,? |t))\d{1,2}:\d\d.*", re.IGNORECASE)
_FLAGS = {"0", "1", "0.0", "1.0", "y", "n", "yes", "no", "true", "false"}
# Headers that as often stand for something else, as PT does for a disease.
_VAGUE_HEADERS = ("pt", "pid", "id", "subject", "person", "participant")
_ID_WORDS = {
    *("no", "nr", "num", "number", "id", "code", "name", "record", "chart", "case", "nhs"),
    *("uhid", "patient", "pat", "paciente", "subject"),
}
# Repeated numbers under these words are measurements.
_MEASURES = re.compile(
    r"(^|_)(age|years?|duration|score|quality|clarity|width|height|size|weight|bmi|hba1c|iop"
    r"|pressure|acuity|grade|level|fold|x|y)(_|$)"
)
# Two eyes in four views each.
_USUAL_PHOTOGRAPHS = 8
_FEW_VALUES = 5


def without_time(cell: str) -> str:
    """Strip the time of day from a date, as the views of one visit are taken minutes apart."""
    return _TIME_OF_DAY.sub("", cell)


def are_dates(cells: Collection[str]) -> bool:
    """Tell whether most of the distinct, filled cells are dates."""
    filled = set(cells) - {""}
    return bool(filled) and 2 * sum(_is_date(cell) for cell in filled) > len(filled)


def can_be_patients(key: str, cells: Sequence[str]) -> bool:
    """Tell whether a column whose header suggests patients has values that can be ids."""
    filled = [cell.casefold() for cell in cells if cell]
    values = set(filled)
    if values and values <= _FLAGS:
        few_rows = len(filled) <= _USUAL_PHOTOGRAPHS
        return key != "pt" and (few_rows or values == {"1"})
    crowded = len(values) <= _FEW_VALUES and len(filled) > _USUAL_PHOTOGRAPHS * len(values)
    return not (crowded and key in _VAGUE_HEADERS)


def look_like_repeated_ids(key: str, cells: Sequence[str]) -> bool:
    """Tell whether a column has many values with a few rows each, as ids do and cameras do not."""
    filled = [cell.casefold() for cell in cells if cell]
    values = set(filled)
    if 2 * len(filled) < len(cells) or not 1 < len(values) < len(filled) or values <= _FLAGS:
        return False
    if any(re.fullmatch(r"-?\d*[.,]\d*[1-9]\d*", value) for value in values):
        return False
    rows_each = len(filled) / len(values)
    if _ID_WORDS.intersection(key.split("_")) and not _MEASURES.search(key):
        return rows_each <= max(4 * _USUAL_PHOTOGRAPHS, len(values))
    if _MEASURES.search(key) or "date" in key or any(map(_is_punctuated_date, values)):
        return False
    if len(values) <= _FEW_VALUES:  # Likely a category, unless it is written like H17.
        return rows_each <= _USUAL_PHOTOGRAPHS and all(re.search(r".\d", value) for value in values)
    return rows_each <= max(_USUAL_PHOTOGRAPHS, len(values))


def _is_date(cell: str) -> bool:
    """Tell whether a cell is a date, with or without a time of day."""
    return _DATE.fullmatch(without_time(cell)) is not None


def _is_punctuated_date(cell: str) -> bool:
    """Tell whether a cell is a date in three parts. Eight digits may be a hospital's number."""
    return _is_date(cell) and len(re.findall(r"[^\W_]+", cell)) > 2
