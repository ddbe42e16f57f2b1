"""Reading a DataFrame of photographs by the same rules as a table's file."""

from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fundusgraph.api.inputs import PhotographReader, as_path, is_missing
from fundusgraph.core.errors import DataError
from fundusgraph.data.images import InMemory
from fundusgraph.data.labels.columns import find_columns
from fundusgraph.data.labels.files import normalised
from fundusgraph.data.labels.rows import RowReader
from fundusgraph.data.spreadsheet import Sheet, column_key
from fundusgraph.grading.cases import GradingInputs
from fundusgraph.grading.intake import Reading, check_reading
from fundusgraph.grading.table import read_rows
from fundusgraph.grading.trained import ModelBundle
from fundusgraph.study.dataset_specs import LabelTable

# What messages call it, in place of a file's name. Its parent is the working folder.
_NAME = Path("the DataFrame")
_REQUIRED = ("image",)


class _FrameReader(RowReader):
    """A reader of rows that searches for a photograph only in a folder that the user has named.

    The working folder can hold anything, such as another patient's file of the same name.
    """

    in_memory: dict[str, InMemory]

    def image(self, line: int, cell: str) -> str:
        if cell in self.in_memory or not self.table.images:
            return normalised(cell)
        return super().image(line, cell)


def read_frame(
    frame: pd.DataFrame, model: ModelBundle, how: Reading, reader: PhotographReader
) -> GradingInputs:
    """Group a DataFrame's rows into eyes. Its lines are numbered by position, from 0."""
    check_reading(how, model)
    images = as_path(how.images) if how.images else None
    table = LabelTable(_NAME, images, columns=how.columns, pattern=how.pattern)
    frame = _with_named_index(frame)
    sheet = _as_sheet(frame)
    place, in_memory = _image_column(table, sheet), {}
    for (line, cells), item in zip(sheet.rows, frame.iloc[:, place], strict=True):
        if not cells[place]:
            source = reader.read(None if isinstance(item, str) else item, f"image[{line}]")
            if isinstance(source, InMemory):
                in_memory[source.name] = source
            cells[place] = str(source.absolute() if isinstance(source, Path) else source)
    rows = _FrameReader(table, how.grades or model.grades, _REQUIRED, sheet)
    rows.in_memory = in_memory
    inputs = read_rows(rows, model.view_order, how.subset, how.separate, bool(how.grades))
    return replace(inputs, in_memory=in_memory)


def image_column(frame: pd.DataFrame) -> pd.Series:
    """Return the column that holds the photographs, with the frame's index."""
    whole = _with_named_index(frame)
    return whole.iloc[:, _image_column(LabelTable(_NAME), _as_sheet(whole))].set_axis(frame.index)


def _with_named_index(frame: pd.DataFrame) -> pd.DataFrame:
    """Make a column of each level of the index that has a name, as the patient may be there."""
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    return frame.reset_index(levels) if levels else frame


def _as_sheet(frame: pd.DataFrame) -> Sheet:
    """Return the cells as a table's file would hold them, with pictures left blank."""
    rows = frame.itertuples(index=False, name=None)
    lines = [(line, list(map(_text, row))) for line, row in enumerate(rows)]
    return Sheet(_NAME, [column_key(str(name)) for name in frame.columns], lines)


def _text(cell: Any) -> str:
    if is_missing(cell) or not (pd.api.types.is_scalar(cell) or isinstance(cell, PathLike)):
        return ""
    # One missing value turns a column of whole numbers into floats.
    if isinstance(cell, float | np.floating) and float(cell).is_integer():
        return str(int(cell))
    return "" if isinstance(cell, bytes) else str(cell).strip()


def _image_column(table: LabelTable, sheet: Sheet) -> int:
    """Return the position of the column that holds the photographs."""
    if key := find_columns(table, sheet, _REQUIRED).get("image"):
        return sheet.columns.index(key)
    raise DataError(
        f"The DataFrame has no column 'image', but only: {', '.join(sheet.columns)[:200]}. Rename "
        "the one that holds the photographs."
    )
