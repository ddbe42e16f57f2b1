"""The test predictions of several cross-validation folds, as those of one test set."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fundusgraph.metrics.predictions import Predictions
from fundusgraph.metrics.screening import Screened

OUT_OF_FOLD = "out of fold"


@dataclass(frozen=True)
class OutOfFold(Predictions):
    """Each eye is calibrated, graded and referred as its own fold's validation eyes decide.

    `probabilities` are the calibrated ones, as an AUC ranks one model's against another's.
    """

    folds: tuple[Predictions, ...] = field(default=(), compare=False, repr=False)

    @classmethod
    def of(cls, folds: Sequence[Predictions]) -> Self:
        # Pseudonyms need only be unique within their fold.
        ids = [f"{n}/{eye}" for n, fold in enumerate(folds) for eye in fold.ids]
        patients = [f"{n}/{patient}" for n, fold in enumerate(folds) for patient in fold.patients]
        labels = np.concatenate([fold.labels for fold in folds])
        chances = np.concatenate([fold.screened.probabilities for fold in folds], dtype=np.float32)
        return cls(ids, patients, labels, chances, folds=tuple(folds))

    @cached_property
    def grades(self) -> NDArray[np.int64]:
        return np.concatenate([fold.grades for fold in self.folds])

    @cached_property
    def screened(self) -> Screened:
        each = [fold.screened for fold in self.folds]
        known = [own.referred for own in each if own.referred is not None]
        referred = np.concatenate(known) if len(known) == len(each) else None
        probabilities = np.concatenate([own.probabilities for own in each])
        return Screened(probabilities, referred, self.labels, self.grades)

    @cached_property
    def with_views(self) -> dict[int, Predictions]:
        return {
            count: self.of([fold.with_views[count] for fold in self.folds])
            for count in self.folds[0].with_views
            if all(count in fold.with_views for fold in self.folds)
        }

    @property
    def without_each_fold(self) -> NDArray[np.float32]:
        """Weights (eyes, folds) that leave out one fold at a time."""
        sizes = [len(fold.ids) for fold in self.folds]
        return np.repeat(1 - np.eye(len(sizes), dtype=np.float32), sizes, axis=0)
