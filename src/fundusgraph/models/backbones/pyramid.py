"""Four small stages that learn on top of a frozen vision transformer."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from fundusgraph.core.errors import ConfigError
from fundusgraph.models.backbones.base import PYRAMID_ENCODER, Features, StagedBackbone
from fundusgraph.models.backbones.patches import PatchEncoder, on_retina
from fundusgraph.study.recipe import BackboneSpec


class Stage(nn.Module):
    """One stage of the pyramid. It max-pools, so that a small lesion is not averaged away."""

    def __init__(self, inputs: int, outputs: int, halve: bool) -> None:
        super().__init__()
        self.halve = nn.MaxPool2d(2, ceil_mode=True) if halve else nn.Identity()
        self.widen = nn.Sequential(
            nn.Conv2d(inputs, outputs, 1, bias=False), nn.BatchNorm2d(outputs)
        )
        self.mix = nn.Sequential(
            nn.Conv2d(outputs, outputs, 3, padding=1, groups=outputs, bias=False),
            nn.BatchNorm2d(outputs),
        )
        # A stage starts by looking at each cell alone, and learns what the neighbours add.
        nn.init.zeros_(self.mix[1].get_parameter("weight"))

    def forward(self, maps: Tensor) -> Tensor:
        maps = self.widen(self.halve(maps))
        return functional.relu(maps + self.mix(maps))


class PatchPyramid(StagedBackbone):
    """A backbone whose stem is a frozen transformer, and whose later stages halve the grid.

    With the recipe's `cached_copies` the transformer sees each photograph once in a whole study,
    so a model trains at a size at which lesions exist, in about a minute on one core.

    Args:
        encoder: The timm name of a plain vision transformer. `spec.weights` are its weights.
        layers: The transformer's blocks whose outputs are joined, counted from 1.
        widths: The channels of the four stages.
        dropout: The share of the transformer's channels that a training step leaves out.
    """

    cam_layer = last_block = "stages.3"
    spread: Tensor

    def __init__(
        self,
        spec: BackboneSpec,
        size: int,
        encoder: str = PYRAMID_ENCODER,
        layers: Sequence[int] = (5, 8),
        widths: Sequence[int] = (48, 48, 64, 64),
        dropout: float = 0.1,
        **options: object,
    ) -> None:
        if len(widths) != 4:
            raise ConfigError(f"The backbone '{spec.name}' has four stages. Give it four 'widths'.")
        frozen = PatchEncoder(replace(spec, name=encoder, options=options), size, layers)
        super().__init__(frozen.mean.flatten().tolist(), frozen.std.flatten().tolist())
        self.encoder, self.dropout = frozen, dropout
        self.channels, self.width = tuple(widths), 2 * widths[-1]
        self.map_width = widths[-1]
        # Each channel's standard deviation. It is zero until the first batch of training sets it.
        self.register_buffer("spread", torch.zeros(frozen.width))
        # Whether it is known to be set, as asking a GPU at each step would make the host wait.
        self._has_spread = False
        self.register_load_state_dict_post_hook(_forget_spread)  # type: ignore[no-untyped-call]
        self.project = nn.Linear(frozen.width, widths[0], bias=False)
        self.norm = nn.BatchNorm2d(widths[0])
        self.stages = nn.ModuleList(
            Stage(inputs, outputs, halve=index > 0)
            for index, (inputs, outputs) in enumerate(pairwise((widths[0], *widths)))
        )

    def stem(self, images: Tensor) -> Features:
        patches = self.encoder.patches(images)
        retina = on_retina(patches)
        if self.training and not self._has_spread:
            if not self.spread.any() and retina.sum() > 1:
                self.spread.copy_(patches[retina].float().std(dim=0))
            self._has_spread = bool(self.spread.any())
        # Scaling and dropping the weights does the same as for the patches, at far less cost.
        kept = functional.dropout(torch.ones_like(self.spread), self.dropout, self.training)
        weight = self.project.weight * kept / torch.where(self.spread > 0, self.spread, 1)
        # By way of float32, as a CPU turns float16 into bfloat16 ten times more slowly. One
        # photograph at a time stays in its cache.
        cells = torch.stack(
            [functional.linear(photograph.float(), weight) for photograph in patches]
        )
        retina = retina[..., None]
        # What a photograph's patches share is mostly its camera and its light.
        mean = cells.sum(dim=(1, 2), keepdim=True) / retina.sum((1, 2), keepdim=True).clamp_min(1)
        cells = (cells - mean) * retina
        return Features.from_map(functional.relu(self.norm(cells.permute(0, 3, 1, 2))))

    def stage(self, index: int, features: Features) -> Features:
        return Features.from_map(self.stages[index](features.to_map()))

    def pool(self, features: Features) -> Tensor:
        return torch.cat([features.tokens.mean(dim=1), features.tokens.amax(dim=1)], dim=1)

    def last_map(self, images: Tensor) -> Tensor:
        """The last stage's map, (n, map_width, height, width)."""
        return self.last_features(images).to_map()

    def stem_width(self, size: int) -> int:
        return self.channels[0]


def _forget_spread(pyramid: PatchPyramid, _keys: object) -> None:
    pyramid._has_spread = False
