"""A user's own label table: a row for each photograph."""

from collections.abc import Sequence
from dataclasses import replace

from fundusgraph.core.errors import DataError
from fundusgraph.data.labels.columns import describe_columns, open_table
from fundusgraph.data.labels.grouping import group_into_eyes, rows_by_eye
from fundusgraph.data.labels.rows import Row, RowReader
from fundusgraph.data.labels.scale import Scale
from fundusgraph.data.labels.tags import tag_problems
from fundusgraph.data.labels.unread import patient_question, visit_questions
from fundusgraph.data.manifest import Manifest, Problem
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
    reader = RowReader(table, sheet, columns, scale)
    rows = reader.rows()
    if "patient" in columns and "visit" not in columns:
        rows = _without_needless_dates(rows)
    eyes, naming = rows_by_eye(table, rows, columns)
    manifest = group_into_eyes(table, eyes)

    problems = [*reader.problems, *manifest.problems]
    problems += tag_problems(table.labels.name, eyes.values())
    if question := patient_question(table, sheet, columns, rows):
        problems.append(Problem("unclear_patient", question))
    for own, question in visit_questions(table, sheet, columns, eyes.values()):
        problems.append(Problem("unclear_visit", question, tuple(row.image for row in own)))
    if doubt := reader.doubt_about_scale():
        question = (
            f"{table.labels.name}: {doubt} Name its scale, as with 'grades: [No DR, DR]' in the "
            "study or with --grades. If it is the five-grade clinical one, write the grades as "
            "words, such as Mild, or use 'grades: [0, 1, 2, 3, 4]'."
        )
        problems.append(Problem("unclear_scale", question))
    notes = [*describe_columns(sheet, columns), *reader.notes(), *naming, *manifest.notes]
    return replace(manifest, problems=problems, notes=notes)


def _without_needless_dates(rows: list[Row]) -> list[Row]:
    """A date from the tags would rename an eye, and so outdate its models, to no purpose."""
    from_tags = all(row.visit == row.tags.visit for row in rows)
    eyes = {(row.patient, row.eye) for row in rows}
    if from_tags and len({(row.patient, row.eye, row.visit) for row in rows}) == len(eyes):
        return [replace(row, visit="") if row.visit else row for row in rows]
    return rows
