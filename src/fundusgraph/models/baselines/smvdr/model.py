"""The whole network, and its two further losses."""

import torch
from torch import nn

from fundusgraph.core.errors import ConfigError
from fundusgraph.models.base import Batch, GradingModel, ModelContext, Output
from fundusgraph.models.baselines.hybrid.blocks import initialised
from fundusgraph.models.baselines.hybrid.inputs import (
    check_size,
    lesion_masks,
    run_per_view,
    shares,
)
from fundusgraph.models.baselines.hybrid.trunk import build_trunk
from fundusgraph.models.baselines.smvdr.selection import Experts, Selector, disagreement
from fundusgraph.models.baselines.smvdr.trunk import FusionMixer, MambaTrunk
from fundusgraph.models.views import PresentViews

_SELECTED_SHARE = 0.7
_LOSS_WEIGHT = 0.1


class SMVDR(GradingModel):
    """Double the selected positions, fuse the views by a scan, and grade their class tokens.

    Args:
        lesions: The fourth input channel is the lesion mask. If false, it is all ones.
        expert_width: That of the experts, and so of the embedding.
    """

    def __init__(
        self, context: ModelContext, *, lesions: bool = False, expert_width: int = 256
    ) -> None:
        super().__init__(context)
        check_size(self, context.size)
        self.backbone = build_trunk(self, context.backbone, "smvdr", MambaTrunk)
        if context.backbone.weights != "random":
            raise ConfigError(
                "SMVDR is trained from scratch. Set the recipe's backbone.weights to 'random'."
            )
        if expert_width < 1:
            raise ConfigError("Correct the settings of SMVDR: expert_width must be positive.")
        self.lesions = lesions
        views, width = context.views, self.backbone.width
        self.view_blocks = nn.ModuleList(self.backbone.new_last_block() for _ in range(views))
        self.selector = Selector(views, width)
        self.fusion = FusionMixer(width)
        self.experts = Experts(views, width, expert_width)
        self.head = initialised(nn.Linear(expert_width, context.grades))

    def grade(self, batch: Batch) -> Output:
        views = PresentViews.of(batch)
        images = views.pack(batch.images)
        masks = (
            views.pack(lesion_masks(self, batch))
            if self.lesions
            else torch.ones_like(images[:, :1])
        )
        shared = self.backbone(torch.cat([images, masks], dim=1))
        tokens = views.unpack(run_per_view(self.view_blocks, views, shared)[0])

        selected = self.selector(tokens)
        tokens = self.fusion(tokens * (1 + selected[:, None, :, None]))
        mixtures, routes = self.experts(tokens[:, :, 0])
        weights = shares(batch.present)
        embedding = (weights * mixtures).sum(dim=1)

        share = selected.mean(dim=1)
        losses = {
            "selection": _LOSS_WEIGHT * (share - _SELECTED_SHARE).square().mean(),
            "routing": _LOSS_WEIGHT * disagreement(routes, weights),
        }
        statistics = {"selected_share": share.detach().mean()}
        return Output.from_logits(self.head(embedding), embedding, losses, statistics)
