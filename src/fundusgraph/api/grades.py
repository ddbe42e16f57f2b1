"""What `grade` returns in Python: the eyes' results, as objects, DataFrames and HTML."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, Literal, overload

import numpy as np
import pandas as pd

from fundusgraph.api.display import render, thumbnail
from fundusgraph.core.errors import ConfigError
from fundusgraph.grading.cases import GradingInputs, printable
from fundusgraph.grading.results import OK, REVIEW, UNGRADABLE, Patient, Result, patients_of
from fundusgraph.reporting.card import DISCLAIMER

_MOST_SHOWN, _MOST_PICTURES = 10, 4
# These types keep an eye without a grade missing, where NumPy's would make it 0 or False.
_TYPES = {
    **dict.fromkeys(("prediction", "label"), "Int64"),
    **dict.fromkeys(("p_referable", "quality"), "float64"),
    "referable": "boolean",
}


class Grades(Sequence[Result]):
    """The results of grading, with one `Result` for each eye.

    Attributes:
        grade_names: The name of each grade, from grade 0.
        notes: How the input was read and grouped into eyes.
        warnings: What limits the trust in these grades.
    """

    def __init__(
        self,
        results: Sequence[Result],
        inputs: GradingInputs,
        index: "pd.Index | None",
        grade_names: Sequence[str],
        warnings: Sequence[str],
    ) -> None:
        self._results, self.grade_names = list(results), tuple(grade_names)
        self.notes, self.warnings = list(map(printable, inputs.notes)), list(warnings)
        # The eye behind each row of the input. A DataFrame can have several rows for one eye.
        self._rows = list(range(len(results)))
        self._index = pd.Index([eye.id for eye in results]) if index is None else index
        lines = {line: place for place, eye in enumerate(results) for line in eye.case.lines}
        if lines and index is not None:
            self._rows, self._index = [lines[line] for line in sorted(lines)], index[sorted(lines)]
        # Thumbnails are made now, as the files and arrays may have changed when they are shown.
        self._shown = [
            (
                eye,
                [thumbnail(inputs.source(name)) for name in eye.case.photographs[:_MOST_PICTURES]],
            )
            for eye in sorted(results, key=lambda eye: eye.urgency, reverse=True)[:_MOST_SHOWN]
        ]

    def __len__(self) -> int:
        return len(self._results)

    @overload
    def __getitem__(self, place: int) -> Result: ...
    @overload
    def __getitem__(self, place: slice) -> list[Result]: ...
    def __getitem__(self, place: int | slice) -> Result | list[Result]:
        return self._results[place]

    def to_frame(self, per: Literal["input", "eye", "patient"] = "input") -> pd.DataFrame:
        """Return the results as a DataFrame, with the columns of grades.csv and `cleared`.

        Args:
            per: "input" has a row for each item or row that was passed, with the same index, so
                that it can be joined to the input. For a path it has a row for each eye, indexed
                by its id. "eye" has each eye once. "patient" is as patients.csv.

        Example:
            >>> frame = grades.to_frame()
            >>> frame[~frame["cleared"]]
        """
        if per == "patient":
            return _frame([self._patient_row(patient) for patient in patients_of(self._results)])
        if per not in ("input", "eye"):
            raise ConfigError(f"per is {per!r}. Choose 'input', 'eye' or 'patient'.")
        frame = _frame([self._eye_row(eye) for eye in self._results])
        frame = frame if frame["label"].notna().any() else frame.drop(columns="label")
        frame = frame.iloc[self._rows].set_axis(self._index)
        return frame[~frame["id"].duplicated().to_numpy()] if per == "eye" else frame

    @property
    def embeddings(self) -> pd.DataFrame:
        """The features behind the grades, with the rows of `to_frame()`. NaN marks no grade."""
        known = {n: eye.embedding for n, eye in enumerate(self) if eye.embedding is not None}
        values = np.full((len(self), max(map(len, known.values()), default=1)), np.nan, np.float32)
        for place, embedding in known.items():
            values[place] = embedding
        return pd.DataFrame(values[self._rows], index=self._index)

    def __repr__(self) -> str:
        columns = ["id", "status", "prediction", "grade_name", "referable", "p_referable", "note"]
        frame = self.to_frame("eye")[columns]
        table = frame.to_string(index=False, max_rows=20, max_colwidth=50, float_format="%.3f")
        return "\n".join([self._summary, table, *self.warnings, DISCLAIMER])

    def _repr_html_(self) -> str:
        return render(
            "grades.html",
            summary=self._summary,
            shown=self._shown,
            total=len(self),
            names=self.grade_names,
            warnings=self.warnings,
            notes=[*self.notes, DISCLAIMER],
        )

    @property
    def _summary(self) -> str:
        counts = Counter(eye.status for eye in self)
        return (
            f"Eyes: {len(self):,}. Referable: {sum(bool(eye.referable) for eye in self):,}. "
            f"For review: {counts[REVIEW]:,}. Without a grade: {counts[UNGRADABLE]:,}. "
            f"Cleared: {sum(eye.cleared for eye in self):,}."
        )

    def _eye_row(self, eye: Result) -> dict[str, Any]:
        probabilities = eye.probabilities or [np.nan] * len(self.grade_names)
        return {
            "id": eye.id,
            "status": eye.status,
            **self._grade(eye),
            "referable": eye.referable,
            "cleared": eye.cleared,
            "p_referable": eye.p_referable,
            **{f"p{grade}": probability for grade, probability in enumerate(probabilities)},
            "label": eye.case.label,
            "patient": printable(eye.case.patient),
            "visit": printable(eye.case.visit),
            "views": sum(map(bool, eye.used)),
            "images": printable(" | ".join(eye.case.photographs)),
            "note": " ".join(eye.notes),
            "quality": eye.quality and eye.quality.score,
            "quality_fault": eye.quality.fault if eye.quality else "",
        }

    def _patient_row(self, patient: Patient) -> dict[str, Any]:
        return {
            "patient": printable(patient.id),
            "visit": printable(patient.visit),
            "status": patient.status,
            **self._grade(patient.worse_eye),
            "referable": patient.referable,
            "cleared": patient.status == OK and patient.referable is False,
            "worse_eye": patient.worse_eye and patient.worse_eye.id,
            "eyes": len(patient.eyes),
            "ungradable_eyes": sum(not eye.probabilities for eye in patient.eyes),
            "note": printable(patient.note),
        }

    def _grade(self, eye: Result | None) -> dict[str, Any]:
        grade = eye.prediction if eye else None
        return {
            "prediction": grade,
            "grade_name": None if grade is None else self.grade_names[grade],
        }


def _frame(rows: list[dict[str, Any]]) -> pd.DataFrame:
    frame = pd.DataFrame(rows)
    return frame.astype({name: kind for name, kind in _TYPES.items() if name in frame})
