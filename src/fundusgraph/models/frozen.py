"""Models that look for lesions in each patch of a frozen transformer."""

from abc import abstractmethod
from collections.abc import Sequence

from torch import Tensor

from fundusgraph.models.backbones.patches import PatchEncoder
from fundusgraph.models.base import Batch, GradingModel, ModelContext
from fundusgraph.models.views import PresentViews


class FrozenModel(GradingModel):
    """Lesion masks can train it, and the page shows its own map of evidence."""

    def __init__(self, context: ModelContext, layers: Sequence[int]) -> None:
        super().__init__(context)
        self.encoder = PatchEncoder(context.backbone, context.size, layers)

    def features(self, batch: Batch) -> Tensor:
        """Of the views that are present, as (photographs, rows, columns, width)."""
        return self.encoder.patches(PresentViews(batch.present).pack(batch.images))

    @abstractmethod
    def lesion_logits(self, features: Tensor) -> Tensor:
        """(photographs, rows, columns, heads, lesion types), which `lesion_weight` trains."""

    @abstractmethod
    def evidence(self, features: Tensor) -> Tensor:
        """(photographs, rows, columns): how much each patch raises its photograph's grade."""
