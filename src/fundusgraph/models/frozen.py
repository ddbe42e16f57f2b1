"""Models that learn on top of a frozen backbone, whose features can therefore be cached."""

from abc import abstractmethod
from collections.abc import Sequence

from torch import Tensor

from fundusgraph.models.backbones.patches import PatchEncoder
from fundusgraph.models.base import Batch, GradingModel, ModelContext
from fundusgraph.models.views import PresentViews


class FrozenModel(GradingModel):
    """With the recipe's `cached_copies`, its batches hold features in place of pictures."""

    def __init__(self, context: ModelContext, layers: Sequence[int]) -> None:
        super().__init__(context)
        self.encoder = PatchEncoder(context.backbone, context.size, layers)

    def features(self, batch: Batch) -> Tensor:
        """Of the views that are present, as (photographs, rows, columns, width)."""
        views = PresentViews(batch.present)
        if batch.features is None:
            return self.encoder.patches(views.pack(batch.images))
        return views.pack(batch.features)

    @abstractmethod
    def lesion_logits(self, features: Tensor) -> Tensor:
        """(photographs, rows, columns, heads, lesion types), which `lesion_weight` trains."""

    @abstractmethod
    def evidence(self, features: Tensor) -> Tensor:
        """(photographs, rows, columns): how much each patch raises its photograph's grade."""
