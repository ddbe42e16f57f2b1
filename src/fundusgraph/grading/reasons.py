"""Why an eye got its grade. Each effect is a change in the expected grade."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fundusgraph.data.eyes import Eyes
from fundusgraph.data.masks import LESIONS
from fundusgraph.explanation.faithfulness import candidates
from fundusgraph.explanation.grad_cam import GradCam
from fundusgraph.explanation.removal import MappedEye, map_lesions
from fundusgraph.grading.grader import Grader
from fundusgraph.grading.photographs import View, as_eyes, in_groups
from fundusgraph.grading.results import Result
from fundusgraph.metrics.calibration import expected_grade
from fundusgraph.models import Batch
from fundusgraph.training.batches import evaluation_batches

_MOST_NAMED = 5
# A smaller effect would be printed as 0.00.
_LEAST_EFFECT = 0.005


class Mover(NamedTuple):
    """A slot of the eye's map, and what its lesion adds to all the others, and to none.

    Neither alone will do: of two lesions that say the same, each adds nothing to the other.
    """

    slot: int
    effect: float
    alone: float


@dataclass(frozen=True)
class Reasons:
    """All that goes by view lists the views that were graded, in order.

    `views` has each one's grade when it is alone, and what it adds to the others; it is empty for
    an eye of one view. `movers` are the lesions that matter most, in order, and
    `by_type` has the effect of each whole type. `heat` is (views, side, side), from 0 to 1. It
    is `exact` if it is the model's own evidence, and not Grad-CAM's estimate.
    """

    views: Sequence[tuple[int, float]]
    lesions: MappedEye | None = None
    movers: Sequence[Mover] = ()
    by_type: Sequence[float] = ()
    heat: NDArray[np.float32] | None = None
    exact: bool = False


class Explainer:
    def __init__(self, grader: Grader) -> None:
        self._grader = grader
        self._cams: list[GradCam] = []

    def explain(self, views: Sequence[View | None], result: Result) -> Reasons:
        shown, probabilities = [view for view in views if view], np.array(result.probabilities)
        grade = max(1, result.prediction or 0)
        # The peak of either map is a probability, so that a healthy eye's map is faint.
        if evidence := [it.evidence for it in result.shown if it.evidence is not None]:
            heat = np.array(evidence, np.float32) * np.float32(probabilities[1:].sum() / 255)
            reasons = Reasons(
                [it.effect for it in result.shown if it.effect], heat=heat, exact=True
            )
        else:
            reasons = Reasons(self._grader.view_effects(views, probabilities))
        if shown[0].found:
            eye = self._batch(as_eyes([shown]))
            mapped = [map_lesions(network, eye) for network in self._grader.networks]
            reasons = replace(reasons, lesions=mapped[0])
            if mapped[0].without:
                return self._with_lesion_effects(reasons, mapped)
        if reasons.exact:
            return reasons
        # Findings that were sought for the page alone are no input of the model's.
        given = (
            views
            if self._grader.model.segmenters
            else [v and replace(v, found=None) for v in views]
        )
        return replace(reasons, heat=self._heat(given, grade, float(probabilities[grade:].sum())))

    def _with_lesion_effects(self, reasons: Reasons, mapped: Sequence[MappedEye]) -> Reasons:
        lesions = mapped[0].map.findings.lesions
        tried, counts = candidates(lesions), (lesions.type.shape[1], len(LESIONS))
        slots, types = (torch.arange(n, device=tried.device) for n in counts)
        nothing, one = slots[None] < 0, tried[:, None] == slots
        edits = [nothing, types[:, None] == lesions.type, one, ~nothing, ~one]
        answers = [it.without(torch.cat(edits)).cpu().numpy() for it in mapped if it.without]
        grades = torch.from_numpy(expected_grade(self._grader.combine(answers)))
        whole, typeless, less, bare, only = grades.split([len(edit) for edit in edits])
        each = map(Mover, tried.tolist(), (whole - less).tolist(), (only - bare).tolist())
        ranked = sorted(each, key=lambda it: -abs(it.effect + it.alone))[:_MOST_NAMED]
        movers = [it for it in ranked if abs(it.effect + it.alone) >= _LEAST_EFFECT]
        by_type = whole - typeless
        return replace(reasons, movers=movers, by_type=by_type.tolist())

    def _heat(
        self, views: Sequence[View | None], grade: int, peak: float
    ) -> NDArray[np.float32] | None:
        networks = self._grader.networks
        width = networks[0].context.views
        if not self._cams:
            example = self._batch(as_eyes([[next(filter(None, views))] * width]))
            self._cams = [GradCam(network, example) for network in networks]
        groups = ([*it, *[None] * (width - len(it))] for it in in_groups(views, width))
        batches = [self._batch(as_eyes([group])) for group in groups]
        each: list[Tensor] = []
        for cam in self._cams:
            maps = [own for batch in batches if (own := cam.maps(batch, grade)) is not None]
            if not maps:
                return None
            each.append(_to_peak(torch.cat(maps)))
        return (_to_peak(torch.stack(each).mean(dim=0)) * peak).cpu().numpy()

    def _batch(self, eye: Eyes) -> Batch:
        (batch,) = evaluation_batches(eye, 1, self._grader.hardware.device)
        return batch


def _to_peak(maps: Tensor) -> Tensor:
    return maps / maps.max().clamp_min(1e-12)
