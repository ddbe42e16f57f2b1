"""Sorting each photograph's lesions into a canonical order."""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from fundusgraph.data.masks import LESIONS
from fundusgraph.models.findings import Findings, Lesions


def take(values: Tensor, index: Tensor) -> Tensor:
    """From (photographs, slots, ...), the slots that `index` (photographs, any) names."""
    return values[torch.arange(len(index), device=index.device)[:, None], index]


def sort_by(*keys: Tensor) -> Tensor:
    """The order of each row by the first key, then by the second, and so on."""
    order = keys[-1].argsort(dim=1, stable=True)
    for key in reversed(keys[:-1]):
        order = order.gather(1, key.gather(1, order).argsort(dim=1, stable=True))
    return order


def largest(lesions: Lesions, most: int) -> tuple[Tensor, Tensor]:
    """The slots of the `most` largest lesions of each type, by type, and which are not padding."""
    order = sort_by(lesions.type, -lesions.area, *lesions.position.unbind(2), lesions.confidence)
    present, kinds = lesions.present.gather(1, order), lesions.type.gather(1, order)
    members = functional.one_hot(kinds, len(LESIONS)) * present[..., None]
    kept = present & ((members.cumsum(dim=1) * members).sum(dim=2) <= most)
    front = (~kept).argsort(dim=1, stable=True)[:, : max(1, int(kept.sum(dim=1).max()))]
    return order.gather(1, front), kept.gather(1, front)


def with_largest(findings: Findings, most: int) -> Findings:
    """Keep only the `most` largest lesions of each type, in the order that `largest` gives."""
    return in_slots(findings, *largest(findings.lesions, most))


def in_slots(findings: Findings, index: Tensor, kept: Tensor) -> Findings:
    """The lesions that `index` (photographs, any) names, of which only the `kept` are present."""
    lesions = findings.lesions.map(lambda tensor: take(tensor, index))
    return replace(findings, lesions=replace(lesions, present=kept))
