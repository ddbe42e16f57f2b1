"""A segmenter's score after each epoch, on photographs held out of its training set."""

from collections.abc import Iterable, Sequence
from statistics import fmean

import numpy as np

from fundusgraph.metrics.segmentation import PooledPrecisionRecall, dice
from fundusgraph.segmentation.components import disc_mask, fovea_of
from fundusgraph.segmentation.examples import Example
from fundusgraph.segmentation.segmenter import Segmenter


def validate(segmenter: Segmenter, examples: Sequence[Example]) -> dict[str, float | None]:
    """`fovea_error` is a fraction of the picture's side."""
    if segmenter.spec.task == "fovea":
        found = [fovea_of(segmenter.probabilities(it.picture)[0], least=0) for it in examples]
        errors = (
            f["position"] - it.centres["fovea"] for f, it in zip(found, examples, strict=True)
        )
        return {"fovea_error": mean(float(np.linalg.norm(error)) for error in errors)}
    pairs = (
        (segmenter.probabilities(it.picture), it.masks.transpose(2, 0, 1) > 127)
        for it in examples
        if it.masks is not None
    )
    if segmenter.spec.task == "disc":
        return {"disc_dice": mean(dice(disc_mask(maps[0]), truth[0]) for maps, truth in pairs)}
    curves: dict[int, PooledPrecisionRecall] = {}
    for maps, truth in pairs:
        for kind, plane in enumerate(maps):
            curves.setdefault(kind, PooledPrecisionRecall()).add(plane, truth[kind])
    return {"aupr_mean": mean(curve.area for curve in curves.values())}


def mean(values: Iterable[float | None]) -> float | None:
    """Of those that are defined."""
    defined = [value for value in values if value is not None]
    return fmean(defined) if defined else None
