"""Out-of-fold predictions: the test sets of several cross-validation folds, pooled into one."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fundusgraph.metrics.calibration import Screened
from fundusgraph.metrics.predictions import Predictions

OUT_OF_FOLD = "out of fold"


@dataclass(frozen=True)
class OutOfFold(Predictions):
    """The pooled test predictions of several folds.

    Each eye is calibrated, graded and referred by the validation eyes of its fold. `probabilities`
    are the calibrated ones, because a pooled AUC ranks one model's against another's.
    """

    folds: tuple[Predictions, ...] = field(default=(), compare=False, repr=False)

    @classmethod
    def of(cls, folds: Sequence[Predictions]) -> Self:
        """Pool these folds."""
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
        screened = [fold.screened for fold in self.folds]
        known = [fold.referred for fold in screened if fold.referred is not None]
        referred = np.concatenate(known) if len(known) == len(screened) else None
        probabilities = np.concatenate([fold.probabilities for fold in screened])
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
        """The jackknife's weights (eyes, folds), which leave out one fold at a time."""
        sizes = [len(fold.ids) for fold in self.folds]
        return np.repeat(1 - np.eye(len(sizes), dtype=np.float32), sizes, axis=0)
