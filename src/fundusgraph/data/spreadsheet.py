"""Reading tables as people save them: CSV with any common separator or encoding, or xlsx."""

import io
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from itertools import islice, product
from pathlib import Path

from fundusgraph.core.errors import DataError
from fundusgraph.data.workbook import Lines, worksheets

MAX_BYTES = 256 * 2**20
MAX_TITLE_ROWS = 30

_SEPARATORS = ",;\t|"
_QUOTED = re.compile(r'\B"([^"]*)"')
# How many cells a row may have beyond the header's. Some programs pad rows with empty ones.
_MAX_EXTRA_CELLS = 100

HeaderTest = Callable[[list[str]], bool]


@dataclass(frozen=True)
class Sheet:
    """One table: its column names in `column_key` form, and each row as (line number, cells).

    A workbook's sheet has a `name`, and its `siblings` are the other sheets' names. A text file has
    the `encoding` in which it was read.
    """

    path: Path
    columns: list[str]
    rows: list[tuple[int, list[str]]]
    name: str | None = None
    encoding: str | None = None
    siblings: tuple[str, ...] = ()

    def records(self, *names: str) -> Iterator[tuple[int, list[str]]]:
        """Return each row's line number, and its cells in the named columns."""
        for name in names:
            if self.columns.count(name) != 1:
                fault = "more than one" if name in self.columns else "no"
                raise DataError(f"{self.path} has {fault} column '{name}'. It needs exactly one.")
        places = [self.columns.index(name) for name in names]
        return ((line, [cells[place] for place in places]) for line, cells in self.rows)


def column_key(name: str) -> str:
    """Normalise a column name, so that "Image ID", "image-id" and "IMAGE_ID" are all image_id."""
    return re.sub(r"[\W_]+", "_", name.casefold()).strip("_")


def read_sheet(path: Path, required: Collection[str]) -> Sheet:
    """Read the table whose header is the first row to hold the `required` column keys."""
    return next(read_sheets(path, lambda keys: set(required) <= set(keys), ", ".join(required)))


def read_sheets(
    path: Path, is_header: HeaderTest, wanted: str, encoding: str | None = None
) -> Iterator[Sheet]:
    """Yield each table in a CSV file or xlsx workbook that has a matching header row.

    Args:
        path: The file. Its content decides how it is read, and not its extension.
        is_header: Tells from a row's cells, in `column_key` form, whether that row is the header.
        wanted: The columns that `is_header` looks for, in words, for error messages.
        encoding: The encoding of a text file. By default it is detected.
    """
    content = _read_bytes(path)
    tables: dict[str | None, Lines]
    if content.startswith(b"PK\x03\x04"):
        tables, encoding = dict(worksheets(path, content, 4 * MAX_BYTES)), None
    else:
        text, encoding = _decode(path, content, encoding)
        tables = {None: _read_csv(path, text, is_header)}
    passed_over: list[list[str]] = []
    found = False
    for name, all_lines in tables.items():
        lines: Lines = ((line, cells) for line, cells in all_lines if any(cells))
        for _, cells in islice(lines, MAX_TITLE_ROWS):
            if is_header(columns := [column_key(cell) for cell in cells]):
                if name is not None:  # A workbook's cells cannot shift, so further ones are notes.
                    lines = _truncate(lines, len(columns))
                siblings = tuple(other for other in tables if other and other != name)
                rows = list(_data_rows(path, columns, lines))
                yield Sheet(path, columns, rows, name, encoding, siblings)
                found = True
                break
            passed_over.append(cells)
    if found:
        return
    if not passed_over:
        raise DataError(f"{path} is empty. It needs a header with: {wanted}.")
    if any("\0" in cell for cells in passed_over for cell in cells):
        raise DataError(
            f"{path} is neither text in a known encoding nor an xlsx workbook. Save it as "
            "CSV UTF-8, or as xlsx."
        )
    # A title has fewer cells than the header, and the rows below it may name patients.
    header = ", ".join(filter(None, max(passed_over, key=_count_cells)))
    raise DataError(
        f"{path} has no header with: {wanted}. Its header seems to be {header[:300]!r}. "
        f"Add or rename the columns. {encoding_note(encoding)}".strip()
    )


def read_pairs(path: Path) -> Lines:
    """Read a list without a header, in which each line has a name, a separator and a value."""
    for line, text in enumerate(_decode(path, _read_bytes(path))[0].splitlines(), 1):
        if text := text.strip(" \t,;\ufeff\x1a"):
            pair = re.fullmatch(r'"?(.+?)"?[\s,;]+"?([^\s,;"]+)"?', text)
            yield line, list(pair.groups()) if pair else [text, ""]


def encoding_note(encoding: str | None) -> str:
    """Return a warning for a table in a legacy encoding, which cannot be detected for certain."""
    if not encoding or encoding.startswith("utf"):
        return ""
    return (
        f"The table is not Unicode, and was read as {encoding}. If letters come out wrong, save it "
        "as CSV UTF-8, or name a label table's 'encoding' in the study or with --encoding."
    )


def parse_number(cell: str) -> float | None:
    """Parse a number with a decimal point, a decimal comma or a percent sign, or return None."""
    text = cell.removeprefix("'").replace(",", ".")
    match = re.fullmatch(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*(%?)", text)
    return float(match[1]) / (100 if match[2] else 1) if match else None


def parse_grade(cell: str, grades: int) -> int | None:
    """Parse a whole number from 0 to `grades` - 1, written as 2, 2.0 or 2,0, or return None."""
    value = None if "%" in cell else parse_number(cell)
    return int(value) if value is not None and value.is_integer() and 0 <= value < grades else None


def _count_cells(cells: list[str]) -> int:
    """Count a row's filled cells. Text whose header was not found comes as whole lines."""
    if len(cells) == 1:
        line = _QUOTED.sub("cell", cells[0])
        cells = max((line.split(separator) for separator in _SEPARATORS), key=len)
    return sum(map(bool, cells))


def _read_bytes(path: Path) -> bytes:
    """Read a table's file, unless it is larger than `MAX_BYTES`."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1) if path.stat().st_size <= MAX_BYTES else None
    except OSError as error:
        raise DataError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    if content is None or len(content) > MAX_BYTES:
        raise DataError(f"{path} is over the limit of {MAX_BYTES >> 20} MiB. Split the table.")
    return content


def _decode(path: Path, content: bytes, encoding: str | None = None) -> tuple[str, str | None]:
    """Return a file's text, and the encoding in which it was read."""
    # UnicodeDammit takes valid UTF-8 as UTF-8. charset-normalizer alone can mistake a table with
    # one zero-width space for a legacy encoding, and so make two patients of one.
    from bs4 import UnicodeDammit

    content = content or b"\n"  # It logs a misleading warning about an empty file.
    decoded = UnicodeDammit(content, [encoding] if encoding else [], user_encodings=["utf-8"])
    if encoding and len(decoded.tried_encodings) > 1:
        raise DataError(f"{path} cannot be read as '{encoding}'. Correct or remove 'encoding'.")
    return decoded.unicode_markup or "", decoded.original_encoding


def _read_csv(path: Path, text: str, is_header: HeaderTest) -> Lines:
    """Parse delimited text with pandas, keeping every cell as text so that 007 stays 007."""
    import pandas as pd  # It is slow to import, and grading a folder needs no table.

    text = io.StringIO(text, newline=None).read()
    separator, width = _header_layout(text, is_header)
    if not width:  # The caller quotes these lines in its error.
        yield from enumerate(([line.strip()] for line in io.StringIO(text)), 1)
        return
    _require_closed_quotes(path, text, separator)
    # A spreadsheet can export thousands of empty cells after each row.
    text = re.sub(rf"(?m){re.escape(separator)}{{{_MAX_EXTRA_CELLS},}}+$", "", text)
    longest = max(line.count(separator) + 1 for line in _QUOTED.sub("", text).split("\n"))
    try:
        frame = pd.read_csv(
            io.StringIO(text),
            sep=separator,
            names=range(max(width, min(longest, width + _MAX_EXTRA_CELLS))),
            index_col=False,
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except pd.errors.ParserError as error:
        raise DataError(f"{path}: {error}".strip() + ". Check its separators and quotes.") from None
    line = 0
    for row in frame.to_numpy().tolist():
        line += 1 + "".join(row).count("\n")
        cells = [cell.strip().strip("\ufeff\x1a") for cell in row]
        while len(cells) > width and not cells[-1]:
            cells.pop()
        yield line, cells


def _header_layout(text: str, is_header: HeaderTest) -> tuple[str, int]:
    """Return the header row's separator and number of cells. Without a header the number is 0."""
    # A quoted name may hold a separator or a line break.
    unquoted = _QUOTED.sub(lambda quoted: column_key(quoted[1]), text[: 2**20])
    # A title's lone quote, as in 12" prints, would pair with the header's first.
    for start in (unquoted, text[: 2**20]):
        lines = [line for line in start.split("\n") if line.strip(f" {_SEPARATORS}")]
        for separator, line in product(_SEPARATORS, lines[:MAX_TITLE_ROWS]):
            if is_header(keys := [column_key(cell) for cell in line.split(separator)]):
                return separator, len(keys)
    return "", 0


def _require_closed_quotes(path: Path, text: str, separator: str) -> None:
    """Refuse a stray opening quote, after which pandas would read the next rows as one cell."""
    edge = rf"[^\n{separator}]"
    for cell in re.finditer(rf'(?<!{edge}) *"(?:[^"]|"")*+("(?= *(?!{edge}))|)', text):
        if not cell[1] and ("\n" in cell[0] or cell.end() == len(text)):
            line = text.count("\n", 0, cell.start()) + 1
            raise DataError(f"{path}, line {line}: a quote is never closed. Close or remove it.")


def _truncate(lines: Lines, width: int) -> Lines:
    """Keep the first `width` cells of each row, and drop the rows that this leaves blank."""
    return ((line, cells[:width]) for line, cells in lines if any(cells[:width]))


def _data_rows(path: Path, columns: list[str], lines: Lines) -> Lines:
    """Yield the rows under the header, each with one cell for each column."""
    for line, cells in lines:
        if any(cells[len(columns) :]):
            raise DataError(
                f"{path}, line {line}: {len(cells)} cells under {len(columns)} column names. "
                "Put quotes around any value that holds the separator."
            )
        # Files that were joined end to end repeat their header.
        if column_key(cells[0]) != columns[0] or list(map(column_key, cells)) != columns:
            yield line, cells + [""] * (len(columns) - len(cells))
