"""Questions for the user about unread columns that may name a photograph's patient or visit."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from fundusgraph.data.images import stem
from fundusgraph.data.labels.rows import LabelRow, RowReader, read_side
from fundusgraph.data.labels.values import are_dates, look_like_repeated_ids, without_time

_SIDE_WORDS = "left|right|od|os|le|re|l|r"
_PATIENT_PATTERN = rf"(?P<patient>.+?)[ _/-]+(?:{_SIDE_WORDS})(?![a-z])"
_SIDED_NAME = re.compile(_PATIENT_PATTERN.replace("(?:", "(?P<eye>"), re.IGNORECASE)


def patient_question(reader: RowReader, rows: Sequence[LabelRow]) -> str:
    """Return a question if the table seems to hold patients that were not read, or else ""."""
    table = reader.table
    if "patient" in table.columns or all(row.patient for row in rows):
        return ""
    wave_off = "say so with 'columns: {patient: null}' or --column patient=."
    unread = _unread_columns(reader)
    if keys := [key for key, cells in unread if look_like_repeated_ids(key, [*cells.values()])]:
        return (
            f"{table.labels.name} names no patient, and the column {' or '.join(map(repr, keys))} "
            "looks like ids that repeat. If it is the patient, name it with "
            f"'columns: {{patient: {keys[0]}}}' in the study or with --column patient={keys[0]}. "
            f"If no column is, {wave_off}"
        )
    if _names_pair_eyes(rows):
        return (
            f"{table.labels.name} names no patient, and its file names seem to pair left and right "
            f"eyes. To take the patient from them, set 'pattern' or --pattern to "
            f"'{_PATIENT_PATTERN}'. If they do not, {wave_off}"
        )
    return ""


def visit_questions(
    reader: RowReader, eyes: Iterable[Sequence[LabelRow]]
) -> Iterator[tuple[Sequence[LabelRow], str]]:
    """Yield each eye whose rows differ in a column that may be the visit, with a question."""
    table = reader.table
    joined = [rows for rows in eyes if len({row.image for row in rows}) > 1]
    if "visit" in table.columns or not joined:
        return
    candidates = [
        (key, cells, dated)
        for key, cells in _unread_columns(reader)
        if (dated := are_dates(cells.values())) or not _only_names_the_row(cells, joined)
    ]
    for rows in joined:
        # Where the table explains why an eye has several rows, their quality and size may differ.
        explained = rows[0].visit or len({row.view for row in rows} - {""}) == len(rows)
        keys = [
            key
            for key, cells, dated in candidates
            if (dated or not explained)
            and len({without_time(cells[row.line]).casefold() for row in rows} - {""}) > 1
        ]
        if keys:
            question = (
                f"Lines {', '.join(str(row.line) for row in rows[:8])} of {table.labels.name} "
                f"count as one eye at one visit, but differ in {' and '.join(map(repr, keys))}. If "
                f"that tells visits apart, name it with 'columns: {{visit: {keys[0]}}}' in the "
                f"study or with --column visit={keys[0]}. If not, "
            )
            if known := reader.columns.get("visit"):
                yield rows, f"{question}name the column '{known}' in that way."
            else:
                yield rows, f"{question}use 'columns: {{visit: null}}' or --column visit=."


def _unread_columns(reader: RowReader) -> list[tuple[str, dict[int, str]]]:
    """Return the key, and the cells by line, of each column that has a header and no role."""
    return [
        (key, {line: cells[place] for line, cells in reader.sheet.rows})
        for place, key in enumerate(reader.sheet.columns)
        if key and not key.startswith("unnamed_") and key not in reader.columns.values()
    ]


def _only_names_the_row(cells: Mapping[int, str], eyes: Sequence[Sequence[LabelRow]]) -> bool:
    """Tell whether a column is only a row number, or a path made from the photograph's name."""
    numbers = list(cells.values())
    running = ([str(n) for n in range(first, first + len(numbers))] for first in (0, 1))
    if len(numbers) > len(eyes[0]) and numbers in running:  # Of one eye, it may count visits.
        return True
    rows = (row for eye in eyes for row in eye)
    return all(stem(row.image.rpartition("/")[2]) in cells[row.line].lower() for row in rows)


def _names_pair_eyes(rows: Sequence[LabelRow]) -> bool:
    """Tell whether the file names pair the left and right eyes of several patients.

    One name with both sides is not enough: it may be a folder, as in images/left/1.jpg.
    """
    sides = defaultdict(set)
    for row in rows:
        if name := _SIDED_NAME.match(row.image):
            sides[name["patient"]].add(read_side(name["eye"].lower()))
    pairs = sum(len(seen) > 1 for seen in sides.values())
    return pairs > 1 and 32 * len(sides) > len(rows)
