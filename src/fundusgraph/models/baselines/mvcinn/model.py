"""A shared Conformer, a block for each view, and a head for each of its two branches."""

from functools import partial

import torch
from torch import Tensor, nn

from fundusgraph.models.base import Batch, GradingModel, ModelContext, Output
from fundusgraph.models.baselines.hybrid.blocks import initialised
from fundusgraph.models.baselines.hybrid.inputs import (
    check_size,
    lesion_masks,
    run_per_view,
    shares,
)
from fundusgraph.models.baselines.hybrid.trunk import build_trunk
from fundusgraph.models.baselines.mvcinn.conformer import Conformer, load_weights
from fundusgraph.models.baselines.mvcinn.layers import NonLocal
from fundusgraph.models.views import PresentViews


class MVCINN(GradingModel):
    """logits = Linear(GAP NonLocal(all views' maps)) + Linear(the views' joined class tokens)."""

    input_channels = 3
    heterogeneous = False

    def __init__(self, context: ModelContext) -> None:
        super().__init__(context)
        check_size(self, context.size)
        network = partial(Conformer, self.input_channels, self.heterogeneous)
        self.backbone = build_trunk(self, context.backbone, "conformer_base", network)
        load_weights(self.backbone, context.backbone)
        channels, joined = 2 * self.backbone.channels, context.views * self.backbone.width
        self.view_blocks = nn.ModuleList(
            self.backbone.new_last_block() for _ in range(context.views)
        )
        self.non_local = NonLocal(channels)
        self.map_head = initialised(nn.Linear(channels, context.grades))
        self.token_head = initialised(nn.Linear(joined, context.grades))

    def inputs(self, batch: Batch) -> Tensor:
        return batch.images

    def grade(self, batch: Batch) -> Output:
        views = PresentViews.of(batch)
        shared = self.backbone(views.pack(self.inputs(batch)))
        maps, tokens = run_per_view(self.view_blocks, views, *shared)
        by_view = views.unpack(self.non_local(maps, views).mean(dim=(2, 3)))
        pooled = (shares(batch.present) * by_view).sum(dim=1)
        joined = views.unpack(self.backbone.trans_norm(tokens[:, 0])).flatten(1)
        logits = self.map_head(pooled) + self.token_head(joined)
        return Output.from_logits(logits, torch.cat([pooled, joined], dim=1))


class LFMVDR(MVCINN):
    """MVCINN with heterogeneous convolutions, and three more channels: RGB times the lesion mask.

    Only the abstract of Luo et al. (JBHI 2024) was at hand, so this is an approximation.

    Args:
        lesions: If false, the further channels are zero.
    """

    input_channels = 6
    heterogeneous = True

    def __init__(self, context: ModelContext, *, lesions: bool = False) -> None:
        super().__init__(context)
        self.lesions = lesions

    def inputs(self, batch: Batch) -> Tensor:
        masks = lesion_masks(self, batch) if self.lesions else 0
        return torch.cat([batch.images, batch.images * masks], dim=2)
