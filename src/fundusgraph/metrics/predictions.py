"""A run's predictions and their folder, which holds all that reporting knows of the run."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress, repeat
from pathlib import Path
from typing import Self
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from fundusgraph.core.csvfile import read_csv, write_csv
from fundusgraph.core.errors import FormatError
from fundusgraph.core.files import atomic_folder
from fundusgraph.core.formats import PREDICTIONS, Record, StrPath
from fundusgraph.metrics.calibration import (
    Calibration,
    Floats,
    Screened,
    decide,
    referable_probability,
)
from fundusgraph.metrics.definitions import METRICS
from fundusgraph.metrics.history import History, read_history, write_history
from fundusgraph.metrics.resamples import Resamples, Weights
from fundusgraph.metrics.scores import Scores, Value, score, single_value


@dataclass(frozen=True)
class Predictions:
    """A model's predictions for the test eyes or the validation eyes of one split.

    Attributes:
        ids: Each eye's pseudonym.
        patients: The pseudonym of each eye's patient.
        labels: (eyes,), the true grades.
        probabilities: (eyes, grades), before calibration.
        by_views: The probabilities again, by the number of views that each eye was left with.
        calibrated_on: The validation eyes that fix the temperature, threshold and cut points.
        decision: The recipe's rule for turning probabilities into a grade.
    """

    ids: Sequence[str]
    patients: Sequence[str]
    labels: NDArray[np.int64]
    probabilities: NDArray[np.float32]
    by_views: Mapping[int, NDArray[np.float32]] = field(default_factory=dict, compare=False)
    calibrated_on: "Predictions | None" = field(default=None, compare=False, repr=False)
    decision: str = field(default="most_probable", compare=False)

    @classmethod
    def pseudonymous(
        cls,
        part: str,
        patients: Sequence[str],
        labels: NDArray[np.int64],
        probabilities: NDArray[np.float32],
    ) -> Self:
        """Build predictions whose eyes and patients are numbered in order, in place of their ids.

        Predictions get published, and real ids can hold a birth date, which a hash of so short a
        text would not hide.
        """
        numbers = {patient: number for number, patient in enumerate(dict.fromkeys(patients), 1)}
        ids = [f"{part}-eye-{number}" for number in range(1, len(patients) + 1)]
        return cls(ids, [f"{part}-patient-{numbers[p]}" for p in patients], labels, probabilities)

    @cached_property
    def grades(self) -> NDArray[np.int64]:
        """Each eye's predicted grade, under the decision rule."""
        if self.decision == "most_probable":
            return self.probabilities.argmax(axis=1)
        return decide(self.calibration.apply(self.probabilities), self.calibration.cuts)

    @cached_property
    def scores(self) -> Scores:
        """The papers' metrics and the confusion matrix."""
        count = self.probabilities.shape[1]
        return score(self.labels, self.grades, probabilities=self.probabilities, grades=count)

    @cached_property
    def calibration(self) -> Calibration:
        """The calibration fitted to `calibrated_on`. Without such eyes, it changes nothing."""
        if not (known := self.calibrated_on):
            return Calibration()
        return Calibration.fit(known.labels, known.probabilities, self.decision)

    def calibrated(self, validation: "Predictions", decision: str) -> Self:
        """A copy that is calibrated on these validation eyes, and graded by this decision rule."""
        return replace(self, calibrated_on=validation, decision=decision)

    @cached_property
    def screened(self) -> Screened:
        """Each eye's calibrated probabilities, and whether it is referred."""
        calibrated, least = self.calibration.apply(self.probabilities), self.calibration.threshold()
        referred = None if least is None else referable_probability(calibrated) >= least
        return Screened(calibrated, referred, self.labels, self.grades)

    @cached_property
    def with_views(self) -> dict[int, "Predictions"]:
        """The predictions for each number of views that the eyes were left with."""
        return {
            count: replace(self, probabilities=probabilities, by_views={})
            for count, probabilities in sorted(self.by_views.items())
        }

    @cached_property
    def values(self) -> dict[str, Value]:
        """The score of every metric that applies to these grades and numbers of views."""
        grades, views = (None, *range(self.probabilities.shape[1])), (None, *self.with_views)
        return {
            name: self.value(name)
            for name, metric in METRICS.items()
            if metric.grade in grades and metric.views in views
        }

    def value(self, name: str) -> Value:
        """The score of the metric with this name in `METRICS`, or None if it is undefined."""
        metric = METRICS[name]
        if not len(self.labels) or metric.views not in self._unweighted:
            return None
        value = single_value(metric.formula(self._unweighted[metric.views]))
        return value if value is None or metric.decimals is None else round(value, metric.decimals)

    def weighted_scores(self, names: Iterable[str], weights: Weights) -> dict[str, Floats]:
        """Each metric's value for each column of `weights` (eyes, resamples), or NaN."""
        eyes, undefined = self._resamples(weights), np.full(weights.shape[1], np.nan)
        metrics = {name: METRICS[name] for name in names}
        return {
            name: metric.formula(eyes[metric.views]) if metric.views in eyes else undefined
            for name, metric in metrics.items()
        }

    def sample_size(self, name: str) -> int:
        """The number of patients that a metric rests on, such as those who have one grade."""
        rests_on = METRICS[name].rests_on
        counted = rests_on(self._unweighted[None]) if rests_on else repeat(True)
        return len(set(compress(self.patients, counted)))

    @cached_property
    def _unweighted(self) -> dict[int | None, Resamples]:
        return self._resamples(np.ones((len(self.labels), 1), np.float32))

    def _resamples(self, weights: Weights) -> dict[int | None, Resamples]:
        """The formulas' input for each number of views, and under None for all the views."""

        def weighted(eyes: Predictions) -> Resamples:
            return Resamples(
                eyes.labels, eyes.grades, eyes.probabilities, weights, lambda: eyes.screened
            )

        fewer = {count: weighted(eyes) for count, eyes in self.with_views.items()}
        return {None: weighted(self)} | fewer

    def write(self, path: Path) -> None:
        """Write a CSV file with `id`, `patient`, `label`, `p0`, `p1` and so on."""
        columns = (self.ids, self.patients, self.labels, *self.probabilities.T)
        write_csv(path, _header(self.probabilities.shape[1]), zip(*columns, strict=True))

    @classmethod
    def read(cls, path: Path, grades: int) -> Self:
        """Read a file that `write` wrote, for a scale of so many grades."""
        header = _header(grades)
        rows = list(read_csv(path, header))
        labels = np.array([int(row["label"]) for row in rows], dtype=np.int64)
        chances = np.array([[float(row[p]) for p in header[3:]] for row in rows], dtype=np.float32)
        ids, patients = ([row[name] for row in rows] for name in ("id", "patient"))
        return cls(ids, patients, labels, chances.reshape(-1, grades))


@dataclass(frozen=True)
class RunPredictions:
    """The contents of a run's predictions folder.

    Attributes:
        record: predictions.json, which says how the model was made and on which data.
        test: The predictions for the test eyes.
        validation: The predictions for the validation eyes.
        embeddings: (test eyes, width), the model's features.
        history: The losses and validation scores of each epoch.
    """

    record: Record
    test: Predictions
    validation: Predictions
    embeddings: NDArray[np.float32]
    history: History

    def save(self, folder: Path) -> None:
        """Write the folder atomically."""
        with atomic_folder(folder) as partial:
            self.test.write(partial / "test.csv")
            self.validation.write(partial / "validation.csv")
            np.savez_compressed(partial / "embeddings.npz", test=self.embeddings)
            by_views = {str(count): array for count, array in self.test.by_views.items()}
            if len(by_views) > 1:
                np.savez_compressed(partial / "views.npz", allow_pickle=False, **by_views)
            write_history(partial / "history.csv", self.history)
            PREDICTIONS.write(partial, self.record)

    @classmethod
    def load(cls, folder: StrPath, embeddings: bool = True) -> Self:
        """Open a predictions folder. Both parts come calibrated on the validation eyes.

        Args:
            folder: A folder such as `results/demo/predictions/<run>/<dataset>`.
            embeddings: Whether to read the embeddings, which come to gigabytes in a large study.

        Example:
            run = RunPredictions.load(folder)
            run.test.value("qwk"), run.test.value("referable_sensitivity")
        """
        folder = Path(folder)
        record = PREDICTIONS.read(folder)
        try:
            grades = len(record["model"]["grades"])
            with np.load(folder / "embeddings.npz") as arrays:
                vectors = arrays["test"] if embeddings else np.zeros((0, 0), np.float32)
            parts = {
                p: Predictions.read(folder / f"{p}.csv", grades) for p in ("test", "validation")
            }
            _require_all_eyes(parts, record["eyes"])
            history = read_history(folder / "history.csv")
            by_views = _by_views(folder, record, parts["test"])
        except (BadZipFile, EOFError, KeyError, OSError, ValueError) as error:
            raise FormatError(
                f"{folder} is damaged ({error}). Delete it and run the workflow to rebuild it."
            ) from None
        decision = record["model"].get("settings", {}).get("recipe", {}).get("decision", "")
        test, validation = (parts[name].calibrated(parts["validation"], decision) for name in parts)
        return cls(record, replace(test, by_views=by_views), validation, vectors, history)


def _by_views(folder: Path, record: Record, test: Predictions) -> dict[int, NDArray[np.float32]]:
    """The test probabilities by number of views.

    Format version 1, and a model of one view, have only those from all the views.
    """
    views = record.get("views") or len(record["model"].get("settings", {}).get("views", ()))
    if not (folder / "views.npz").exists():
        return {views: test.probabilities} if views else {}
    with np.load(folder / "views.npz") as arrays:
        return {int(count): arrays[count] for count in arrays}


def _header(grades: int) -> list[str]:
    return ["id", "patient", "label", *(f"p{grade}" for grade in range(grades))]


def _require_all_eyes(parts: Mapping[str, Predictions], eyes: Mapping[str, int]) -> None:
    for name, part in parts.items():
        if len(part.ids) != eyes[name]:
            raise ValueError(f"{name}.csv has {len(part.ids)} eyes of {eyes[name]}")
