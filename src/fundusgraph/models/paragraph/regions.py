"""k-means for every photograph of a batch at once."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from fundusgraph.models.paragraph.ordering import sort_by, take

REGIONS = 4

_MOST_ROUNDS = 100
# Every photograph gets the same draws, so its regions depend on nothing but its own lesions.
_DRAWS = np.random.RandomState(42).random_sample(REGIONS).tolist()


@torch.no_grad()
def cluster(points: Tensor, present: Tensor) -> Tensor:
    """The region of each point, by k-means++ with k = min(`REGIONS`, distinct points).

    Shapes:
        points:          (photographs, slots, 2)
        present, result: (photographs, slots)
    """
    order = sort_by(*points.unbind(2))
    # In double precision, so that the rounding of a sum over padding decides nothing.
    points, present = take(points, order).double(), present.gather(1, order)
    centres = _first_centres(points, present)
    regions = _nearest(points, centres)
    for _ in range(_MOST_ROUNDS):
        members = (functional.one_hot(regions, REGIONS) * present[..., None]).double()
        counts = members.sum(dim=1)[..., None]
        centres = torch.where(counts > 0, members.mT @ points / counts, centres)
        regions, before = _nearest(points, centres), regions
        if not ((regions != before) & present).any():
            break
    return torch.empty_like(regions).scatter_(1, order, regions)


def _first_centres(points: Tensor, present: Tensor) -> Tensor:
    """Each is drawn in proportion to its squared distance from the nearest before it."""
    centres: list[Tensor] = []
    weights = present.double()
    for draw in _DRAWS:
        total = weights.cumsum(dim=1)
        chosen = (total > draw * total[:, -1:]).byte().argmax(dim=1, keepdim=True)
        # When distinct points run out, the remaining centres lie where nothing can be nearest.
        centre = take(points, chosen).where(total[:, -1:, None] > 0, torch.inf)
        distance = (points - centre).square().sum(dim=2).where(present, 0)
        weights = weights.minimum(distance) if centres else distance
        centres.append(centre)
    return torch.cat(centres, dim=1)


def _nearest(points: Tensor, centres: Tensor) -> Tensor:
    return (points[:, :, None] - centres[:, None]).square().sum(dim=3).argmin(dim=2)
