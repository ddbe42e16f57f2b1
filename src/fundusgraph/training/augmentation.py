"""Augmentation of a whole batch at once, on its device: one warp and one colour matrix."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from fundusgraph.study.specs import Augmentation

_LUMA = (0.299, 0.587, 0.114)


def augment(images: Tensor, settings: Augmentation, generator: torch.Generator) -> Tensor:
    """From uint8 (eyes, views, size, size, 3) to floats from 0 to 1 in the same shape.

    All views of an eye share their flips, so that they still show one eye. Black stays black.
    """
    eyes, views, size = images.shape[:3]

    def jitter(limit: float) -> Tensor:
        return (2 * torch.rand(eyes * views, 1, 1, generator=generator) - 1) * limit

    flipped = torch.rand(eyes, 2, generator=generator) < (0.5 if settings.flip else 0)
    signs = (1 - 2 * flipped).repeat_interleave(views, dim=0)[..., None]
    angle = jitter(math.radians(settings.rotation))
    cos, sin = angle.cos(), angle.sin()
    turn = torch.cat([cos, -sin, sin, cos], dim=2).view(-1, 2, 2)
    warp = (signs * turn / (1 + jitter(settings.zoom))).to(images.device)

    saturation = 1 + jitter(settings.saturation)
    tint = saturation * torch.eye(3) + (1 - saturation) * torch.tensor(_LUMA)[:, None]
    colour = (tint * (1 + jitter(settings.brightness)) / 255).to(images.device)

    # An affine grid is a sum of a row and a column, which is cheaper than `affine_grid`'s product.
    axis = (2 * torch.arange(size, device=images.device) + 1) / size - 1
    across = (axis[:, None] * warp[:, None, :, 0]).flatten(1)
    down = (axis[:, None] * warp[:, None, :, 1]).repeat(1, 1, size)
    grid = down.add_(across[:, None]).view(-1, size, size, 2)
    planes = images.flatten(0, 1).float().permute(0, 3, 1, 2)
    warped = functional.grid_sample(planes, grid, align_corners=False)
    return (warped.flatten(2).transpose(1, 2) @ colour).clamp_(0, 1).view(images.shape)
