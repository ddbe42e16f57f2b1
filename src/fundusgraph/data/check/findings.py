"""What a check found: in words, as JSON and as files."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from fundusgraph.core.csvfile import write_csv
from fundusgraph.core.errors import DataError, listing
from fundusgraph.data.check.audit import ALLOWED_AS, NEVER_ALLOWED, Audit, grade_counts
from fundusgraph.data.check.kinds import kind_of
from fundusgraph.data.labels.grouping import knows_patients
from fundusgraph.data.manifest import Problem

# Beyond this many of a kind, there is one cause and not many, and a few examples show it.
_FLOOD, _EXAMPLES = 200, 3
_SHOWN = 5


def counts(audit: Audit) -> dict[str, Any]:
    """Figures alone, which name no patient and no file."""
    listed, grades = audit.listed, len(audit.dataset.grades)
    subsets = grade_counts(listed, grades)
    published = audit.dataset.published
    return {
        "dataset": audit.dataset.title,
        "samples": len(listed.samples),
        "images": len(listed.images),
        "patients": len({sample.patient for sample in listed.samples}),
        "patients_known": knows_patients(listed),
        "grades": [sum(own[grade] for own in subsets.values()) for grade in range(grades)],
        "views": len(listed.samples[0].images) if listed.samples else 0,
        "usable_samples": len(audit.usable.samples),
        "annotations": len(audit.usable.annotations),
        "subsets": {k: {"grades": n, "published": published.get(k)} for k, n in subsets.items()},
        "found": {
            kind: {"count": len(own), "heading": kind_of(kind).heading}
            for kind, own in audit.problems.items()
        },
        "blocking": audit.blocking,
    }


def as_json(audit: Audit, everything: bool = False) -> dict[str, Any]:
    problems = []
    for kind, own in audit.problems.items():
        if len(own) > _FLOOD and not everything:
            examples = " ".join(problem.message for problem in own[:_EXAMPLES])
            message = f"{_heading(audit, kind, own)}. The first: {examples}"
            problems.append({"kind": kind, "message": message, "count": len(own)})
        else:
            problems += [{"kind": kind, "message": p.message, "count": 1} for p in own]
    return {**counts(audit), "notes": list(audit.listed.notes), "problems": problems}


def as_text(audit: Audit, everything: bool = False) -> str:
    figures = counts(audit)
    people = f"{figures['patients']:,}" if figures["patients_known"] else "unknown"
    lines = [
        f"{audit.dataset.title}: {figures['samples']:,} eyes of {people} patients in "
        f"{figures['images']:,} photographs. Eyes that can be used: {figures['usable_samples']:,}."
    ]
    if annotations := audit.usable.annotations:
        masked, located = (
            sum(bool(getattr(a, k)) for a in annotations) for k in ("masks", "points")
        )
        lines.append(f"Photographs with masks: {masked:,}. With disc and fovea: {located:,}.")
    lines += [*audit.listed.notes, *_table(audit, figures["subsets"])]
    blocking = audit.blocking
    for kind, own in audit.problems.items():
        most = len(own) if everything else _EXAMPLES if len(own) > _FLOOD else _SHOWN
        heading = f"{'STOP ' * (kind in blocking)}{_heading(audit, kind, own)} [{kind}]."
        messages = listing([problem.message for problem in own], most)
        lines += ["", f"{heading} {kind_of(kind).outcome}".strip() + messages]
    if not audit.problems:
        lines += ["", "No problem was found."]
        if figures["patients"] == figures["samples"]:
            lines.append("No two eyes are known to be one patient's, so that leak is unchecked.")
    return "\n".join(lines)


def require_sound(audit: Audit) -> None:
    if blocking := audit.blocking:
        kinds = (ALLOWED_AS.get(kind, kind) for kind in (*audit.dataset.allow, *blocking))
        allowed = ", ".join(dict.fromkeys(kinds))
        way_on = f", or go on without it by adding 'allow: [{allowed}]' to the dataset in a study"
        raise DataError(
            f"{audit.dataset.title} cannot be trained on as it is. Mend what is marked STOP"
            f"{'' if set(blocking) & set(NEVER_ALLOWED) else way_on}."
        )


def write_problems(path: Path, problems: Sequence[Problem]) -> None:
    write_csv(path, ("kind", "message"), ((p.kind, p.message) for p in problems))


def _heading(audit: Audit, kind: str, own: Sequence[Problem]) -> str:
    of = f" of {len(audit.listed.images):,}" if kind == "missing_image" else ""
    return f"{kind_of(kind).heading}: {len(own):,}{of}"


def _table(audit: Audit, subsets: dict[str, dict[str, Any]]) -> Iterator[str]:
    rows = [["", *audit.dataset.grades, "Eyes"]]
    for subset, own in subsets.items():
        for label, numbers in ((subset, own["grades"]), ("  published", own["published"])):
            if numbers:
                rows.append([label, *(f"{n:,}" for n in (*numbers, sum(numbers)))])
    if subsets:
        yield ""
        widths = [max(len(row[n]) for row in rows if n < len(row)) for n in range(len(rows[0]))]
        for label, *cells in rows:
            aligned = (cell.rjust(width) for cell, width in zip(cells, widths[1:], strict=False))
            yield "  ".join([label.ljust(widths[0]), *aligned])
