"""Findings to test with. Imports no torch."""

import numpy as np

from fundusgraph.data.findings import LESION, Detections, landmark


def scene(lesions=(), disc=(0.3, 0.5), fovea=(0.6, 0.5), diameter=0.12):
    """Each lesion is (type, x, y), and perhaps then its area and its confidence."""
    rows = [(kind, (x, y), *(*rest, *(1e-4, 0.9)[len(rest) :])) for kind, x, y, *rest in lesions]
    return Detections(
        landmark(disc, diameter, 0.8), landmark(fovea, 0, 0.7), np.array(rows, LESION)
    )


def random_scene(count, seed=0, types=4):
    rng = np.random.default_rng(seed)
    lesions = [
        (
            rng.integers(types),
            *rng.uniform(0.15, 0.85, 2),
            rng.uniform(1e-5, 1e-3),
            rng.uniform(0.5, 1),
        )
        for _ in range(count)
    ]
    return scene(lesions, rng.uniform(0.3, 0.7, 2), rng.uniform(0.3, 0.7, 2), rng.uniform(0.1, 0.3))
