"""Augmentation of a whole batch on its device: an affine warp, colour jitter and mixup.

Random values are drawn on the CPU, so that they can go up with the batch in one transfer.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

from fundusgraph.core.errors import ConfigError
from fundusgraph.models import Batch
from fundusgraph.models.base import HostCopy
from fundusgraph.models.transfer import upload
from fundusgraph.study.recipe import Augmentation

_LUMA = (0.299, 0.587, 0.114)
# A blurred picture's sigma, in pixels, lies between these.
_SIGMAS = (0.5, 1.5)


@dataclass(frozen=True)
class Warp:
    """A random affine transform for each photograph: flip, rotation, zoom and shift.

    The result at `point` is sampled from the input at `matrix @ point + offset`.

    Points are (x, y), and run from -1 to 1 across the picture.

    Shapes:
        matrix: (photographs, 2, 2)
        offset: (photographs, 2)
    """

    matrix: Tensor
    offset: Tensor

    @classmethod
    def draw(
        cls, eyes: int, views: int, settings: Augmentation, generator: torch.Generator
    ) -> Self:
        """Draw a transform for each view. The views of an eye share their flips.

        With `one_warp` they share the whole transform, and so keep their relative direction and
        scale.
        """
        if settings.one_warp and views > 1:
            shared = cls.draw(eyes, 1, settings, generator)
            return cls(
                *(
                    tensor.repeat_interleave(views, dim=0)
                    for tensor in (shared.matrix, shared.offset)
                )
            )
        count = eyes * views
        flipped = torch.rand(eyes, 2, generator=generator) < (0.5 if settings.flip else 0)
        signs = (1 - 2 * flipped).repeat_interleave(views, dim=0)[..., None]
        angle = _jitter(math.radians(settings.rotation), generator, count, 1, 1)
        cos, sin = angle.cos(), angle.sin()
        turn = torch.cat([cos, -sin, sin, cos], dim=2).view(-1, 2, 2)
        matrix = signs * turn / (1 + _jitter(settings.zoom, generator, count, 1, 1))
        if not settings.shift:
            return cls(matrix, torch.zeros(count, 2))
        return cls(matrix, _jitter(2 * settings.shift, generator, count, 2))

    def apply(self, images: Tensor) -> Tensor:
        """Warp images (photographs, size, size, channels) to floats, padding with black."""
        size, matrix, offset = images.shape[1], self.matrix, self.offset
        # An affine grid is a sum of a row and a column, which is cheaper than `affine_grid`.
        axis = (2 * torch.arange(size, device=images.device) + 1) / size - 1
        across, down = axis * matrix[..., :1] + offset[..., None], axis * matrix[..., 1:]
        # With x and y in planes of their own, both the sum and the sampling are vectorised.
        grid = (down[..., None] + across[:, :, None]).permute(0, 2, 3, 1)
        planes = images.float().permute(0, 3, 1, 2)
        return functional.grid_sample(planes, grid, align_corners=False).permute(0, 2, 3, 1)

    def inverse(self) -> Tensor:
        """Matrices (photographs, 2, 3) that take a point (x, y, 1) to its warped position.

        Both positions run from 0 to 1 across the picture.
        """
        linear = torch.linalg.inv(self.matrix)
        shift = 0.5 - linear @ (1 + self.offset[..., None]) / 2
        return torch.cat([linear, shift], dim=2)


@dataclass(frozen=True)
class ColourJitter:
    """Random changes of each photograph's colour, contrast, noise and blur.

    A change that the recipe does not ask for is None.

    Shapes:
        matrix:          (photographs, 3, 3)
        contrast, noise: (photographs, 1, 1, 1)
        blurred, sigmas: (blurred photographs,); the first holds their indices
    """

    matrix: Tensor
    contrast: Tensor | None
    noise: Tensor | None
    noise_seed: int
    blurred: Tensor
    sigmas: Tensor

    @classmethod
    def draw(cls, count: int, settings: Augmentation, generator: torch.Generator) -> Self:
        matrix = _colour_matrix(count, settings, generator)
        contrast, noise, seed, blurred = None, None, 0, torch.arange(0)
        if settings.contrast:
            contrast = _jitter(settings.contrast, generator, count, 1, 1, 1)
        if settings.noise:
            noise = settings.noise * torch.rand(count, 1, 1, 1, generator=generator) ** 2
            seed = int(torch.randint(2**31, (), generator=generator))
        if settings.blur:
            blurred = (torch.rand(count, generator=generator) < settings.blur).nonzero()[:, 0]
        sigmas = torch.empty(len(blurred)).uniform_(*_SIGMAS, generator=generator)
        return cls(matrix, contrast, noise, seed, blurred, sigmas)

    def apply(self, images: Tensor) -> Tensor:
        """Change floats (photographs, height, width, 3), and divide them by 255.

        Black stays black, but for blur at its edge.
        """
        result = (images.flatten(1, 2) @ self.matrix).view(images.shape)
        if self.contrast is not None or self.noise is not None:
            lit = images.ne(0).any(dim=3, keepdim=True)
        if self.contrast is not None:
            area = lit.sum(dim=(1, 2), keepdim=True).clamp_min(1)
            result += lit * self.contrast * (result - result.sum(dim=(1, 2), keepdim=True) / area)
        if self.noise is not None:
            generator = torch.Generator(images.device).manual_seed(self.noise_seed)
            grain = torch.randn(result.shape, generator=generator, device=images.device)
            result += lit * self.noise * grain
        if len(self.blurred):
            result[self.blurred] = _blurred(result[self.blurred], self.sigmas)
        return result


@dataclass(frozen=True)
class Transform:
    """One draw of a batch's augmentation. Upload it to the images' device before it is applied."""

    warp: Warp
    colours: ColourJitter

    @classmethod
    def draw(
        cls, eyes: int, views: int, settings: Augmentation, generator: torch.Generator
    ) -> Self:
        warp = Warp.draw(eyes, views, settings, generator)
        return cls(warp, ColourJitter.draw(eyes * views, settings, generator))

    def apply(self, images: Tensor) -> Tensor:
        """From levels up to 255, (eyes, views, size, size, 3), to floats in [0, 1]."""
        warped = self.warp.apply(images.flatten(0, 1))
        return self.colours.apply(warped).clamp_(0, 1).view(images.shape)


def augment(
    images: Tensor, settings: Augmentation, generator: torch.Generator, warp: Warp | None = None
) -> Tensor:
    """Warp and colour-jitter uint8 images (eyes, views, size, size, 3), giving floats in [0, 1]."""
    eyes, views = images.shape[:2]
    warp = warp or Warp.draw(eyes, views, settings, generator)
    transform = Transform(warp, ColourJitter.draw(eyes * views, settings, generator))
    return upload(transform, images.device).apply(images)


def _jitter(limit: float, generator: torch.Generator, *shape: int) -> Tensor:
    """Uniform random values between -limit and limit."""
    return (2 * torch.rand(*shape, generator=generator) - 1) * limit


def _colour_matrix(count: int, settings: Augmentation, generator: torch.Generator) -> Tensor:
    """A random 3 x 3 matrix for each picture: saturation, brightness, hue and tint, over 255."""
    saturation = 1 + _jitter(settings.saturation, generator, count, 1, 1)
    matrix = saturation * torch.eye(3) + (1 - saturation) * torch.tensor(_LUMA)[:, None]
    matrix = matrix * (1 + _jitter(settings.brightness, generator, count, 1, 1)) / 255
    if settings.hue:  # A turn about the grey axis.
        angle = _jitter(2 * math.pi * settings.hue, generator, count, 1, 1)
        cross = (torch.eye(3).roll(1, 0) - torch.eye(3).roll(1, 1)) / math.sqrt(3)
        matrix = matrix @ (angle.cos() * torch.eye(3) + angle.sin() * cross + (1 - angle.cos()) / 3)
    if settings.tint:
        matrix = matrix * (1 + _jitter(settings.tint, generator, count, 1, 3))
    return matrix


def _blurred(images: Tensor, sigmas: Tensor) -> Tensor:
    """Gaussian blur, with a separate sigma for each picture."""
    reach = math.ceil(2 * _SIGMAS[1])
    steps = torch.arange(-reach, reach + 1, device=images.device)
    kernel = (-((steps / sigmas[:, None]) ** 2) / 2).softmax(dim=1).repeat_interleave(3, dim=0)
    planes = images.permute(0, 3, 1, 2).flatten(0, 1)[None]
    planes = functional.pad(planes, [reach] * 4, mode="replicate")
    for weight in (kernel[:, None, None, :], kernel[:, None, :, None]):
        planes = functional.conv2d(planes, weight, groups=len(kernel))
    return planes[0].unflatten(0, (-1, 3)).permute(0, 2, 3, 1)


@dataclass(frozen=True)
class Mixup:
    """One draw of mixup (Zhang et al., 2018), which trains on blends of two eyes.

    In all its views, eye i becomes `weight` times itself plus the rest of eye `partners[i]`.
    """

    partners: Tensor
    weight: float

    @classmethod
    def draw(cls, present: Tensor, beta: float) -> Self:
        """Pair the eyes at random. The weight is max(l, 1 - l) for l ~ Beta(beta, beta).

        Partners have the same views, so that no photograph is blended with a blank. `present` and
        the result are on the CPU.
        """
        if not beta:
            return cls(torch.arange(len(present)), 1.0)
        kinds = present.unique(dim=0, return_inverse=True)[1]
        shuffled = torch.randperm(len(kinds))
        partners = torch.empty_like(shuffled)
        partners[kinds.argsort(stable=True)] = shuffled[kinds[shuffled].argsort(stable=True)]
        drawn = float(torch.distributions.Beta(float(beta), float(beta)).sample())
        return cls(partners, max(drawn, 1 - drawn))

    def blend(self, by_eye: Tensor) -> Tensor:
        """Blend any tensor whose first axis is the eyes."""
        return by_eye.lerp(by_eye[self.partners], 1 - self.weight)

    def apply(self, batch: Batch) -> Batch:
        """Blend the batch's pictures and masks. Labels are unchanged, and findings are dropped."""
        if batch.findings is not None and batch.masks is None:
            raise ConfigError(
                "The recipe's mixup blends pictures, but this model reads findings, which cannot "
                "be blended. Set mixup to 0 in its recipe."
            )
        masks = None if batch.masks is None else self.blend(batch.masks)
        blended = replace(batch, images=self.blend(batch.images), masks=masks, findings=None)
        return blended.with_host(HostCopy(batch.host.present))
