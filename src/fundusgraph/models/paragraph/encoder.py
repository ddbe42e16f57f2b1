"""The anatomy-aware encoder, and the evidence that it hands to the graph."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from fundusgraph.models.backbones import Features, StagedBackbone
from fundusgraph.models.findings import Findings
from fundusgraph.models.layers import TokenLinear
from fundusgraph.models.paragraph.frame import DiscFrame
from fundusgraph.models.paragraph.ordering import take
from fundusgraph.models.transfer import upload

_BIAS_WIDTH = 64


@dataclass(frozen=True)
class Evidence:
    """Encoded photographs: all that the graph needs. Editing them needs no second encoding.

    The findings are on the CPU, where the graph is built, and the vectors on the model's device.

    Shapes:
        lesions: (photographs, slots, width), in the order of `findings.lesions`
        disc:    (photographs, width)
        image:   (photographs, the backbone's width)
    """

    findings: Findings
    lesions: Tensor
    disc: Tensor
    image: Tensor

    def __len__(self) -> int:
        return len(self.image)

    def __getitem__(self, photographs: Tensor | slice) -> Self:
        findings = self.findings.map(lambda tensor: tensor[photographs])
        vectors = (tensor[photographs] for tensor in (self.lesions, self.disc, self.image))
        return type(self)(findings, *vectors)

    def slots(self, index: Tensor) -> Self:
        """Select the lesions that `index` (photographs, slots) names, repeats and all."""
        lesions = self.findings.lesions.map(lambda tensor: take(tensor, index))
        findings = replace(self.findings, lesions=lesions)
        return replace(self, findings=findings, lesions=take(self.lesions, index))

    def edited(self, **changes: Tensor) -> Self:
        """Replace fields of `Lesions`. A position must not change, as its vector is fixed."""
        lesions = replace(self.findings.lesions, **changes)
        return replace(self, findings=replace(self.findings, lesions=lesions))


class PositionBias(nn.Module):
    """Adds MLP(r, v / r, u / r) of each token's centre to it. It starts at zero."""

    def __init__(self, width: int) -> None:
        super().__init__()
        last = TokenLinear(_BIAS_WIDTH, width)
        nn.init.zeros_(last.weight)
        nn.init.zeros_(last.bias)
        self.mlp = nn.Sequential(TokenLinear(3, _BIAS_WIDTH), nn.GELU(), last)

    def forward(self, features: Features, frame: DiscFrame) -> Features:
        y, x = ((torch.arange(n, device=frame.origin.device) + 0.5) / n for n in features.grid)
        place = frame.locate(torch.cartesian_prod(y, x).flip(1)[None])
        r = place.norm(dim=2, keepdim=True)
        polar = torch.cat([r, place.flip(2) / r.clamp_min(1e-6)], dim=2)
        bias = self.mlp(polar)
        if extra := features.tokens.shape[1] - bias.shape[1]:  # A class token has no place.
            bias = functional.pad(bias, (0, 0, extra, 0))
        return Features(features.tokens + bias, features.grid)


class AnatomyAwareEncoder(nn.Module):
    """A backbone whose last three stages are sampled at the disc and at each lesion."""

    def __init__(self, backbone: StagedBackbone, size: int, width: int, biased: bool) -> None:
        super().__init__()
        self.backbone = backbone
        self.position_bias = PositionBias(backbone.stem_width(size)) if biased else None
        self.project = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(channels, width, 1, bias=False), nn.BatchNorm2d(width), nn.ReLU(True)
            )
            for channels in backbone.channels[1:]
        )
        self.fuse = nn.Sequential(
            nn.Linear(len(self.project) * width, width), nn.LayerNorm(width), nn.ReLU()
        )

    def forward(self, images: Tensor, findings: Findings) -> Evidence:
        findings = findings.map(Tensor.cpu)
        frame = DiscFrame.of(findings)
        points = torch.cat([frame.origin[:, None], findings.lesions.position], dim=1)
        frame, points = upload((frame, points), images.device)
        features = self.backbone.stem(images)
        if self.position_bias:
            features = self.position_bias(features, frame)
        features = self.backbone.stage(0, features)
        samples = []
        for stage, project in enumerate(self.project, 1):
            features = self.backbone.stage(stage, features)
            samples.append(sample(project(features.to_map()), points))
        vectors = self.fuse(torch.cat(samples, dim=2))
        return Evidence(findings, vectors[:, 1:], vectors[:, 0], self.backbone.pool(features))


def sample(maps: Tensor, points: Tensor) -> Tensor:
    """Bilinear samples (n, points, channels) of maps (n, channels, height, width).

    This is `grid_sample` at 2 * point - 1 with `align_corners`. Reading four rows of the
    channels-last map spares that function's copies of the whole, and keeps points in float32.
    """
    count, _, height, width = maps.shape
    corner = torch.arange(4, device=points.device)
    x, y = points.clamp(0, 1).unbind(2)
    place = torch.stack([x * (width - 1), y * (height - 1)], dim=2)[:, :, None]
    cells = place.floor() + torch.stack([corner % 2, corner // 2], dim=1)
    weights = (1 - (place - cells).abs()).prod(dim=3, keepdim=True)
    x, y = cells.long().unbind(3)
    x, y = x.clamp_max(width - 1), y.clamp_max(height - 1)
    first = torch.arange(count, device=maps.device)[:, None, None] * height
    rows = functional.embedding((first + y) * width + x, maps.permute(0, 2, 3, 1).flatten(0, 2))
    return (rows * weights).sum(dim=2)
