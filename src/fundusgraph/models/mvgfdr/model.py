"""The whole network: a shared backbone, with graph fusion after each of its stages."""

import math

import torch
from torch import nn

from fundusgraph.core.errors import ConfigError
from fundusgraph.models.backbones import build_staged_backbone
from fundusgraph.models.base import Batch, GradingModel, ModelContext, Output
from fundusgraph.models.mvgfdr.fusion import GraphFusion
from fundusgraph.models.mvgfdr.graph import GraphInitialisation
from fundusgraph.models.mvgfdr.reconstruction import (
    CrossViewReconstructor,
    GraphReconstructor,
    MaskedReconstruction,
)
from fundusgraph.models.views import PresentViews


class MVGFDR(GradingModel):
    """Fuse the views' high-frequency nodes; in training, reconstruct the others across views.

    Args:
        nodes: M, the number of DCT anchors.
        k_theta: Nodes from k_theta * M on are the high ones (eq. 4-5).
        node_selection: If false, all nodes are fused and all are reconstructed (Table VII).
        reprojection: "shared" or "per_view"; see `GraphFusion`.
        reconstructor: "cvr", "gcr" or "none".
        eta: The share of the target's nodes that is masked.
        alpha: The weight of the squared error beside the cosine loss.
    """

    def __init__(
        self,
        context: ModelContext,
        *,
        nodes: int = 32,
        k_theta: float = 0.75,
        node_selection: bool = True,
        reprojection: str = "shared",
        reconstructor: str = "cvr",
        eta: float = 0.5,
        alpha: float = 0.3,
        reconstructor_width: int = 64,
        reconstructor_depth: int = 2,
        reconstructor_heads: int = 4,
    ) -> None:
        super().__init__(context)
        self.backbone = build_staged_backbone(context.backbone, context.size)
        channels, width = self.backbone.channels, self.backbone.width
        # Rounded first, or 0.28 * 25 would be 7.000000000000001.
        first_high = math.ceil(round(k_theta * nodes, 9))
        requirements = {
            "it needs two or more views": context.views >= 2,
            f"nodes must not exceed {min(channels)}, the width of the backbone's narrowest stage": (
                nodes <= min(channels)
            ),
            "k_theta * nodes must leave a node on each side": 0 < first_high < nodes,
            "reprojection must be shared or per_view": reprojection in ("shared", "per_view"),
            "reconstructor must be cvr, gcr or none": reconstructor in ("cvr", "gcr", "none"),
            "eta must be above 0 and at most 1": 0 < eta <= 1,
            "reconstructor_heads must divide reconstructor_width": (
                reconstructor_width % reconstructor_heads == 0
            ),
        }
        if faults := [rule for rule, met in requirements.items() if not met]:
            raise ConfigError(f"Correct the settings of MVGFDR: {'; '.join(faults)}.")

        self.high = slice(first_high, nodes)
        self.fused = self.high if node_selection else slice(nodes)
        self.reconstructed = slice(first_high if node_selection else nodes)
        self.graphs = nn.ModuleList(GraphInitialisation(c, nodes) for c in channels)
        self.fusions = nn.ModuleList(GraphFusion(c, reprojection) for c in channels)
        self.head = nn.Sequential(
            nn.Linear(context.views * width, width), nn.GELU(), nn.Linear(width, context.grades)
        )
        # Built last, so that with one seed the ablations start from the same other weights.
        self.reconstructions = nn.ModuleList()
        transformer = (reconstructor_width, reconstructor_depth, reconstructor_heads)
        for c in channels if reconstructor != "none" else ():
            network = (
                CrossViewReconstructor(c, context.views, nodes, *transformer)
                if reconstructor == "cvr"
                else GraphReconstructor(c)
            )
            self.reconstructions.append(MaskedReconstruction(network, eta, alpha))

    def grade(self, batch: Batch) -> Output:
        views = PresentViews(batch.present)
        features = self.backbone.stem(views.pack(batch.images))
        errors, statistics = [], {}
        for stage, (graph, fusion) in enumerate(zip(self.graphs, self.fusions, strict=True)):
            features = self.backbone.stage(stage, features)
            nodes, assignment, mass = graph(features.tokens, self.fused)
            mass = mass.detach()
            statistics[f"high_mass_stage{stage + 1}"] = mass[:, self.high].sum() / mass.sum()

            nodes = views.unpack(nodes)
            update = fusion(nodes[:, :, self.fused], views.unpack(assignment), batch.present)
            features = features._replace(tokens=views.pack(views.unpack(features.tokens) + update))
            if self.training and self.reconstructions:
                shared = nodes[:, :, self.reconstructed]
                errors.append(self.reconstructions[stage](shared, batch.present))

        embedding = self.head[:-1](views.unpack(self.backbone.pool(features)).flatten(1))
        losses = {"reconstruction": torch.stack(errors).mean()} if errors else {}
        return Output.from_logits(self.head[-1](embedding), embedding, losses, statistics)
