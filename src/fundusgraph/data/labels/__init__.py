"""Reading a user's label table, which has one row for each photograph."""

from collections.abc import Sequence
from dataclasses import replace

from fundusgraph.data.labels.grouping import build_manifest, group_rows, tag_problems
from fundusgraph.data.labels.rows import LabelRow, RowReader
from fundusgraph.data.manifest import Manifest, Problem
from fundusgraph.study.dataset_specs import ICDR, LabelTable


def read_labels(table: LabelTable, grades: Sequence[str] = ICDR) -> Manifest:
    """Read a label table into a manifest for training.

    A faulty row becomes one of the manifest's problems, so that all are reported at once. Only a
    table that is ambiguous as a whole raises an error.
    """
    reader = RowReader(table, grades)
    rows = reader.rows()
    if "patient" in reader.columns and "visit" not in reader.columns:
        rows = _without_needless_dates(rows)
    groups = group_rows(reader, rows)
    manifest = build_manifest(table, groups.eyes)

    problems = [*reader.problems, *manifest.problems]
    problems += tag_problems(table.labels.name, groups.eyes.values())
    if groups.patient_question:
        problems.append(Problem("unclear_patient", groups.patient_question))
    for eye_rows, question in groups.visit_questions:
        problems.append(Problem("unclear_visit", question, tuple(row.image for row in eye_rows)))
    if doubt := reader.scale_warning():
        question = (
            f"{table.labels.name}: {doubt} Name its scale, as with 'grades: [No DR, DR]' in the "
            "study or with --grades. If it is the five-grade clinical one, write the grades as "
            "words, such as Mild, or use 'grades: [0, 1, 2, 3, 4]'."
        )
        problems.append(Problem("unclear_scale", question))
    notes = [*reader.notes(), *groups.notes, *manifest.notes]
    return replace(manifest, problems=problems, notes=notes)


def _without_needless_dates(rows: list[LabelRow]) -> list[LabelRow]:
    """Drop DICOM dates that tell no visits apart, as they would rename eyes and outdate models."""
    from_tags = all(row.visit == row.tags.visit for row in rows)
    eyes = {(row.patient, row.eye) for row in rows}
    if from_tags and len({(row.patient, row.eye, row.visit) for row in rows}) == len(eyes):
        return [replace(row, visit="") if row.visit else row for row in rows]
    return rows
