"""A folder of predictions: all that reporting may know of a run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from fundusgraph.core.csvfile import read_csv, write_csv
from fundusgraph.core.errors import FormatError
from fundusgraph.core.files import atomic_folder
from fundusgraph.core.formats import PREDICTIONS, Record
from fundusgraph.metrics.calibration import Calibration, decide, referable_probability
from fundusgraph.metrics.history import History, read_history, write_history
from fundusgraph.metrics.scores import Scores, Value, score
from fundusgraph.metrics.screening import SCREENING_METRICS, Screened, screening_values

# Those that can be had for each number of views, as in `qwk_views1`.
BY_VIEWS = ("accuracy", "qwk")


@dataclass(frozen=True)
class Predictions:
    """One part of a split. `probabilities` is (eyes, grades).

    `by_views` has them again for each number of views that an eye was left with.
    `calibrated_on` are the eyes that fix the temperature and the referral threshold, and with
    the `decision` any cuts between the grades.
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
        """Number eyes and patients in order.

        Predictions get published, and real ids can hold a birth date, which a hash of so short
        a text would not hide.
        """
        numbers = {patient: number for number, patient in enumerate(dict.fromkeys(patients), 1)}
        ids = [f"{part}-eye-{number}" for number in range(1, len(patients) + 1)]
        return cls(ids, [f"{part}-patient-{numbers[p]}" for p in patients], labels, probabilities)

    @cached_property
    def grades(self) -> NDArray[np.int64]:
        """The grade that each eye is given."""
        if self.decision == "most_probable":
            return self.probabilities.argmax(axis=1)
        return decide(self.calibration.apply(self.probabilities), self.calibration.cuts)

    @cached_property
    def scores(self) -> Scores:
        count = self.probabilities.shape[1]
        return score(self.labels, self.grades, probabilities=self.probabilities, grades=count)

    @cached_property
    def calibration(self) -> Calibration:
        if not (known := self.calibrated_on):
            return Calibration()
        return Calibration.fit(known.labels, known.probabilities, self.decision)

    def calibrated(self, validation: "Predictions", decision: str) -> Self:
        return replace(self, calibrated_on=validation, decision=decision)

    @cached_property
    def screened(self) -> Screened:
        calibrated, least = self.calibration.apply(self.probabilities), self.calibration.threshold()
        referred = None if least is None else referable_probability(calibrated) >= least
        return Screened(calibrated, referred, self.labels, self.grades)

    @cached_property
    def with_views(self) -> dict[int, "Predictions"]:
        return {
            count: replace(self, probabilities=probabilities, by_views={})
            for count, probabilities in sorted(self.by_views.items())
        }

    @cached_property
    def values(self) -> dict[str, Value]:
        """Every metric that a table can show, by its name."""
        by_views = {
            f"{metric}_views{count}": own.scores.summary[metric]
            for metric in BY_VIEWS
            for count, own in self.with_views.items()
        }
        return {**self.scores.flat(), **screening_values(self.screened), **by_views}

    def value(self, metric: str) -> Value:
        if metric in SCREENING_METRICS or "_views" in metric:
            return self.values.get(metric)
        return self.scores.flat()[metric]

    def write(self, path: Path) -> None:
        columns = (self.ids, self.patients, self.labels, *self.probabilities.T)
        write_csv(path, _header(self.probabilities.shape[1]), zip(*columns, strict=True))

    @classmethod
    def read(cls, path: Path, grades: int) -> Self:
        header = _header(grades)
        rows = list(read_csv(path, header))
        labels = np.array([int(row["label"]) for row in rows], dtype=np.int64)
        chances = np.array([[float(row[p]) for p in header[3:]] for row in rows], dtype=np.float32)
        ids, patients = ([row[name] for row in rows] for name in ("id", "patient"))
        return cls(ids, patients, labels, chances.reshape(-1, grades))


@dataclass(frozen=True)
class RunPredictions:
    """`record` says how the model was made. `embeddings` belong to the test eyes."""

    record: Record
    test: Predictions
    validation: Predictions
    embeddings: NDArray[np.float32]
    history: History

    def save(self, folder: Path) -> None:
        with atomic_folder(folder) as partial:
            self.test.write(partial / "test.csv")
            self.validation.write(partial / "validation.csv")
            np.savez_compressed(partial / "embeddings.npz", test=self.embeddings)
            by_views = {str(count): it for count, it in self.test.by_views.items()}
            if len(by_views) > 1:
                np.savez_compressed(partial / "views.npz", allow_pickle=False, **by_views)
            write_history(partial / "history.csv", self.history)
            PREDICTIONS.write(partial, self.record)

    @classmethod
    def load(cls, folder: Path, embeddings: bool = True) -> Self:
        """Without `embeddings`, which come to gigabytes over a large study, they are empty."""
        record = PREDICTIONS.read(folder)
        try:
            grades = len(record["model"]["grades"])
            with np.load(folder / "embeddings.npz") as arrays:
                vectors = arrays["test"] if embeddings else np.zeros((0, 0), np.float32)
            parts = {
                p: Predictions.read(folder / f"{p}.csv", grades) for p in ("test", "validation")
            }
            _require_whole(parts, record["eyes"])
            history = read_history(folder / "history.csv")
            by_views = _by_views(folder, record, parts["test"])
        except (BadZipFile, EOFError, KeyError, OSError, ValueError) as error:
            raise FormatError(
                f"{folder} is damaged ({error}). Delete it and run the workflow to rebuild it."
            ) from None
        decision = record["model"].get("settings", {}).get("recipe", {}).get("decision", "")
        test, validation = (it.calibrated(parts["validation"], decision) for it in parts.values())
        return cls(record, replace(test, by_views=by_views), validation, vectors, history)


def _by_views(folder: Path, record: Record, test: Predictions) -> dict[int, NDArray[np.float32]]:
    """Version 1, and a model of one view, have only the answers from all the views."""
    views = record.get("views") or len(record["model"].get("settings", {}).get("views", ()))
    if not (folder / "views.npz").exists():
        return {views: test.probabilities} if views else {}
    with np.load(folder / "views.npz") as arrays:
        return {int(count): arrays[count] for count in arrays}


def _header(grades: int) -> list[str]:
    return ["id", "patient", "label", *(f"p{grade}" for grade in range(grades))]


def _require_whole(parts: Mapping[str, Predictions], eyes: Mapping[str, int]) -> None:
    for name, part in parts.items():
        if len(part.ids) != eyes[name]:
            raise ValueError(f"{name}.csv has {len(part.ids)} eyes of {eyes[name]}")
