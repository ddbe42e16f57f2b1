"""The simplest multi-view baseline: concatenating the views' features."""

from torch import nn

from fundusgraph.models.backbones import build_backbone
from fundusgraph.models.base import Batch, GradingModel, ModelContext, Output
from fundusgraph.models.views import PresentViews


class ViewConcat(GradingModel):
    """One encoder for all views, and a linear head on their joined vectors."""

    def __init__(self, context: ModelContext) -> None:
        super().__init__(context)
        self.backbone = build_backbone(context.backbone, context.size)
        self.head = nn.Linear(context.views * self.backbone.width, context.grades)

    def grade(self, batch: Batch) -> Output:
        views = PresentViews.of(batch)
        embedding = views.unpack(self.backbone(views.pack(batch.images))).flatten(1)
        return Output.from_logits(self.head(embedding), embedding)
