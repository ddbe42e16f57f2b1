"""The shape of the graphs: which nodes exist, what is known of each, and how they are linked.

Each photograph has the same slots: the disc, the global node, a category for each lesion type, the
regions, and then its lesions. The slots that are filled, over the whole batch, are the nodes of one
sparse graph. A graph of a whole eye has a global node for each view. Nothing here is learnt.

Graphs are built on the CPU, with every index that the layers need. Their sizes depend on the
findings, so on a GPU the host would have to wait for each of them.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn import functional

from fundusgraph.data.findings import FEWEST_FOR_REGIONS
from fundusgraph.data.masks import LESIONS
from fundusgraph.models.findings import Findings
from fundusgraph.models.paragraph.frame import DiscFrame
from fundusgraph.models.paragraph.regions import REGIONS, cluster


class NodeKind(IntEnum):
    """The five kinds of node."""

    DISC = 0
    GLOBAL = 1
    CATEGORY = 2
    REGION = 3
    LESION = 4


CATEGORIES = len(LESIONS)
# With one global node: the first category's slot, and the slots above the lesions.
FIRST_CATEGORY = 2
UPPER = FIRST_CATEGORY + CATEGORIES + REGIONS
# u, v, the type as one-hot, and the area in squared diameters.
PRIORS = 3 + CATEGORIES
# For each type, a count and an area.
AMOUNTS = 2 * CATEGORIES
# In squared diameters: about one microaneurysm.
SMALL_AREA = 0.001

_GROUP_KINDS = (*[NodeKind.CATEGORY] * CATEGORIES, *[NodeKind.REGION] * REGIONS)
# In diameters from the disc's centre: a lesion on the disc is linked to it.
_ON_DISC = 0.5


@dataclass(frozen=True)
class Tiers:
    """The kinds of node that an ablation keeps."""

    categories: bool = True
    regions: bool = True
    global_node: bool = True


class Views(NamedTuple):
    """Which views each eye has (eyes, views), and where their middles lie (eyes, views, 2)."""

    present: Tensor
    centres: Tensor


class Members(NamedTuple):
    """Which lesions the categories or the regions have. Both tensors are (members,).

    `slot` counts through the lesion slots of all photographs, and `group` through their groups.
    """

    slot: Tensor
    group: Tensor

    @classmethod
    def of(cls, group: Tensor, member: Tensor, groups: int) -> Self:
        """From each slot's `group` and whether it is a `member`, both (photographs, slots)."""
        slot = member.flatten().nonzero()[:, 0]
        return cls(slot, slot // member.shape[1] * groups + group.flatten()[slot])


class Padding(NamedTuple):
    """The members of groups, laid out as one padded row for each group that has any.

    Shapes:
        mask: (rows, the largest group's size), false for padding
        cell: (members,), each one's cell in the flattened `mask`
    """

    mask: Tensor
    cell: Tensor

    @classmethod
    def of(cls, group: Tensor) -> Self:
        """From each member's group, in which equal values must lie together."""
        sizes = group.unique_consecutive(return_counts=True)[1]
        mask = torch.arange(max(sizes.tolist(), default=0)) < sizes[:, None]
        return cls(mask, mask.flatten().nonzero()[:, 0])


@dataclass(frozen=True)
class Graph:
    """The lesion graphs of a batch, as one sparse graph.

    Nodes are in the order of `filled`'s true cells.

    Shapes:
        filled:           (photographs, uppers + lesion slots)
        slot:             (nodes,), each node's cell in the flattened `filled`
        upper_node:       (photographs, uppers), the node in each slot above the lesions, if filled
        kind, confidence: (nodes,)
        priors:           (nodes, PRIORS)
        amounts:          (nodes, AMOUNTS), scaled, of the lesions that an upper node stands for
        edges:            (2, edges), senders and then receivers
    """

    filled: Tensor
    slot: Tensor
    upper_node: Tensor
    kind: Tensor
    confidence: Tensor
    priors: Tensor
    amounts: Tensor
    edges: Tensor
    categories: Members
    category_rows: Padding
    regions: Members

    @property
    def uppers(self) -> int:
        return self.upper_node.shape[1]

    def upper(self, values: Tensor) -> Tensor:
        """From (nodes, width) to (photographs, uppers, width), zero in empty slots."""
        dense = functional.embedding(self.upper_node, values)
        return dense.where(self.filled[:, : self.uppers, None], 0)


def build_graph(findings: Findings, tiers: Tiers, views: Views | None = None) -> Graph:
    """Build a batch's graphs. A lesion whose position is NaN has a node, but no place or region."""
    frame, lesions = DiscFrame.of(findings), findings.lesions
    present = lesions.present
    placed = present & lesions.position[..., 0].isfinite()
    place = frame.locate(lesions.position).where(placed[..., None], 0)
    region = torch.full_like(lesions.type, -1)
    if tiers.regions:
        enough = placed.sum(dim=1, keepdim=True) >= FEWEST_FOR_REGIONS
        region = cluster(place, placed).where(placed & enough, -1)

    # (photographs, lesion slots, groups): which lesions each category and region has.
    types = functional.one_hot(lesions.type, CATEGORIES).bool() & present[..., None]
    in_region = region[..., None] == torch.arange(REGIONS)
    members = torch.cat([types & tiers.categories, in_region], dim=2)
    has_members, always = members.any(dim=1), torch.ones_like(present[:, :1])
    wholes = (views.present if views else always) & tiers.global_node
    filled = torch.cat([always, wholes, has_members, present], dim=1)
    hubs, upper = 1 + wholes.shape[1], filled.shape[1] - present.shape[1]

    sure = lesions.confidence
    of_groups = _mean(sure[..., None], members, 0)
    of_disc = _mean(sure, present, frame.confidence)
    of_disc = _mean(of_groups[:, :CATEGORIES], has_members[:, :CATEGORIES], of_disc)[:, None]
    confidence = torch.cat([of_disc, sure.new_ones(wholes.shape), of_groups, sure], dim=1)

    priors = place.new_zeros(*filled.shape, PRIORS)
    if views:
        priors[:, 1:hubs, :2] = frame.locate(views.centres)
    else:
        priors[:, NodeKind.GLOBAL, 0] = frame.fovea_distance
    weights = (in_region * sure[..., None])[..., None]
    priors[:, upper - REGIONS : upper, :2] = _mean(place[:, :, None], weights, 0)
    area = lesions.area / frame.diameter[:, None] ** 2
    priors[:, upper:] = torch.cat([place, types, area[..., None]], dim=2)

    # The disc stands for all lesions, a group for its members, and no other node for any.
    each, amounts = lesion_amounts(findings), place.new_zeros(*filled.shape, AMOUNTS)
    amounts[:, NodeKind.DISC] = each.sum(dim=1)
    amounts[:, hubs:upper] = (members[..., None] * each[:, :, None]).sum(dim=1)

    kinds = [
        NodeKind.DISC,
        *[NodeKind.GLOBAL] * (hubs - 1),
        *_GROUP_KINDS,
        *[NodeKind.LESION] * present.shape[1],
    ]
    on_disc = placed & (place.norm(dim=2) < _ON_DISC)
    node = filled.flatten().cumsum(dim=0).view_as(filled) - 1
    edges = _edges(filled, node, hubs, members[..., :CATEGORIES], on_disc, tiers)
    categories = Members.of(lesions.type, present, CATEGORIES)
    return Graph(
        filled=filled,
        slot=filled.flatten().nonzero()[:, 0],
        upper_node=node[:, :upper],
        kind=torch.tensor(kinds).expand_as(filled)[filled],
        confidence=confidence[filled],
        priors=priors[filled],
        amounts=scaled_amounts(amounts[filled]),
        edges=edges,
        categories=categories,
        category_rows=Padding.of(categories.group),
        regions=Members.of(region, region >= 0, REGIONS),
    )


def lesion_amounts(findings: Findings) -> Tensor:
    """(photographs, slots, AMOUNTS): what each lesion adds to its type's count, and to its area."""
    lesions = findings.lesions
    types = functional.one_hot(lesions.type, CATEGORIES) * lesions.present[..., None]
    area = lesions.area / DiscFrame.of(findings).diameter[:, None] ** 2
    return torch.cat([types, types * area[..., None] / SMALL_AREA], dim=2)


def scaled_amounts(sums: Tensor) -> Tensor:
    """Logarithms, in which 2 lesions differ from 10 about as much as 40 do from 200."""
    counts, areas = sums.log1p().chunk(2, dim=-1)
    # Areas span twice as many orders of magnitude.
    return torch.cat([counts, areas / 2], dim=-1)


def _edges(
    filled: Tensor, node: Tensor, hubs: int, in_category: Tensor, on_disc: Tensor, tiers: Tiers
) -> Tensor:
    """`node` numbers the filled slots. The first `hubs` are the disc's and the global ones."""
    upper = hubs + len(_GROUP_KINDS)
    # From each upper slot to the slots after it, which gives every link once.
    linked = filled.new_zeros(len(filled), upper, filled.shape[1])
    linked[:, NodeKind.DISC, 1:hubs] = True
    linked[:, :hubs, hubs:upper] = True
    if tiers.categories:
        linked[:, hubs : hubs + CATEGORIES, upper:] = in_category.mT
        linked[:, NodeKind.DISC, upper:] = on_disc
    else:
        linked[:, :hubs, upper:] = True
    linked &= filled[:, :upper, None] & filled[:, None]
    photograph, first, second = linked.nonzero(as_tuple=True)
    links = torch.stack([node[photograph, first], node[photograph, second]])
    return torch.cat([links, links.flip(0)], dim=1)


def _mean(values: Tensor, weights: Tensor, otherwise: Tensor | float) -> Tensor:
    """The weighted mean over the second axis."""
    total = weights.sum(dim=1)
    return torch.where(total > 0, (values * weights).sum(dim=1) / total, otherwise)
