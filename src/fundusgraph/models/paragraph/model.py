"""The whole model: encode, build the graph, reason, and fuse."""

from dataclasses import replace
from typing import NamedTuple

from torch import Tensor, nn

from fundusgraph.core.errors import ConfigError
from fundusgraph.models.backbones import build_staged_backbone
from fundusgraph.models.base import Batch, GradingModel, ModelContext, Output
from fundusgraph.models.paragraph.encoder import AnatomyAwareEncoder, Evidence
from fundusgraph.models.paragraph.graph import Graph, Tiers, build_graph
from fundusgraph.models.paragraph.nodes import NodeEmbedding
from fundusgraph.models.paragraph.ordering import in_slots, largest, take, with_largest
from fundusgraph.models.paragraph.reasoning import Readout, Reasoning
from fundusgraph.models.transfer import upload
from fundusgraph.models.views import PresentViews


class GraphOutput(NamedTuple):
    """The logits with and without late fusion, and the readout's embedding."""

    fused: Tensor
    graph: Tensor
    embedding: Tensor


class PARAGraph(GradingModel):
    """PARAGraph, for one photograph. Given several views, it averages their probabilities."""

    def __init__(
        self,
        context: ModelContext,
        *,
        width: int = 256,
        heads: int = 4,
        layers: int = 3,
        dropout: float = 0.3,
        most_lesions: int = 100,
        lesions: bool = True,
        categories: bool = True,
        regions: bool = True,
        priors: bool = True,
        global_node: bool = True,
        late_fusion: bool = True,
        position_bias: bool = True,
        gating: bool = True,
        amounts: bool = False,
    ) -> None:
        super().__init__(replace(context, views=1))
        if width % heads:
            raise ConfigError(
                f"PARAGraph's width, {width}, is not a multiple of its {heads} heads. Change one."
            )
        self.most_lesions = most_lesions if lesions else 0
        self.tiers = Tiers(lesions and categories, lesions and regions, global_node)
        backbone = build_staged_backbone(context.backbone, context.size)
        self.encoder = AnatomyAwareEncoder(backbone, context.size, width, position_bias)
        self.nodes = NodeEmbedding(
            backbone.width, width, heads, dropout, self.tiers, priors, amounts and lesions
        )
        self.reasoning = Reasoning(width, heads, layers, dropout, gating)
        self.readout = Readout(width, heads, context.grades, dropout)
        self.global_head = None
        if late_fusion:
            self.global_head = nn.Sequential(
                nn.LayerNorm(backbone.width), nn.Linear(backbone.width, context.grades)
            )

    def backbone_group(self) -> list[nn.Module]:
        """The modules that train at the backbone's learning rate."""
        return [part for part in (self.encoder.position_bias, self.global_head) if part]

    def grade(self, batch: Batch) -> Output:
        host = batch.host
        if host.findings is None:
            raise ConfigError(
                "PARAGraph needs each photograph's findings. Name 'segmenters' in its entry."
            )
        views, on_host = PresentViews.of(batch), PresentViews(host.present)
        # Spares the encoder the lesions that the graph would drop.
        findings = with_largest(host.findings.map(on_host.pack), self.most_lesions)
        evidence = self.encoder(views.pack(batch.images), findings)
        fused, _, embedding = (views.unpack(part)[:, 0] for part in self.grade_evidence(evidence))
        return Output.from_logits(fused, embedding)

    def grade_evidence(self, evidence: Evidence) -> GraphOutput:
        """Build the graph from encoded photographs, and grade them."""
        graph, h = self.first_states(evidence)
        logits, embedding = self.readout(self.reasoning(h, graph), graph)
        fused = logits + self.global_head(evidence.image) if self.global_head else logits
        return GraphOutput(fused, logits, embedding)

    def first_states(self, evidence: Evidence) -> tuple[Graph, Tensor]:
        """The graph, and its nodes' states before any message passing."""
        index, kept = largest(evidence.findings.lesions, self.most_lesions)
        findings = in_slots(evidence.findings, index, kept)
        graph, index = upload((build_graph(findings, self.tiers), index), evidence.disc.device)
        evidence = replace(evidence, findings=findings, lesions=take(evidence.lesions, index))
        return graph, self.nodes(evidence, graph)

    def admitted(self, evidence: Evidence) -> Evidence:
        """The evidence with only the lesions that become nodes, in the nodes' order."""
        index, kept = largest(evidence.findings.lesions, self.most_lesions)
        return evidence.slots(index).edited(present=kept)
