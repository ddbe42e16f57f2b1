"""The disc frame of each view, agreed between the views of one eye."""

import torch
from torch import Tensor
from torch.nn import functional

from fundusgraph.models.findings import Findings
from fundusgraph.models.paragraph.frame import DiscFrame

# In disc diameters. The fovea lies near 2.5; a shadow that passes for it can lie anywhere.
_FOVEA_RANGE = (1.5, 5.0)
# A fovea that is less sure than this share of the eye's surest gives a worse direction than that.
_LEAST_SHARE = 0.5


def view_frames(findings: Findings, anchored: Tensor) -> DiscFrame:
    """A frame for each photograph of (eyes, views). Only the `anchored` ones show the disc.

    Each has its own disc as origin. All share the eye's largest diameter, as haze makes a disc
    come out too small. One without a credible fovea takes the others' mean direction, which holds
    if the camera was not turned between them. If no view has one, u points to the right.
    """
    disc, fovea = findings.disc, findings.fovea
    diameter = disc.diameter.where(anchored, 0).amax(dim=1, keepdim=True)
    diameter = diameter.where(diameter > 0, 1)
    towards = (fovea.position - disc.position) / diameter[..., None]
    distance = towards.norm(dim=2)
    credible = (distance >= _FOVEA_RANGE[0]) & (distance <= _FOVEA_RANGE[1])
    trust = fovea.confidence.where(anchored & fovea.found & credible, 0)
    aimed = (trust > 0) & (trust >= _LEAST_SHARE * trust.amax(dim=1, keepdim=True))

    weights = functional.normalize(trust * aimed, p=1, dim=1)
    own = functional.normalize(towards, dim=2).where(aimed[..., None], 0)
    shared = (weights[..., None] * own).sum(dim=1, keepdim=True)
    length = shared.norm(dim=2, keepdim=True)
    shared = torch.where(length > 1e-3, shared / length, shared.new_tensor([1, 0]))
    reach = (weights * distance.where(aimed, 0)).sum(dim=1, keepdim=True)
    return DiscFrame(
        origin=disc.position.flatten(0, 1),
        axis=own.where(aimed[..., None], shared).flatten(0, 1),
        diameter=diameter.expand_as(distance).flatten(),
        fovea_distance=reach.expand_as(distance).flatten(),
        confidence=disc.confidence.where(anchored, 0).flatten(),
    )
