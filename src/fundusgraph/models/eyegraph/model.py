"""The whole model: encode each view, put the lesions on one map, reason, and fuse."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor, nn

from fundusgraph.core.errors import ConfigError
from fundusgraph.data.masks import LESIONS
from fundusgraph.models.backbones import build_staged_backbone
from fundusgraph.models.base import Batch, GradingModel, ModelContext, Output
from fundusgraph.models.eyegraph.mapping import QUADRANTS, EyeMap, Pooling, map_eye, quadrant_counts
from fundusgraph.models.findings import Findings, Lesions
from fundusgraph.models.layers import node_linear
from fundusgraph.models.paragraph.encoder import AnatomyAwareEncoder, Evidence
from fundusgraph.models.paragraph.graph import NodeKind, Tiers, Views, build_graph
from fundusgraph.models.paragraph.model import GraphOutput
from fundusgraph.models.paragraph.nodes import NodeEmbedding
from fundusgraph.models.paragraph.ordering import in_slots, largest, take, with_largest
from fundusgraph.models.paragraph.reasoning import Readout, Reasoning
from fundusgraph.models.transfer import upload
from fundusgraph.models.views import PresentViews

_COUNTS = (QUADRANTS + 1) * len(LESIONS)


@dataclass(frozen=True)
class EyeEvidence(Evidence):
    """The evidence of whole eyes, with an `EyeMap`'s findings. `image` is (eyes, views, width).

    `views` is on the CPU, as the findings are.
    """

    views: Views

    def __getitem__(self, eyes: Tensor | slice) -> Self:
        findings = self.findings.map(lambda tensor: tensor[eyes])
        views = Views(self.views.present[eyes], self.views.centres[eyes])
        return type(self)(findings, self.lesions[eyes], self.disc[eyes], self.image[eyes], views)


class EyeGraph(GradingModel):
    """One lesion graph for a whole eye. It takes any number of views, in any order.

    Args:
        most_lesions: Of each type in each view.
        merging: If false, a lesion that two views show stays two nodes.
        quadrants: Whether the counts by quadrant reach the disc's node and the late fusion.
        amounts: As in PARAGraph's `NodeEmbedding`.
    """

    # More views than it was trained on go into the same graph, and not into groups.
    any_views = True

    def __init__(
        self,
        context: ModelContext,
        *,
        width: int = 256,
        heads: int = 4,
        layers: int = 3,
        dropout: float = 0.3,
        most_lesions: int = 100,
        merging: bool = True,
        quadrants: bool = True,
        amounts: bool = False,
    ) -> None:
        super().__init__(context)
        if width % heads:
            raise ConfigError(
                f"EyeGraph's width, {width}, is not a multiple of its {heads} heads. Change one."
            )
        self.most_lesions, self.merging = most_lesions, merging
        backbone = build_staged_backbone(context.backbone, context.size)
        self.encoder = AnatomyAwareEncoder(backbone, context.size, width, biased=True)
        self.nodes = NodeEmbedding(backbone.width, width, heads, dropout, Tiers(), True, amounts)
        self.unplaced = nn.Parameter(torch.zeros(width))
        self.reasoning = Reasoning(width, heads, layers, dropout, gating=True)
        self.readout = Readout(width, heads, context.grades, dropout)
        self.global_head = nn.Sequential(
            nn.LayerNorm(backbone.width), nn.Linear(backbone.width, context.grades)
        )
        self.count_state = node_linear(_COUNTS, width) if quadrants else None
        self.count_head = nn.Linear(_COUNTS, context.grades, bias=False) if quadrants else None

    def backbone_group(self) -> list[nn.Module]:
        """The modules that train at the backbone's learning rate."""
        return [part for part in (self.encoder.position_bias, self.global_head) if part]

    def grade(self, batch: Batch) -> Output:
        fused, _, embedding = self.grade_evidence(self.encode(batch)[0])
        return Output.from_logits(fused, embedding)

    def encode(self, batch: Batch) -> tuple[EyeEvidence, EyeMap]:
        """Encode the views and merge their lesions. The evidence has them in the map's slots."""
        host = batch.host
        if host.findings is None:
            raise ConfigError(
                "EyeGraph needs each photograph's findings. Name 'segmenters' in its entry."
            )
        views, on_host = PresentViews.of(batch), PresentViews(host.present)
        findings = with_largest(host.findings.map(on_host.pack), self.most_lesions)
        seen = self.encoder(views.pack(batch.images), findings)
        # A GPU is still encoding while the host merges the lesions and builds the graph.
        by_eye = findings.map(on_host.unpack)
        mapped = map_eye(by_eye, host.present, self.merging)
        pooling = Pooling.of(mapped.slot, by_eye.lesions.confidence)
        pooling, shown = upload((pooling, _disc_views(by_eye, host.present)), seen.disc.device)
        discs = views.unpack(seen.disc).float() * shown
        evidence = EyeEvidence(
            findings=mapped.findings,
            lesions=pooling.mean(views.unpack(seen.lesions).float()),
            disc=discs.sum(dim=1) / shown.sum(dim=1).clamp_min(1),
            image=views.unpack(seen.image),
            views=Views(host.present, mapped.centres.nan_to_num()),
        )
        return evidence, mapped

    def grade_evidence(self, evidence: EyeEvidence) -> GraphOutput:
        """Build the graph from encoded eyes, and grade them."""
        found = evidence.findings.lesions
        index, kept = largest(found, found.present.shape[1])
        findings = in_slots(evidence.findings, index, kept)
        on_host = (
            build_graph(findings, Tiers(), evidence.views),
            index,
            findings.lesions.position[..., :1].isnan(),
            count_features(findings.lesions),
            evidence.views.present[..., None],
        )
        graph, index, unplaced, counts, present = upload(on_host, evidence.disc.device)
        vectors = take(evidence.lesions, index) + unplaced * self.unplaced
        h = self.nodes(replace(evidence, findings=findings, lesions=vectors), graph)

        # An eye is as ill as its worst view.
        worst = evidence.image.where(present, -torch.inf).amax(dim=1).where(present.any(dim=1), 0)
        late = self.global_head(worst)
        if self.count_state and self.count_head:
            state = self.count_state(counts).to(h.dtype)
            h = h.index_add(0, graph.upper_node[:, NodeKind.DISC], state)
            late = late + self.count_head(counts)
        logits, embedding = self.readout(self.reasoning(h, graph), graph)
        return GraphOutput(logits + late, logits, embedding)


def count_features(lesions: Lesions) -> Tensor:
    """log(1 + count) of each type, from its fullest quadrant to its emptiest, then unplaced.

    The rule for severe disease asks how many quadrants are affected, and not which.
    """
    placed, unplaced = quadrant_counts(lesions).split(QUADRANTS, dim=1)
    ranked = placed.sort(dim=1, descending=True).values
    return torch.cat([ranked, unplaced], dim=1).flatten(1).log1p()


def _disc_views(findings: Findings, present: Tensor) -> Tensor:
    """(eyes, views, 1): the views that show the disc, or else all that are present."""
    shown = findings.disc.found & present
    return shown.where(shown.any(dim=1, keepdim=True), present)[..., None]
