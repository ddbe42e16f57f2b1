"""Eyes of random pixels and findings. The outputs in versions.yaml are those for these draws."""

import numpy as np

from fundusgraph.data.eyes import Eyes
from fundusgraph.data.findings import LESION, Detections, landmark

_LESIONS = 40


def random_eyes(run, count):
    """Random eyes of every grade in turn, with findings and masks if the run takes them."""
    rng, size = np.random.default_rng(0), run.recipe.preparation.size
    rows = np.arange(count * len(run.views)).reshape(count, -1)
    pixels = rng.integers(0, 256, (rows.size, size, size, 3), np.uint8)
    findings = masks = None
    if run.findings:
        findings = {row: _random_findings(rng) for row in range(rows.size)}
    if run.findings and run.findings.mask_size:
        masks = (255 * (rng.random(pixels.shape[:3]) < 0.01)).astype(np.uint8)
    names, labels = tuple(map(str, range(count))), np.arange(count) % len(run.dataset.grades)
    return Eyes(names, names, labels, rows, pixels, findings, masks)


def _random_findings(rng):
    lesions = np.zeros(_LESIONS, LESION)
    lesions["type"] = rng.integers(0, 4, _LESIONS)
    lesions["position"] = rng.uniform(0.2, 0.8, (_LESIONS, 2))
    lesions["area"], lesions["confidence"] = 1e-4, rng.uniform(0.5, 1, _LESIONS)
    return Detections(landmark((0.75, 0.5), 0.14, 1), landmark((0.45, 0.5), 0, 1), lesions)
