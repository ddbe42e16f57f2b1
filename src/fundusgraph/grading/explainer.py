"""Explaining an eye's grade by its views, its lesions and a heat map.

Each effect is a change in the expected grade.
"""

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

_MAX_NAMED = 5
# A smaller effect would be printed as 0.00.
_MIN_EFFECT = 0.005


class LesionAttribution(NamedTuple):
    """What the lesion in one `slot` of the eye's map adds to the expected grade.

    `effect` is measured with all other lesions present, and `alone` with none. Both are needed: of
    two lesions that say the same, each adds nothing to the other.
    """

    slot: int
    effect: float
    alone: float


@dataclass(frozen=True)
class EyeExplanation:
    """The explanation of one eye's grade. Entries by view follow the graded views, in order.

    `views` has each view's grade alone and its effect, and is empty for an eye of one view.
    `attributions` has the lesions that matter most, in order, and `by_type` the effect of each
    lesion type. `heat` has shape (views, side, side), from 0 to 1. It is `exact` if it is the
    model's evidence itself, and not Grad-CAM's estimate.
    """

    views: Sequence[tuple[int, float]]
    lesions: MappedEye | None = None
    attributions: Sequence[LesionAttribution] = ()
    by_type: Sequence[float] = ()
    heat: NDArray[np.float32] | None = None
    exact: bool = False

    @property
    def slots(self) -> list[int]:
        """The slots of the attributed lesions in the eye's map, in order."""
        return [lesion.slot for lesion in self.attributions]


class Explainer:
    """Explains a grader's results by removing views and lesions, or by Grad-CAM."""

    def __init__(self, grader: Grader) -> None:
        self._grader = grader
        self._cams: list[GradCam] = []

    def explain(self, views: Sequence[View | None], result: Result) -> EyeExplanation:
        """Explain one result, given the views that it was graded from."""
        shown, probabilities = [view for view in views if view], np.array(result.probabilities)
        grade = max(1, result.prediction or 0)
        # The peak of either map is a probability, so that a healthy eye's map is faint.
        if evidence := [view.evidence for view in result.graded_views if view.evidence is not None]:
            heat = np.array(evidence, np.float32) * np.float32(probabilities[1:].sum() / 255)
            effects = [view.effect for view in result.graded_views if view.effect]
            explanation = EyeExplanation(effects, heat=heat, exact=True)
        else:
            explanation = EyeExplanation(self._grader.view_effects(views, probabilities))
        if shown[0].found:
            eye = self._batch(as_eyes([shown]))
            mapped = [map_lesions(network, eye) for network in self._grader.networks]
            explanation = replace(explanation, lesions=mapped[0])
            if mapped[0].without:
                return self._with_lesion_effects(explanation, mapped)
        if explanation.exact:
            return explanation
        # Findings that were sought for the page alone are no input of the model's.
        given = (
            views
            if self._grader.model.segmenters
            else [v and replace(v, found=None) for v in views]
        )
        peak = float(probabilities[grade:].sum())
        return replace(explanation, heat=self._heat(given, grade, peak))

    def _with_lesion_effects(
        self, explanation: EyeExplanation, mapped: Sequence[MappedEye]
    ) -> EyeExplanation:
        """Add attributions, by grading the eye without each lesion or type, and with each alone."""
        lesions = mapped[0].map.findings.lesions
        tried, counts = candidates(lesions), (lesions.type.shape[1], len(LESIONS))
        slots, types = (torch.arange(n, device=tried.device) for n in counts)
        nothing, one = slots[None] < 0, tried[:, None] == slots
        edits = [nothing, types[:, None] == lesions.type, one, ~nothing, ~one]
        answers = [eye.without(torch.cat(edits)).cpu().numpy() for eye in mapped if eye.without]
        grades = torch.from_numpy(expected_grade(self._grader.combine(answers)))
        whole, typeless, less, bare, only = grades.split([len(edit) for edit in edits])
        effects, alone = (whole - less).tolist(), (only - bare).tolist()
        each = map(LesionAttribution, tried.tolist(), effects, alone)
        ranked = sorted(each, key=lambda lesion: -abs(lesion.effect + lesion.alone))[:_MAX_NAMED]
        attributions = [
            lesion for lesion in ranked if abs(lesion.effect + lesion.alone) >= _MIN_EFFECT
        ]
        by_type = whole - typeless
        return replace(explanation, attributions=attributions, by_type=by_type.tolist())

    def _heat(
        self, views: Sequence[View | None], grade: int, peak: float
    ) -> NDArray[np.float32] | None:
        """Return Grad-CAM maps for `grade` or worse, scaled to `peak`, or else None."""
        networks = self._grader.networks
        width = networks[0].context.views
        if not self._cams:
            self._cams = [GradCam(network) for network in networks]
        groups = ([*group, *[None] * (width - len(group))] for group in in_groups(views, width))
        batches = [self._batch(as_eyes([group])) for group in groups]
        each: list[Tensor] = []
        for cam in self._cams:
            maps = [heat for batch in batches if (heat := cam.maps(batch, grade)) is not None]
            if not maps:
                return None
            each.append(_to_peak(torch.cat(maps)))
        return (_to_peak(torch.stack(each).mean(dim=0)) * peak).cpu().numpy()

    def _batch(self, eye: Eyes) -> Batch:
        """Turn one eye into a batch on the grader's device."""
        (batch,) = evaluation_batches(eye, 1, self._grader.hardware.device)
        return batch


def _to_peak(maps: Tensor) -> Tensor:
    """Scale maps so that their largest value is 1."""
    return maps / maps.max().clamp_min(1e-12)
