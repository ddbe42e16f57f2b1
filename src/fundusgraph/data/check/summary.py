"""Reporting an audit as text, JSON and CSV."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from fundusgraph.core.csvfile import write_csv
from fundusgraph.core.errors import DataError, listing
from fundusgraph.data.check.audit import ALLOWED_AS, NEVER_ALLOWED, Audit, grade_counts
from fundusgraph.data.check.kinds import kind_of
from fundusgraph.data.labels.grouping import knows_patients
from fundusgraph.data.manifest import Problem

# So many problems of one kind have a single cause, which a few examples show.
_MAX_LISTED, _EXAMPLES = 200, 3
_SHOWN = 5


def counts(audit: Audit) -> dict[str, Any]:
    """Summarise an audit in counts alone, which name no patient and no file."""
    listed, grades = audit.listed, len(audit.dataset.grades)
    subsets = grade_counts(listed, grades)
    published = audit.dataset.published
    return {
        "dataset": audit.dataset.title,
        "samples": len(listed.samples),
        "images": len(listed.images),
        "patients": len({sample.patient for sample in listed.samples}),
        "patients_known": knows_patients(listed),
        "grades": [sum(subset[grade] for subset in subsets.values()) for grade in range(grades)],
        "views": len(listed.samples[0].images) if listed.samples else 0,
        "usable_samples": len(audit.usable.samples),
        "annotations": len(audit.usable.annotations),
        "subsets": {k: {"grades": n, "published": published.get(k)} for k, n in subsets.items()},
        "found": {
            kind: {"count": len(problems), "heading": kind_of(kind).heading}
            for kind, problems in audit.problems.items()
        },
        "blocking": audit.blocking,
    }


def as_json(audit: Audit, everything: bool = False) -> dict[str, Any]:
    """Return the counts, notes and problems.

    Long lists are shortened unless `everything` is set.
    """
    problems = []
    for kind, of_kind in audit.problems.items():
        if len(of_kind) > _MAX_LISTED and not everything:
            examples = " ".join(problem.message for problem in of_kind[:_EXAMPLES])
            message = f"{_heading(audit, kind, of_kind)}. The first: {examples}"
            problems.append({"kind": kind, "message": message, "count": len(of_kind)})
        else:
            problems += [{"kind": kind, "message": p.message, "count": 1} for p in of_kind]
    return {**counts(audit), "notes": list(audit.listed.notes), "problems": problems}


def as_text(audit: Audit, everything: bool = False) -> str:
    """Format an audit for the terminal. Long lists are shortened unless `everything` is set."""
    totals = counts(audit)
    people = f"{totals['patients']:,}" if totals["patients_known"] else "unknown"
    lines = [
        f"{audit.dataset.title}: {totals['samples']:,} eyes of {people} patients in "
        f"{totals['images']:,} photographs. Eyes that can be used: {totals['usable_samples']:,}."
    ]
    if annotations := audit.usable.annotations:
        masked, located = (
            sum(bool(getattr(a, k)) for a in annotations) for k in ("masks", "points")
        )
        lines.append(f"Photographs with masks: {masked:,}. With disc and fovea: {located:,}.")
    lines += [*audit.listed.notes, *_table(audit, totals["subsets"])]
    blocking = audit.blocking
    for kind, problems in audit.problems.items():
        most = len(problems) if everything else _EXAMPLES if len(problems) > _MAX_LISTED else _SHOWN
        heading = f"{'STOP ' * (kind in blocking)}{_heading(audit, kind, problems)} [{kind}]."
        messages = listing([problem.message for problem in problems], most)
        lines += ["", f"{heading} {kind_of(kind).outcome}".strip() + messages]
    if not audit.problems:
        lines += ["", "No problem was found."]
        if totals["patients"] == totals["samples"]:
            lines.append("No two eyes are known to be one patient's, so that leak is unchecked.")
    return "\n".join(lines)


def require_sound(audit: Audit) -> None:
    """Raise a `DataError` if the audit has a problem that stops the workflow."""
    if blocking := audit.blocking:
        kinds = (ALLOWED_AS.get(kind, kind) for kind in (*audit.dataset.allow, *blocking))
        allowed = ", ".join(dict.fromkeys(kinds))
        way_on = f", or go on without it by adding 'allow: [{allowed}]' to the dataset in a study"
        raise DataError(
            f"{audit.dataset.title} cannot be trained on as it is. Mend what is marked STOP"
            f"{'' if set(blocking) & set(NEVER_ALLOWED) else way_on}."
        )


def write_problems(path: Path, problems: Sequence[Problem]) -> None:
    """Write each problem's kind and message to a CSV file."""
    write_csv(path, ("kind", "message"), ((p.kind, p.message) for p in problems))


def _heading(audit: Audit, kind: str, problems: Sequence[Problem]) -> str:
    """Return the heading of one kind of problem, with its count."""
    of = f" of {len(audit.listed.images):,}" if kind == "missing_image" else ""
    return f"{kind_of(kind).heading}: {len(problems):,}{of}"


def _table(audit: Audit, subsets: dict[str, dict[str, Any]]) -> Iterator[str]:
    """Yield the lines of a table of eyes by subset and grade, beside the published counts."""
    rows = [["", *audit.dataset.grades, "Eyes"]]
    for subset, eyes in subsets.items():
        for label, numbers in ((subset, eyes["grades"]), ("  published", eyes["published"])):
            if numbers:
                rows.append([label, *(f"{n:,}" for n in (*numbers, sum(numbers)))])
    if subsets:
        yield ""
        widths = [max(len(row[n]) for row in rows if n < len(row)) for n in range(len(rows[0]))]
        for label, *cells in rows:
            aligned = (cell.rjust(width) for cell, width in zip(cells, widths[1:], strict=False))
            yield "  ".join([label.ljust(widths[0]), *aligned])
