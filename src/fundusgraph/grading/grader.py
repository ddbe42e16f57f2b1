"""One model, or the mean of several, applied to eyes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import fmean

import numpy as np
import torch
from numpy.typing import NDArray

from fundusgraph.core.errors import ConfigError, DataError
from fundusgraph.core.parallel import ordered_map
from fundusgraph.core.progress import Progress
from fundusgraph.data.eyes import Eyes
from fundusgraph.grading.cases import Case, Intake, printable
from fundusgraph.grading.photographs import View, ViewReader, as_eyes, in_groups
from fundusgraph.grading.results import OK, REVIEW, UNGRADABLE, Result
from fundusgraph.grading.trained import Trained
from fundusgraph.metrics.calibration import (
    REVIEW_SHARE,
    SENSITIVITY,
    Floats,
    first_referable,
    referable_probability,
)
from fundusgraph.models import GradingModel
from fundusgraph.models.eyegraph import EyeGraph
from fundusgraph.training.folding import fold_norms
from fundusgraph.training.hardware import Hardware
from fundusgraph.training.inference import grading_order, infer
from fundusgraph.training.model_folder import load_model

# Without validation eyes: a grade that is less likely than all the others together.
_LEAST_CONFIDENCE = 0.5
# Each holds a whole decoded photograph.
_MOST_READERS = 8


@dataclass(frozen=True)
class _Opened:
    """`doubts` call for a review; `remarks` do not."""

    case: Case
    views: list[View | None]
    doubts: list[str]
    remarks: list[str]


class Grader:
    """`threshold` is None if a model had no referable validation eye. The grade then decides."""

    def __init__(
        self,
        models: Sequence[Trained],
        hardware: Hardware,
        sensitivity: float = SENSITIVITY,
        review_share: float = REVIEW_SHARE,
    ) -> None:
        if not (0 < sensitivity <= 1 and 0 <= review_share <= 1):
            raise ConfigError(
                f"The sensitivity ({sensitivity}) and the share for review ({review_share}) must "
                "be fractions, such as 0.9 and 0.1."
            )
        self.models, self.model, self.hardware = models, models[0], hardware
        self.sensitivity, self.review_share = sensitivity, review_share
        self.networks = [hardware.place(_frozen(it.folder)) for it in models]
        self.reader = ViewReader(self.model, hardware)
        # Each model's validation eyes are in the others' training sets, so nothing is left to
        # calibrate their mean on.
        self.threshold = _mean(it.calibration.threshold(sensitivity) for it in models)
        least = _mean(it.calibration.least_confidence(review_share) for it in models)
        self.least_confidence = _LEAST_CONFIDENCE * bool(review_share) if least is None else least

    def grade(self, intake: Intake) -> list[Result]:
        """In the intake's order. Only a few eyes' pictures are in memory at a time."""
        order = grading_order(self.networks[0], len(intake.cases)).tolist()
        threads = min(torch.get_num_threads(), _MOST_READERS)
        cases = (intake.cases[index] for index in order)
        opened = ordered_map(lambda case: self._open(intake.root, case), cases, threads)
        progress, results = Progress("Grading", len(order)), []
        opened = progress.counting(opened)
        while batch := list(islice(opened, self.model.recipe.batch_size)):
            usable = [it.views for it in batch if any(it.views)]
            answers = iter(self.probabilities(as_eyes(usable)) if usable else ())
            results += [self._result(it, next(answers) if any(it.views) else None) for it in batch]
        return [results[place] for place in np.argsort(order)]

    def probabilities(self, eyes: Eyes) -> Floats:
        size = self.model.recipe.batch_size
        return self.combine([infer(network, eyes, size)[0] for network in self.networks])

    def combine(self, answers: Sequence[NDArray[np.floating]]) -> Floats:
        """The mean of the models' calibrated probabilities."""
        pairs = zip(self.models, answers, strict=True)
        return np.mean([model.calibration.apply(own) for model, own in pairs], axis=0)

    def _open(self, root: Path, case: Case) -> _Opened:
        if case.fault:
            return _Opened(case, [], [case.fault], [])
        views: list[View | None] = []
        doubts = list(case.doubts)
        for image in case.images:
            try:
                views.append(self.reader.read(root, image) if image else None)
            except DataError as error:
                views.append(None)
                doubts.append(str(error))
        remarks = self._choose(views)
        return _Opened(case, views, [*doubts, *(it.doubt for it in views if it)], remarks)

    def _choose(self, views: list[View | None]) -> list[str]:
        """Blanks the views that the model does not take, and says what it gets."""
        taken, of = self.model.views, self.model.dataset_views
        count = sum(map(bool, views[:of]))
        if len(taken) < of and sum(map(bool, views)) > 1:
            if any(own := [it if slot in taken else None for slot, it in enumerate(views)]):
                views[:] = own
                return [f"The model takes only view {taken[0] + 1}."]
        elif self._groups(views):
            return [f"The model takes {of} of its photographs at a time, and they are averaged."]
        elif 0 < count < len(taken):
            dropped = self.model.recipe.view_dropout
            untrained = "" if dropped else ", and was not trained to do without any"
            return [f"It has {count} of the {len(taken)} views that the model takes{untrained}."]
        return []

    def _groups(self, views: list[View | None]) -> list[Sequence[View | None]]:
        """The parts that an eye with surplus views is graded in. Empty if it is graded whole."""
        groups = in_groups(views, self.model.dataset_views)
        return [] if len(groups) < 2 or isinstance(self.networks[0], EyeGraph) else groups

    def _is_referable(self, probabilities: Floats) -> bool:
        if self.threshold is None:
            return bool(probabilities.argmax() >= first_referable(len(probabilities)))
        return bool(referable_probability(probabilities) >= self.threshold)

    def _result(self, eye: _Opened, probabilities: Floats | None) -> Result:
        doubts = list(filter(None, eye.doubts))
        if probabilities is None:
            return Result(eye.case, UNGRADABLE, tuple(map(printable, (*doubts, *eye.case.notes))))
        ill = bool(probabilities.argmax() >= first_referable(len(probabilities)))
        referable = self._is_referable(probabilities)
        # Disease that one group of views shows can vanish in the mean.
        groups = [] if referable else self._groups(eye.views)
        if groups and any(map(self._is_referable, self.probabilities(as_eyes(groups)))):
            doubts.append("Some of its photographs are referable by themselves.")
        if probabilities.max() < self.least_confidence:
            doubts.append("The model is unsure of the grade.")
        if ill and not referable:
            doubts.append("The grade is a referable one, though the threshold is not reached.")
        return Result(
            case=eye.case,
            status=REVIEW if doubts else OK,
            notes=tuple(map(printable, (*doubts, *eye.remarks, *eye.case.notes))),
            probabilities=tuple(probabilities.tolist()),
            referable=referable,
            used=tuple(
                image if v else None for v, image in zip(eye.views, eye.case.images, strict=True)
            ),
            findings=tuple(view.found if view else None for view in eye.views),
        )


def _frozen(folder: Path) -> GradingModel:
    model = load_model(folder)
    # A user's own class may take a network's layers apart, or be impossible to copy.
    ours = type(model).__module__.startswith("fundusgraph.")
    return (fold_norms(model) if ours else model).requires_grad_(False)


def _mean(values: Iterable[float | None]) -> float | None:
    given = list(values)
    known = [value for value in given if value is not None]
    return fmean(known) if len(known) == len(given) else None
