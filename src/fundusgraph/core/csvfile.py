"""Writing and reading the CSV files among the results.

A spreadsheet runs a cell that starts with = + - or @ as a formula. Such text is stored behind an
apostrophe, which `read_csv` removes.
"""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TextIO

from fundusgraph.core.errors import FormatError
from fundusgraph.core.files import atomic_file

_GUARDED = ("=", "+", "-", "@", "\t", "\r", "'")


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a CSV file atomically. None becomes an empty cell."""
    with atomic_file(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        _write(file, header, rows)


def csv_bytes(header: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    """Return the bytes that `write_csv` would write."""
    _write(text := io.StringIO(newline=""), header, rows)
    return text.getvalue().encode()


def read_csv(path: Path, columns: Sequence[str] = ()) -> Iterator[dict[str, str]]:
    """Yield each row of a file from `write_csv` as a dict. The file must have `columns`."""
    cure = f"Delete {path.parent} and run the workflow to rebuild it."
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            reader = csv.reader(file)
            header = [name.removeprefix("'") for name in next(reader, [])]
            if absent := [name for name in columns if name not in header]:
                raise FormatError(f"{path} has no column '{absent[0]}'. {cure}")
            for row in reader:
                if len(row) != len(header):
                    raise FormatError(f"{path} is damaged at line {reader.line_num}. {cure}")
                yield {name: cell.removeprefix("'") for name, cell in zip(header, row, strict=True)}
    except FileNotFoundError:
        raise FormatError(f"{path} is missing. {cure}") from None
    except (UnicodeDecodeError, csv.Error) as error:
        raise FormatError(f"{path} is damaged ({error}). {cure}") from None


def _write(file: TextIO, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    writer = csv.writer(file)
    writer.writerow(map(_guard, header))
    writer.writerows(map(_guard, row) for row in rows)


def _guard(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_GUARDED) else cell
