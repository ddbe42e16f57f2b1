"""The whole network: a shared backbone, with graph fusion after each of its stages."""

import math
from typing import cast

import torch
from torch import Tensor, nn

from fundusgraph.core.errors import ConfigError
from fundusgraph.models.backbones import build_staged_backbone
from fundusgraph.models.base import Batch, GradingModel, ModelContext, Output
from fundusgraph.models.mvgfdr.fusion import GraphFusion
from fundusgraph.models.mvgfdr.graph import Graph, GraphInitialisation, mean_cosine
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
        fusion: If false, there is no graph: a control with the same backbone and head.
        standardise, rescale: See `GraphInitialisation` and `GraphFusion`.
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
        fusion: bool = True,
        standardise: bool = False,
        rescale: bool = False,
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
        self.graphs = nn.ModuleList(GraphInitialisation(c, nodes, standardise) for c in channels)
        self.fusions = nn.ModuleList(GraphFusion(c, reprojection, rescale) for c in channels)
        self.head = nn.Sequential(
            nn.Linear(context.views * width, width), nn.GELU(), nn.Linear(width, context.grades)
        )
        if not fusion:
            self.graphs, self.fusions = nn.ModuleList(), nn.ModuleList()
        # Built last, so that with one seed the ablations start from the same other weights.
        self.reconstructions = nn.ModuleList()
        transformer = (reconstructor_width, reconstructor_depth, reconstructor_heads)
        for c in channels if fusion and reconstructor != "none" else ():
            network = (
                CrossViewReconstructor(c, context.views, nodes, *transformer)
                if reconstructor == "cvr"
                else GraphReconstructor(c)
            )
            self.reconstructions.append(MaskedReconstruction(network, eta, alpha))

    def cam_layers(self) -> list[nn.Module]:
        """Graph fusion reads the last block's patch tokens, even where the pooling does not."""
        if self.graphs and self.backbone.pools_class_token:
            return [self.backbone.get_submodule(self.backbone.last_block)]
        return super().cam_layers()

    def grade(self, batch: Batch) -> Output:
        views = PresentViews.of(batch)
        features = self.backbone.stem(views.pack(batch.images))
        errors, constants = [], []
        statistics: dict[str, Tensor] = {}
        for stage in range(len(self.backbone.channels)):
            features = self.backbone.stage(stage, features)
            if not self.graphs:
                continue
            graph = self.graphs[stage](features.tokens, self.fused)
            nodes, assignment = views.unpack(graph.nodes), views.unpack(graph.assignment)
            update = self.fusions[stage](nodes[:, :, self.fused], assignment, batch.present)
            health = self._fusion_statistics(graph, features.tokens, update)
            statistics |= {f"{name}_stage{stage + 1}": value for name, value in health.items()}
            features = features._replace(tokens=views.pack(views.unpack(features.tokens) + update))
            if self.training and self.reconstructions:
                reconstruction, shared = (
                    cast(MaskedReconstruction, self.reconstructions[stage]),
                    nodes[:, :, self.reconstructed],
                )
                errors.append(reconstruction(shared, batch.present))
                constants.append(reconstruction.constant_loss(shared, batch.present))

        embedding = self.head[:-1](views.unpack(self.backbone.pool(features)).flatten(1))
        losses = {}
        if errors:
            losses["reconstruction"] = torch.stack(errors).mean()
            statistics["constant_reconstruction"] = torch.stack(constants).mean()
        return Output.from_logits(self.head[-1](embedding), embedding, losses, statistics)

    @torch.no_grad()
    def _fusion_statistics(self, graph: Graph, tokens: Tensor, update: Tensor) -> dict[str, Tensor]:
        """Whether fusion works: the high nodes' mass and similarity, and the update's size."""
        lengths = [
            torch.linalg.vector_norm(tensor, dim=-1).float().mean() for tensor in (update, tokens)
        ]
        return {
            "high_mass": graph.mass[:, self.high].sum() / graph.mass.sum(),
            "high_cosine": mean_cosine(graph.nodes[:, self.high]),
            "update_size": lengths[0] / lengths[1].clamp_min(1e-12),
        }
