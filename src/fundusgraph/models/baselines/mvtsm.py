"""An approximation of MVTSM (Lin et al., Pattern Recognition 2025), from its abstract."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from fundusgraph.core.errors import ConfigError
from fundusgraph.models.backbones import Features, build_staged_backbone
from fundusgraph.models.base import Batch, GradingModel, ModelContext, Output
from fundusgraph.models.baselines.hybrid.blocks import Block, initialised, self_attention
from fundusgraph.models.baselines.hybrid.inputs import STRIDE, check_size, lesion_masks, readable
from fundusgraph.models.views import PresentViews


class MVTSM(GradingModel):
    """A transformer over all views' tokens, then a vote: z = sum_v softmax(score)_v z_v.

    A view's logits z_v and its score are linear in the mean of its tokens.

    Args:
        lesions: Reinforce the picture I with the lesion mask M, as I (1 + sigmoid(conv M)).
        width, depth, heads: The transformer's.
    """

    def __init__(
        self,
        context: ModelContext,
        *,
        lesions: bool = False,
        width: int = 512,
        depth: int = 2,
        heads: int = 8,
    ) -> None:
        super().__init__(context)
        check_size(self, context.size)
        if min(width, depth, heads) < 1 or width % heads:
            raise ConfigError(
                "Correct the settings of MVTSM: width, depth and heads must be positive, and "
                "heads must divide width."
            )
        self.backbone = build_staged_backbone(context.backbone, context.size)
        self.side = context.size // STRIDE
        self.project = initialised(nn.Linear(self.backbone.channels[-1], width))
        self.position_embedding = nn.Parameter(0.02 * torch.randn(self.side**2, width))
        self.view_embedding = nn.Parameter(0.02 * torch.randn(context.views, 1, width))
        self.blocks = nn.ModuleList(
            Block(self_attention(width, heads), width, 0.0, 0.0) for _ in range(depth)
        )
        self.norm = nn.LayerNorm(width, eps=1e-6)
        self.head = initialised(nn.Linear(width, context.grades))
        self.score = initialised(nn.Linear(width, 1, bias=False))
        # Built last, so that with one seed both variants start from the same other weights.
        self.reinforcement = nn.Conv2d(1, 1, 3, padding=1) if lesions else None

    def no_weight_decay(self) -> set[str]:
        return {"position_embedding", "view_embedding"}

    def cam_layers(self) -> list[nn.Module]:
        """The end of the last stage, as the backbone's pooling is not run."""
        return [self.backbone.get_submodule(self.backbone.last_block)]

    def grade(self, batch: Batch) -> Output:
        views = PresentViews.of(batch)
        images = views.pack(batch.images)
        if self.reinforcement is not None:
            gain = self.reinforcement(views.pack(lesion_masks(self, batch))).float().sigmoid()
            images = images * (1 + gain)
        cells = views.unpack(self._cells(images)) + self.position_embedding + self.view_embedding

        counted = readable(batch.present)
        keys = counted.repeat_interleave(self.side**2, dim=1)[:, None, None]
        tokens = cells.flatten(1, 2)
        for block in self.blocks:
            tokens = block(tokens, keys)
        vectors = self.norm(tokens).reshape(cells.shape).mean(dim=2)

        votes = self.score(vectors).float().masked_fill(~counted[..., None], -torch.inf).softmax(1)
        # The head is affine and the votes sum to 1, so grading their mean is averaging the logits.
        embedding = (votes * vectors).sum(dim=1)
        return Output.from_logits(self.head(embedding), embedding)

    def _cells(self, images: Tensor) -> Tensor:
        features = self.backbone.last_features(images)
        maps = functional.adaptive_avg_pool2d(features.to_map(), self.side)
        return self.project(Features.from_map(maps).tokens)
