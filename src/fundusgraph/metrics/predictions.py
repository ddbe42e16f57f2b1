"""A folder of predictions: all that reporting may know of a run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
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
from fundusgraph.metrics.history import History, read_history, write_history
from fundusgraph.metrics.scores import Scores, score


@dataclass(frozen=True)
class Predictions:
    """One part of a split. `probabilities` is (eyes, grades)."""

    ids: Sequence[str]
    patients: Sequence[str]
    labels: NDArray[np.int64]
    probabilities: NDArray[np.float32]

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
    def scores(self) -> Scores:
        grades = self.probabilities.shape[1]
        return score(self.labels, probabilities=self.probabilities, grades=grades)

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
        except (BadZipFile, EOFError, KeyError, OSError, ValueError) as error:
            raise FormatError(
                f"{folder} is damaged ({error}). Delete it and run the workflow to rebuild it."
            ) from None
        return cls(record, parts["test"], parts["validation"], vectors, history)


def _header(grades: int) -> list[str]:
    return ["id", "patient", "label", *(f"p{grade}" for grade in range(grades))]


def _require_whole(parts: Mapping[str, Predictions], eyes: Mapping[str, int]) -> None:
    for name, part in parts.items():
        if len(part.ids) != eyes[name]:
            raise ValueError(f"{name}.csv has {len(part.ids)} eyes of {eyes[name]}")
