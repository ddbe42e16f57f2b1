"""A user's own label table: a row for each photograph."""

from collections.abc import Sequence
from dataclasses import replace

from fundusgraph.core.errors import DataError
from fundusgraph.data.labels.columns import describe_columns, open_table
from fundusgraph.data.labels.grouping import group_into_eyes
from fundusgraph.data.labels.rows import read_rows
from fundusgraph.data.labels.scale import Scale
from fundusgraph.data.manifest import Manifest
from fundusgraph.study.specs import ICDR, LabelTable


def read_labels(table: LabelTable, grades: Sequence[str] = ICDR) -> Manifest:
    """A faulty row becomes a problem, so that all are reported at once.

    Only a table that is ambiguous as a whole raises an error.
    """
    scale = Scale(grades, table.grade_map)
    sheet, columns = open_table(table)
    if not sheet.rows:
        raise DataError(f"{table.labels} has a header and no rows. Add a row for each photograph.")
    if not table.root.is_dir():
        raise DataError(f"{table.root} is not a folder. Name the one with the photographs.")
    rows, problems = read_rows(table, sheet, columns, scale)
    manifest = group_into_eyes(table, rows, columns.get("eye", "").endswith("id"))
    notes = describe_columns(sheet, columns)
    return replace(
        manifest, problems=[*problems, *manifest.problems], notes=[*notes, *manifest.notes]
    )
