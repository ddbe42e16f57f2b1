"""Reading the cells of an xlsx workbook as the text that a person sees in them.

This calls openpyxl directly, as `pandas.read_excel` drops merged ranges and number formats, and
reads a formula without a value as a blank.
"""

import io
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fundusgraph.core.errors import DataError

Lines = Iterator[tuple[int, list[str]]]

# Broken XML is a SyntaxError, whichever parser openpyxl uses.
_FAULTS = (zipfile.BadZipFile, zlib.error, LookupError, OSError, SyntaxError, TypeError, ValueError)
# Merged cells are seen only in a workbook that is loaded whole, which takes much memory.
_MAX_BYTES_TO_LOAD = 20 * 2**20
_MAX_MERGED_ROWS = 1000


def worksheets(path: Path, content: bytes, most_bytes: int) -> Iterator[tuple[str, Lines]]:
    """Yield each sheet's name and rows. A hidden sheet has no rows."""
    import openpyxl  # Slow to import, and most tables are CSV.

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            size = sum(member.file_size for member in archive.infolist())
            if size > most_bytes:
                raise DataError(f"{path} unpacks to over {most_bytes >> 20} MiB. Split the table.")
            sheets = (archive.read(name) for name in archive.namelist() if "worksheets/" in name)
            xml = b"".join(sheets)
            whole = size < _MAX_BYTES_TO_LOAD and _has_merged_rows(xml)
        with warnings.catch_warnings(action="ignore"):  # About styles and other things not read.
            workbook = openpyxl.load_workbook(io.BytesIO(content), not whole, data_only=True)
    except _FAULTS as error:
        raise _damaged(path, error) from None
    # A formula that gives empty text is marked t="str". These have never been worked out.
    if bare := re.search(
        rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f>[^<]*</f>(<v ?/>|<v></v>)?</c>', xml
    ):
        raise DataError(
            f"{path}: the formula in cell {bare[1].decode()} has no value, as no spreadsheet has "
            "worked it out. Open the workbook and save it."
        )
    for sheet in workbook.worksheets:
        rows = _lines(path, sheet, whole) if sheet.sheet_state == "visible" else iter(())
        yield sheet.title, rows


def _has_merged_rows(xml: bytes) -> bool:
    """Tell whether the sheets' XML merges cells over several rows, and never over very many."""
    merged = re.findall(rb'mergeCell ref="[A-Z]+(\d+):[A-Z]+(\d+)"', xml)
    heights = [int(last) - int(first) for first, last in merged]
    return 0 < max(heights, default=0) < _MAX_MERGED_ROWS


def _lines(path: Path, sheet: Any, whole: bool) -> Lines:
    """Yield a sheet's rows. In a workbook that is loaded `whole`, a merged cell fills its rows."""
    try:
        if whole:
            # A patient's id is often merged over the rows of their photographs.
            above = {
                (row, area.min_col): sheet.cell(area.min_row, area.min_col)
                for area in sheet.merged_cells.ranges
                for row in range(area.min_row + 1, area.max_row + 1)
                if area.min_col == area.max_col
            }
            rows = ([above.get((c.row, c.column), c) for c in row] for row in sheet.iter_rows())
        else:
            sheet.reset_dimensions()  # Some programs record a wrong size, which would hide rows.
            rows = sheet.iter_rows()
        for line, cells in enumerate(rows, 1):
            yield line, [_cell_text(cell) for cell in cells]
    except _FAULTS as error:
        raise _damaged(path, error) from None


def _cell_text(cell: Any) -> str:
    """Return a cell's value as text, with any leading zeros that its format shows."""
    value = cell.value
    if type(value) is int and re.fullmatch("00+", cell.number_format or ""):
        return str(value).zfill(len(cell.number_format))  # The id 007, stored as the number 7.
    return "" if value is None else str(value).strip()


def _damaged(path: Path, error: Exception) -> DataError:
    """Build the error for a file that openpyxl cannot read."""
    return DataError(f"{path} is not an xlsx workbook ({error}). Save it again as xlsx, or as CSV.")
