"""Models that look for lesions in each patch of a frozen transformer."""

from abc import abstractmethod
from collections.abc import Sequence

from torch import Tensor

from fundusgraph.models.backbones.patches import PatchEncoder
from fundusgraph.models.base import Batch, GradingModel, ModelContext
from fundusgraph.models.views import PresentViews


class FrozenModel(GradingModel):
    """The base class of models on a frozen transformer's patches.

    Lesion masks can supervise such a model, and the page of grades shows its `evidence` map.
    """

    def __init__(self, context: ModelContext, layers: Sequence[int]) -> None:
        super().__init__(context)
        self.encoder = PatchEncoder(context.backbone, context.size, layers)

    def features(self, batch: Batch) -> Tensor:
        """The present views' patch features, (photographs, rows, columns, width)."""
        return self.encoder.patches(PresentViews.of(batch).pack(batch.images))

    @abstractmethod
    def lesion_logits(self, features: Tensor) -> Tensor:
        """Logits (photographs, rows, columns, heads, lesion types), trained by `lesion_weight`."""

    @abstractmethod
    def evidence(self, features: Tensor) -> Tensor:
        """How much each patch raises its photograph's grade, as (photographs, rows, columns)."""
