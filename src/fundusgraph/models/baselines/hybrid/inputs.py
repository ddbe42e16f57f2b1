"""Checking what a model is given, and coping with absent views."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from fundusgraph.core.errors import ConfigError
from fundusgraph.models.base import Batch
from fundusgraph.models.views import PresentViews

STRIDE = 32


def check_size(model: nn.Module, size: int) -> None:
    """Raise unless the picture size is a multiple of the networks' stride."""
    if size % STRIDE:
        raise ConfigError(
            f"{type(model).__name__} cannot take pictures of {size} px. Set the recipe's "
            f"preparation.size to a multiple of {STRIDE}."
        )


def lesion_masks(model: nn.Module, batch: Batch) -> Tensor:
    """The batch's lesion masks, or an error that says how to get them."""
    if batch.masks is None:
        raise ConfigError(
            f"{type(model).__name__} has the setting 'lesions', but is given no lesion masks. "
            "Name 'segmenters' and set 'lesion_masks: true' in its entry."
        )
    return batch.masks


def readable(present: Tensor) -> Tensor:
    """The views that a softmax may weigh: all, for an eye with none, or it would divide by 0."""
    return present | ~present.any(dim=1, keepdim=True)


def shares(present: Tensor) -> Tensor:
    """The weights (eyes, views, 1) of a mean over the views that are present."""
    counted = readable(present)
    return (counted / counted.sum(dim=1, keepdim=True))[..., None]


def run_per_view(
    networks: Iterable[nn.Module], views: PresentViews, *packed: Tensor
) -> list[Tensor]:
    """Run each packed photograph through its view's network, which returns a tensor or a tuple."""
    present = views.present
    view_of = views.pack(torch.arange(present.shape[1], device=present.device).expand_as(present))
    taken, results = [], []
    for view, network in enumerate(networks):
        if len(rows := (view_of == view).nonzero()[:, 0]):
            result = network(*(tensor[rows] for tensor in packed))
            results.append((result,) if isinstance(result, Tensor) else result)
            taken.append(rows)
    order = torch.cat(taken).argsort()
    return [torch.cat(parts)[order] for parts in zip(*results, strict=True)]
