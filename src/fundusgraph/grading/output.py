"""Writing the output folder of `grade`: its tables and its record."""

import json
import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from fundusgraph import __version__
from fundusgraph.core.csvfile import write_csv
from fundusgraph.core.errors import DataError
from fundusgraph.core.files import keep_out_of_git, write_text
from fundusgraph.core.formats import GRADING
from fundusgraph.core.locks import try_lock
from fundusgraph.data.outputs import PICTURES
from fundusgraph.grading.cases import printable
from fundusgraph.grading.grader import Grader
from fundusgraph.grading.results import Result, patients_of
from fundusgraph.reporting.card import DISCLAIMER

PAGE, METRICS, VALIDATION = "index.html", "metrics.json", "validation.html"

_DIGITS = 6


@contextmanager
def claim(out: Path, source: Path, page: bool, labelled: bool) -> Iterator[None]:
    """Lock the output folder against other calls, and record the files that will be written."""
    with ExitStack() as held:
        _require_ours(out, source, _files(page, labelled))
        if not (lock := try_lock(out / ".lock")):
            raise DataError(f"Another call is grading into {out}. Wait, or choose another --out.")
        held.enter_context(lock)
        record = GRADING.read(out) if GRADING.path(out).exists() else {}
        files = sorted({*record.get("files", []), *_files(page, labelled)})
        GRADING.write(out, {**record, "files": files})
        keep_out_of_git(out, [GRADING.path(out).name, ".lock", *_files(page=True, scored=True)])
        yield


def _require_ours(out: Path, source: Path, wanted: Sequence[str]) -> None:
    """Refuse to overwrite the input, or any file that an earlier call did not write."""
    record = GRADING.read(out) if GRADING.path(out).exists() else {}
    ours = record.get("files", [])
    for name in dict.fromkeys([*wanted, *ours]):
        path = out / name
        if path.exists() and name not in ours:
            raise DataError(f"{path} exists, and would be overwritten. Choose another --out.")
        if path.exists() and source.resolve().is_relative_to(path.resolve()):
            raise DataError(f"{path} is an input, and would be overwritten. Choose another --out.")


def write_tables(
    out: Path, results: Sequence[Result], grader: Grader, scores: dict[str, Any] | None, page: bool
) -> None:
    """Write the tables, metrics and record into a claimed folder, and remove earlier output."""
    ours = GRADING.read(out)["files"]
    for name in {PAGE, METRICS, VALIDATION}.intersection(ours):
        (out / name).unlink(missing_ok=True)
    if PICTURES in ours:
        _remove_pictures(out / PICTURES)
    synthetic = any(model.record["synthetic"] for model in grader.models)
    _write_grades(out / "grades.csv", results, grader.model.grades, synthetic)
    _write_patients(out / "patients.csv", results, grader.model.grades, synthetic)
    if scores:
        write_text(out / METRICS, json.dumps(scores, indent=1, allow_nan=False) + "\n")
    record = {
        "fundusgraph": __version__,
        "notice": DISCLAIMER,
        "files": _files(page, bool(scores)),
        "synthetic_model": synthetic,
        "models": [
            {key: model.record[key] for key in ("run", "weights_sha256")} for model in grader.models
        ],
        "grades": grader.model.grades,
        "temperatures": [model.calibration.temperature for model in grader.models],
        "offsets": [model.calibration.offsets for model in grader.models],
        "sensitivity": grader.sensitivity,
        "threshold": grader.rules.threshold,
        "cuts": grader.rules.cuts,
        "review_share": grader.review_share,
        "least_confidence": min(grader.rules.least_confidence, math.nextafter(1, 2)),
    }
    GRADING.write(out, record)


def _files(page: bool, scored: bool) -> list[str]:
    """List the names that a call writes into the output folder."""
    return [*GRADING.files, *[METRICS, VALIDATION] * scored, *[PAGE, PICTURES] * page]


def _remove_pictures(folder: Path) -> None:
    """Delete the pictures of an earlier page, and none of the user's files."""
    for path in folder.glob("eye-[0-9]*-*.[js][pv]g"):
        path.unlink()
    with suppress(OSError):
        folder.rmdir()


def _write_grades(
    path: Path, results: Sequence[Result], grades: Sequence[str], synthetic: bool
) -> None:
    """Write grades.csv, with a row for each eye."""
    labelled = any(result.case.label is not None for result in results)
    header = [
        *("id", "status", "prediction", "grade_name", "referable", "p_referable"),
        *(f"p{grade}" for grade in range(len(grades))),
        *["label"] * labelled,
        *("patient", "visit", "views", "images", "note", "quality", "quality_fault"),
        *["synthetic_model"] * synthetic,
    ]
    rows = (
        [
            *(result.case.id, result.status, *_grade(result, grades), _answer(result.referable)),
            *(_rounded(chance) for chance in (result.p_referable, *result.probabilities)),
            *[None] * (len(grades) - len(result.probabilities)),
            *[result.case.label] * labelled,
            *map(printable, (result.case.patient, result.case.visit)),
            sum(map(bool, result.used)),
            printable(" | ".join(result.case.photographs)),
            " ".join(result.notes),
            *(
                (round(result.quality.score, 3), result.quality.fault)
                if result.quality
                else (None, None)
            ),
            *[True] * synthetic,
        ]
        for result in results
    )
    write_csv(path, header, rows)


def _write_patients(
    path: Path, results: Sequence[Result], grades: Sequence[str], synthetic: bool
) -> None:
    """Write patients.csv, with a row for each patient and visit."""
    header = [
        *("patient", "visit", "status", "prediction", "grade_name", "referable"),
        *("worse_eye", "eyes", "ungradable_eyes", "note", *["synthetic_model"] * synthetic),
    ]
    rows = (
        [
            *(printable(patient.id), printable(patient.visit), patient.status),
            *(*_grade(patient.worse_eye, grades), _answer(patient.referable)),
            *(patient.worse_eye and patient.worse_eye.case.id, len(patient.eyes)),
            sum(not eye.probabilities for eye in patient.eyes),
            printable(patient.note),
            *[True] * synthetic,
        ]
        for patient in patients_of(results)
    )
    write_csv(path, header, rows)


def _grade(result: Result | None, grades: Sequence[str]) -> tuple[int | None, str | None]:
    """Return a result's grade and that grade's name, or two blanks."""
    grade = result.prediction if result else None
    return grade, None if grade is None else grades[grade]


def _answer(referable: bool | None) -> str | None:
    """Spell a referral as "yes" or "no", or leave it blank if it is unknown."""
    return None if referable is None else "yes" if referable else "no"


def _rounded(chance: float | None) -> float | None:
    """Round a probability for the table."""
    return None if chance is None else round(chance, _DIGITS)
