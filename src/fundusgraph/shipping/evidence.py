"""Whether a grader's map of evidence lies on true lesions."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np
import torch
from torch.nn import functional

from fundusgraph.core.progress import Progress
from fundusgraph.data.framing import frame_mask
from fundusgraph.data.masks import LESIONS, read_mask
from fundusgraph.data.preparation import prepare
from fundusgraph.models.backbones.patches import on_retina
from fundusgraph.models.frozen import FrozenModel
from fundusgraph.segmentation.syllabus import Lesson
from fundusgraph.study.specs import Preparation


@torch.no_grad()
def peaks_on_lesions(
    model: FrozenModel, preparation: Preparation, lessons: Sequence[Lesson]
) -> dict[str, float]:
    """How often the highest patch holds a lesion, and the share of all patches that do."""
    hits, chances = 0, []
    for lesson in Progress("Scoring maps", len(lessons)).counting(lessons):
        prepared = prepare(lesson.path, preparation)
        lesions = np.zeros((1, preparation.size, preparation.size), np.float32)
        for path in (path for name, path in lesson.mask_paths.items() if name in LESIONS):
            lesions[0] += frame_mask(read_mask(path), prepared.box, preparation.size) > 127
        image = torch.from_numpy(prepared.pixels).permute(2, 0, 1)[None] / 255
        features = model.encoder.patches(image.to(model.encoder.mean.device))
        evidence, retina = model.evidence(features)[0].cpu(), on_retina(features)[0].cpu()
        truth = functional.max_pool2d(torch.from_numpy(lesions), model.encoder.patch)[0] > 0
        hits += int(truth.flatten()[evidence.argmax()])
        chances.append(float(truth[retina].float().mean()))
    return {"photographs": len(lessons), "hits": hits, "chance": fmean(chances)}
