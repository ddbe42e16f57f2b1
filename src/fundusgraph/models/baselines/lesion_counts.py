"""A control for the lesion graphs: ordinal regression on how much there is of each lesion."""

from dataclasses import replace

import torch
from torch import nn

from fundusgraph.core.errors import ConfigError
from fundusgraph.models.backbones import build_backbone
from fundusgraph.models.base import Batch, GradingModel, ModelContext, Output
from fundusgraph.models.ordinal import CumulativeLink
from fundusgraph.models.paragraph.graph import AMOUNTS, lesion_amounts, scaled_amounts
from fundusgraph.models.views import PresentViews


class LesionCounts(GradingModel):
    """The severity is linear in each type's log count and log area. No lesion's place is used.

    Given several views, it averages their probabilities, as PARAGraph does.

    Args:
        backbone: Also add a linear score of the backbone's vector for the photograph.
    """

    def __init__(self, context: ModelContext, *, backbone: bool = False) -> None:
        super().__init__(replace(context, views=1))
        self.counts = nn.Linear(AMOUNTS, 1, bias=False)
        # A start at which more disease is worse. From 0, a short run would barely get there.
        nn.init.constant_(self.counts.weight, 0.25)
        self.link = CumulativeLink(context.grades)
        self.backbone = build_backbone(context.backbone, context.size) if backbone else None
        self.score = nn.Linear(self.backbone.width, 1) if self.backbone else None

    def grade(self, batch: Batch) -> Output:
        if batch.findings is None:
            raise ConfigError(
                "LesionCounts needs each photograph's findings. Name 'segmenters' in its entry."
            )
        views = PresentViews.of(batch)
        amounts = scaled_amounts(lesion_amounts(batch.findings.map(views.pack)).sum(dim=1))
        severity, embedding = self.counts(amounts).float(), amounts
        if self.backbone and self.score:
            vector = self.backbone(views.pack(batch.images))
            severity, embedding = severity + self.score(vector), torch.cat([amounts, vector], dim=1)
        logits = self.link(views.unpack(severity)[:, 0, 0])
        return Output.from_logits(logits, views.unpack(embedding)[:, 0])
