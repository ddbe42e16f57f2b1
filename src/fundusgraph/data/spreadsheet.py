"""Tables as people save them: CSV with any common separator or encoding, or xlsx."""

import csv
import io
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from charset_normalizer import from_bytes

from fundusgraph.core.errors import DataError
from fundusgraph.data.workbook import Lines, worksheets

MAX_BYTES = 256 * 2**20
MAX_TITLE_ROWS = 30


@dataclass(frozen=True)
class Sheet:
    """Column names in `column_key` form, and each row as (its line in the file, its cells).

    A workbook's sheet has a `name` and `siblings`. Text has an `encoding`, which is a guess unless
    it is Unicode.
    """

    path: Path
    columns: list[str]
    rows: list[tuple[int, list[str]]]
    name: str | None = None
    encoding: str | None = None
    siblings: tuple[str, ...] = ()

    def records(self, *names: str) -> Iterator[tuple[int, list[str]]]:
        """Each row's line, and its cells in these columns."""
        for name in names:
            if self.columns.count(name) != 1:
                fault = "more than one" if name in self.columns else "no"
                raise DataError(f"{self.path} has {fault} column '{name}'. It needs exactly one.")
        places = [self.columns.index(name) for name in names]
        return ((line, [cells[place] for place in places]) for line, cells in self.rows)


def column_key(name: str) -> str:
    """One spelling for "Image ID", "image-id" and "IMAGE_ID"."""
    return re.sub(r"[\W_]+", "_", name.casefold()).strip("_")


def read_sheet(path: Path, required: Collection[str]) -> Sheet:
    """Read the table whose header is the first row to hold the `required` column keys."""
    return next(read_sheets(path, lambda keys: set(required) <= set(keys), ", ".join(required)))


def read_sheets(path: Path, is_header: Callable[[list[str]], bool], wanted: str) -> Iterator[Sheet]:
    """Each table in the file that has such a header: a workbook may hold several."""
    widest: list[str] = []
    found = False
    encoding, readings = _readings(path)
    for name, candidate in readings:
        lines: Lines = ((line, cells) for line, cells in candidate if any(cells))
        for cells in _first_rows(lines):
            columns = [column_key(cell) for cell in cells]
            if is_header(columns):
                if name is not None:  # In a workbook, nothing shifts: further cells are notes.
                    lines = _cut(lines, len(columns))
                siblings = tuple(other for other, _ in readings if other and other != name)
                yield Sheet(
                    path, columns, list(_body(path, columns, lines)), name, encoding, siblings
                )
                if name is None:
                    return
                found = True
                break
            widest = max(widest, cells, key=len)
    if not widest and not found:
        raise DataError(f"{path} is empty. It needs a header with: {wanted}.")
    if not found:
        raise DataError(
            f"{path} has no header with: {wanted}. Its widest early row reads "
            f"{', '.join(widest)[:120]!r}. Add or rename the columns."
        )


def read_pairs(path: Path) -> Lines:
    """A list without a header: on each line a name, then a space or a separator, then a value."""
    for line, text in enumerate(_decoded(path, _content(path))[0].splitlines(), 1):
        if text := text.strip(" \t,;\ufeff\x1a"):
            pair = re.fullmatch(r'"?(.+?)"?[\s,;]+"?([^\s,;"]+)"?', text)
            yield line, list(pair.groups()) if pair else [text, ""]


def parse_number(cell: str) -> float | None:
    """A number with a decimal point, a decimal comma or a percent sign; None if it is not one."""
    text = cell.removeprefix("'").replace(",", ".")
    match = re.fullmatch(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*(%?)", text)
    return float(match[1]) / (100 if match[2] else 1) if match else None


def parse_grade(cell: str, grades: int) -> int | None:
    """A whole number from 0 to `grades` - 1, written as 2, 2.0 or 2,0; else None."""
    value = None if "%" in cell else parse_number(cell)
    return int(value) if value is not None and value.is_integer() and 0 <= value < grades else None


def _first_rows(lines: Lines) -> Iterator[list[str]]:
    # Under the wrong separator quotes seem misplaced, which only rules that separator out.
    with suppress(DataError):
        yield from (cells for _, cells in islice(lines, MAX_TITLE_ROWS))


def _cut(lines: Lines, width: int) -> Lines:
    return ((line, cells[:width]) for line, cells in lines if any(cells[:width]))


def _body(path: Path, columns: list[str], lines: Lines) -> Lines:
    for line, cells in lines:
        if any(cells[len(columns) :]):
            raise DataError(
                f"{path}, line {line}: {len(cells)} cells under {len(columns)} column names. "
                "Put quotes around any value that holds the separator."
            )
        # Files that were joined end to end repeat their header.
        if column_key(cells[0]) != columns[0] or list(map(column_key, cells)) != columns:
            yield line, cells + [""] * (len(columns) - len(cells))


def _readings(path: Path) -> tuple[str | None, list[tuple[str | None, Lines]]]:
    """The ways in which the file might be a table: each of its sheets, or each separator."""
    content = _content(path)
    if content.startswith(b"PK\x03\x04"):
        return None, list(worksheets(path, content, 4 * MAX_BYTES))
    text, encoding = _decoded(path, content)
    return encoding, [(None, _delimited(path, text, separator)) for separator in ",;\t|"]


def _content(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1) if path.stat().st_size <= MAX_BYTES else None
    except OSError as error:
        raise DataError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    if content is None or len(content) > MAX_BYTES:
        raise DataError(f"{path} is over the limit of {MAX_BYTES >> 20} MiB. Split the table.")
    return content


def _decoded(path: Path, content: bytes) -> tuple[str, str]:
    """The text, and its encoding."""
    # Left to guess, the library can take UTF-8 with one odd character for an old code page.
    if content.count(0) < 0.1 * len(content):  # UTF-16 is about half zeros.
        with suppress(UnicodeDecodeError):
            return content.decode("utf-8-sig"), "utf_8"
    guess = from_bytes(content).best()
    if guess is None:
        raise DataError(f"{path} is neither text nor an xlsx workbook. Save it as CSV or xlsx.")
    return str(guess), guess.encoding


def _delimited(path: Path, text: str, separator: str) -> Lines:
    lines = io.StringIO(text, newline=None).readlines()
    # Strict, or a quote that is never closed would swallow the rows after it.
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    while (start := reader.line_num) < len(lines):
        try:
            cells = next(reader)
        except csv.Error as error:
            line = lines[start]
            if reader.line_num > start + 1 or line.count('"') % 2 or "limit" in str(error):
                raise DataError(
                    f"{path}, line {start + 1}: {error}. Look for a quote that is never closed."
                ) from None
            # Text follows a closing quote, as people type it.
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        yield reader.line_num, [cell.strip().strip("\ufeff\x1a") for cell in cells]
