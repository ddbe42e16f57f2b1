"""CABNet (He et al., TMI 2021): attention over channels, places and grades, on a CNN's last map."""

from dataclasses import replace

from timm.layers import SEModule
from torch import Tensor, nn

from fundusgraph.models.backbones import build_map_backbone
from fundusgraph.models.base import Batch, GradingModel, ModelContext, Output
from fundusgraph.models.views import PresentViews

_MAPS_PER_GRADE = 5


class GlobalAttention(nn.Module):
    """X1 = X sigmoid(W2 ReLU(W1 mean over places of X)); X2 = X1 sigmoid(mean over channels of X1).

    Maps are (images, C, height, width), in and out.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.channels = SEModule(channels, rd_channels=channels)

    def forward(self, maps: Tensor) -> Tensor:
        maps = self.channels(maps)
        return maps * maps.mean(dim=1, keepdim=True).sigmoid()


class CategoryAttention(nn.Module):
    """X times the mean over grades of S_c F_c.

    Each grade has a few maps of its own. F_c is their mean, and S_c the mean of their maxima.
    """

    def __init__(self, channels: int, grades: int) -> None:
        super().__init__()
        width = grades * _MAPS_PER_GRADE
        norm = nn.BatchNorm2d(width)
        # From the authors' 0, all maps of a photograph can die at once, and with them its gradient.
        nn.init.ones_(norm.bias)
        self.detect = nn.Sequential(nn.Conv2d(channels, width, 1), norm, nn.ReLU())

    def forward(self, maps: Tensor) -> Tensor:
        by_grade = self.detect(maps).unflatten(1, (-1, _MAPS_PER_GRADE))
        scores = by_grade.amax(dim=(3, 4), keepdim=True).mean(dim=2)
        return maps * (scores * by_grade.mean(dim=2)).mean(dim=1, keepdim=True)


class CABNet(GradingModel):
    """CABNet, for one photograph. Given several views, it averages their probabilities."""

    def __init__(self, context: ModelContext) -> None:
        super().__init__(replace(context, views=1))
        self.backbone = build_map_backbone(context.backbone, context.size)
        width = self.backbone.map_width
        self.attend = nn.Sequential(
            GlobalAttention(width), CategoryAttention(width, context.grades)
        )
        self.head = nn.Linear(width, context.grades)

    def grade(self, batch: Batch) -> Output:
        views = PresentViews.of(batch)
        maps = self.attend(self.backbone.last_map(views.pack(batch.images)))
        embedding = views.unpack(maps.mean(dim=(2, 3)))[:, 0]
        return Output.from_logits(self.head(embedding), embedding)
