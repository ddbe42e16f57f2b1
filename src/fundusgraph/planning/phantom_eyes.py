"""A few phantom eyes, drawn in memory, in the form that a run's model takes."""

from dataclasses import replace

import numpy as np

from fundusgraph.data.eyes import Eyes
from fundusgraph.data.findings import Detections, landmark
from fundusgraph.data.phantom.anatomy import LESION_TYPES, grow_eye
from fundusgraph.data.phantom.camera import MASK_VALUES, PhantomView, photograph
from fundusgraph.data.preparation import correct_lighting
from fundusgraph.segmentation.components import disc_of, lesions_of
from fundusgraph.study.specs import RunSpec

# A phantom has this many severities and fields. Further grades and views repeat them.
_SEVERITIES, _FIELDS = 5, 4
_LESION_VALUES = [MASK_VALUES[kind] for kind in LESION_TYPES]


def phantom_eyes(run: RunSpec, count: int) -> Eyes:
    """Draw `count` eyes from the lowest grade to the highest, at the run's size and views.

    If the run takes findings or masks, they come from the phantoms' ground truth.
    """
    rng, preparation, views = np.random.default_rng(0), run.recipe.preparation, len(run.views)
    grades = len(run.dataset.grades)
    labels = np.linspace(0, grades - 1, count).round().astype(np.int64)
    drawn = []
    for number, label in enumerate(labels):
        severity = round(label * (_SEVERITIES - 1) / (grades - 1))
        eye = grow_eye(rng, severity, min(views, _FIELDS), left=bool(number % 2))
        drawn += [photograph(eye, view % _FIELDS, preparation.size, rng) for view in range(views)]
    pixels = np.stack([correct_lighting(view.pixels, preparation) for view in drawn])
    names = tuple(f"phantom-{number}" for number in range(count))
    eyes = Eyes(names, names, labels, np.arange(len(drawn)).reshape(count, views), pixels)
    if run.findings:
        eyes = replace(eyes, findings=dict(enumerate(map(_findings, drawn))))
    if run.findings and run.findings.mask_size:
        on_lesion = np.isin([view.mask for view in drawn], _LESION_VALUES)
        eyes = replace(eyes, masks=(255 * on_lesion).astype(np.uint8))
    return eyes


def _findings(view: PhantomView) -> Detections:
    """What faultless segmenters would find in a view."""
    planes = np.stack([view.mask == value for value in _LESION_VALUES]).astype(np.float32)
    x, y = view.fovea / len(view.mask)
    fovea = landmark((x, y), confidence=1) if np.hypot(x - 0.5, y - 0.5) < 0.5 else landmark()
    return Detections(disc_of(view.mask == MASK_VALUES["disc"]), fovea, lesions_of(planes)[0])
