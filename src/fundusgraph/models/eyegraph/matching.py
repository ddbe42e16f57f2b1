"""Which lesions in different views are one lesion."""

import numpy as np
from numpy.typing import NDArray

# In disc diameters: how far two views' frames may disagree.
TOLERANCE = 0.15

Integers = NDArray[np.int64]


def match(
    places: NDArray[np.float32], radii: NDArray[np.float32], types: Integers, views: Integers
) -> Integers:
    """A group for each of one eye's lesions, numbered from 0. A place that is NaN matches nothing.

    Two can be one if they have the same type, and their centres are within `TOLERANCE` plus the
    larger radius. The nearest pairs are joined first, and no group takes two from one view.
    """
    points = places[:, 0] + 1j * places[:, 1]
    first, second = np.nonzero((types[:, None] == types) & (views[:, None] < views))
    distance = np.abs(points[first] - points[second])
    near = distance <= TOLERANCE + np.maximum(radii[first], radii[second])
    first, second, distance = first[near], second[near], distance[near]
    # Ties go by place, so that the order of the views decides nothing.
    middle = points[first] + points[second]
    order = np.lexsort((middle.imag, middle.real, distance))

    groups = np.arange(len(points))
    seen_in = [{view} for view in views.tolist()]
    for one, other in zip(first[order], second[order], strict=True):
        kept, joined = groups[one], groups[other]
        if seen_in[kept].isdisjoint(seen_in[joined]):
            seen_in[kept] |= seen_in[joined]
            groups[groups == joined] = kept
    return np.unique(groups, return_inverse=True)[1]
