"""Tables as people save them: CSV with any common separator or encoding, or xlsx."""

import csv
import io
import re
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from charset_normalizer import from_bytes

from fundusgraph.core.errors import DataError

MAX_BYTES = 256 * 2**20
MAX_TITLE_ROWS = 30

# Broken XML is a SyntaxError, whichever parser openpyxl uses.
_WORKBOOK_FAULTS = (zipfile.BadZipFile, zlib.error, LookupError, OSError, SyntaxError, ValueError)

Lines = Iterator[tuple[int, list[str]]]


@dataclass(frozen=True)
class Sheet:
    """Column names in `column_key` form, and each row as (its line in the file, its cells)."""

    path: Path
    columns: list[str]
    rows: list[tuple[int, list[str]]]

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
    found: list[str] = []
    for candidate in _readings(path):
        lines = ((line, cells) for line, cells in candidate if any(cells))
        for cells in _first_rows(lines):
            columns = [column_key(cell) for cell in cells]
            if set(required) <= set(columns):
                return Sheet(path, columns, list(_body(path, columns, lines)))
            found = max(found, cells, key=len)
    if not found:
        raise DataError(f"{path} is empty. It needs a header with: {', '.join(required)}.")
    raise DataError(
        f"{path} has no header with: {', '.join(required)}. Its widest early row reads "
        f"{', '.join(found)[:120]!r}. Add or rename the columns."
    )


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


def _readings(path: Path) -> list[Lines]:
    """The ways in which the file might be a table: each of its sheets, or each separator."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1) if path.stat().st_size <= MAX_BYTES else None
    except OSError as error:
        raise DataError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    if content is None or len(content) > MAX_BYTES:
        raise DataError(f"{path} is over the limit of {MAX_BYTES >> 20} MiB. Split the table.")
    if content.startswith(b"PK\x03\x04"):
        return _worksheets(path, content)
    text = from_bytes(content).best()
    if text is None:
        raise DataError(f"{path} is neither text nor an xlsx workbook. Save it as CSV or xlsx.")
    return [_delimited(path, str(text), separator) for separator in ",;\t|"]


def _delimited(path: Path, text: str, separator: str) -> Lines:
    file = io.StringIO(text, newline=None)
    # Strict, or a quote that is never closed would swallow the rows after it.
    reader = csv.reader(file, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            yield reader.line_num, [cell.strip().strip("\ufeff\x1a") for cell in cells]
    except csv.Error as error:
        raise DataError(
            f"{path}, line {reader.line_num}: {error}. Look for a quote that is never closed."
        ) from None


def _worksheets(path: Path, content: bytes) -> list[Lines]:
    import openpyxl  # Slow to import, and most tables are CSV.

    def damaged(error: Exception) -> DataError:
        return DataError(f"{path} is not an xlsx workbook ({error}). Save it again, or as CSV.")

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(member.file_size for member in archive.infolist()) > 4 * MAX_BYTES:
                raise DataError(f"{path} unpacks to over {MAX_BYTES >> 18} MiB. Split the table.")
        workbook = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
    except _WORKBOOK_FAULTS as error:
        raise damaged(error) from None

    def lines(index: int) -> Lines:
        sheet = workbook.worksheets[index]
        sheet.reset_dimensions()  # Some programs record a wrong size, which would hide rows.
        try:
            for line, values in enumerate(sheet.iter_rows(values_only=True), 1):
                yield line, ["" if value is None else str(value).strip() for value in values]
        except _WORKBOOK_FAULTS as error:
            raise damaged(error) from None

    return [lines(index) for index in range(len(workbook.worksheets))]
