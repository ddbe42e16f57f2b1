"""The shape of the graphs: which nodes exist, what is known of each, and how they are linked.

Each photograph has the same slots: the disc, the global node, a category for each lesion type, the
regions, and then its lesions. The slots that are filled, over the whole batch, are the nodes of one
sparse graph. Nothing here is learnt.
"""

from dataclasses import dataclass
from enum import IntEnum

import torch
from torch import Tensor
from torch.nn import functional

from fundusgraph.data.findings import FEWEST_FOR_REGIONS
from fundusgraph.data.masks import LESIONS
from fundusgraph.models.findings import Findings
from fundusgraph.models.paragraph.frame import DiscFrame
from fundusgraph.models.paragraph.regions import REGIONS, cluster


class Kind(IntEnum):
    DISC = 0
    GLOBAL = 1
    CATEGORY = 2
    REGION = 3
    LESION = 4


CATEGORIES = len(LESIONS)
FIRST_CATEGORY = 2
# The slots above the lesions.
UPPER = FIRST_CATEGORY + CATEGORIES + REGIONS
# u, v, the type as one-hot, and the area in squared diameters.
PRIORS = 3 + CATEGORIES

_UPPER_KINDS = (Kind.DISC, Kind.GLOBAL, *[Kind.CATEGORY] * CATEGORIES, *[Kind.REGION] * REGIONS)
# In diameters from the disc's centre: a lesion on the disc is linked to it.
_ON_DISC = 0.5


@dataclass(frozen=True)
class Tiers:
    """The kinds of node that an ablation keeps."""

    categories: bool = True
    regions: bool = True
    global_node: bool = True


@dataclass(frozen=True)
class Graph:
    """Nodes are in the order of `filled`'s true cells.

    Shapes:
        filled:           (photographs, UPPER + lesion slots)
        region:           (photographs, lesion slots), -1 for a lesion that has none
        kind, confidence: (nodes,)
        priors:           (nodes, PRIORS)
        edges:            (2, edges), senders and then receivers
    """

    filled: Tensor
    region: Tensor
    kind: Tensor
    confidence: Tensor
    priors: Tensor
    edges: Tensor

    def upper(self, values: Tensor) -> Tensor:
        """From (nodes, width) to (photographs, UPPER, width), zero in empty slots."""
        filled = self.filled[:, :UPPER]
        dense = values.new_zeros(*filled.shape, values.shape[1])
        return dense.index_put((filled,), values[self.kind != Kind.LESION])


def build_graph(findings: Findings, tiers: Tiers) -> Graph:
    frame, lesions = DiscFrame.of(findings), findings.lesions
    present = lesions.present
    place = frame.locate(lesions.position).where(present[..., None], 0)
    region = torch.full_like(lesions.type, -1)
    if tiers.regions:
        enough = present.sum(dim=1, keepdim=True) >= FEWEST_FOR_REGIONS
        region = cluster(place, present).where(present & enough, -1)

    # (photographs, lesion slots, groups): which lesions each category and region has.
    types = functional.one_hot(lesions.type, CATEGORIES).bool() & present[..., None]
    in_region = region[..., None] == torch.arange(REGIONS, device=region.device)
    members = torch.cat([types & tiers.categories, in_region], dim=2)
    has_members, always = members.any(dim=1), torch.ones_like(present[:, :1])
    filled = torch.cat([always, always & tiers.global_node, has_members, present], dim=1)

    sure = lesions.confidence
    of_groups = _mean(sure[..., None], members, 0)
    of_disc = _mean(sure, present, frame.confidence)
    of_disc = _mean(of_groups[:, :CATEGORIES], has_members[:, :CATEGORIES], of_disc)[:, None]
    confidence = torch.cat([of_disc, torch.ones_like(of_disc), of_groups, sure], dim=1)

    priors = place.new_zeros(*filled.shape, PRIORS)
    priors[:, Kind.GLOBAL, 0] = frame.fovea_distance
    weights = (in_region * sure[..., None])[..., None]
    priors[:, UPPER - REGIONS : UPPER, :2] = _mean(place[:, :, None], weights, 0)
    area = lesions.area / frame.diameter[:, None] ** 2
    priors[:, UPPER:] = torch.cat([place, types, area[..., None]], dim=2)

    kinds = region.new_tensor([*_UPPER_KINDS, *[Kind.LESION] * present.shape[1]])
    edges = _edges(filled, members[..., :CATEGORIES], place.norm(dim=2) < _ON_DISC, tiers)
    kind = kinds.expand_as(filled)[filled]
    return Graph(filled, region, kind, confidence[filled], priors[filled], edges)


def _edges(filled: Tensor, in_category: Tensor, on_disc: Tensor, tiers: Tiers) -> Tensor:
    # From each upper slot to the slots after it, which gives every link once.
    linked = filled.new_zeros(len(filled), UPPER, filled.shape[1])
    linked[:, Kind.DISC, Kind.GLOBAL] = True
    linked[:, :FIRST_CATEGORY, FIRST_CATEGORY:UPPER] = True
    if tiers.categories:
        linked[:, FIRST_CATEGORY : FIRST_CATEGORY + CATEGORIES, UPPER:] = in_category.mT
        linked[:, Kind.DISC, UPPER:] = on_disc
    else:
        linked[:, :FIRST_CATEGORY, UPPER:] = True
    linked &= filled[:, :UPPER, None] & filled[:, None]
    photograph, first, second = linked.nonzero(as_tuple=True)
    node = filled.flatten().cumsum(dim=0).view_as(filled) - 1
    links = torch.stack([node[photograph, first], node[photograph, second]])
    return torch.cat([links, links.flip(0)], dim=1)


def _mean(values: Tensor, weights: Tensor, otherwise: Tensor | float) -> Tensor:
    """The weighted mean over the second axis."""
    total = weights.sum(dim=1)
    return torch.where(total > 0, (values * weights).sum(dim=1) / total, otherwise)
