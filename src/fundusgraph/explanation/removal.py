"""Grading one eye again without some of the lesions on its map."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from fundusgraph.models import Batch, Findings, GradingModel
from fundusgraph.models.eyegraph import EyeGraph
from fundusgraph.models.eyegraph.mapping import EyeMap, map_eye
from fundusgraph.models.paragraph import PARAGraph
from fundusgraph.models.paragraph.encoder import Evidence
from fundusgraph.models.paragraph.ordering import with_largest

# For drawing the map of a model that has no limit of its own.
_MOST_LESIONS = 100
_AT_ONCE = 16


@dataclass(frozen=True)
class MappedEye:
    """`views` are the findings (views, ...) that went into `map`, which is of this eye alone.

    `without` takes (edits, merged lesions), true for those to remove, to (edits, grades). It is
    None for a model that has no graph of lesions.
    """

    views: Findings
    map: EyeMap
    without: Callable[[Tensor], Tensor] | None


@torch.no_grad()
def map_lesions(model: GradingModel, eye: Batch) -> MappedEye:
    """For one eye that has findings, and no absent view. It is encoded once for any edits."""
    assert eye.findings is not None
    graph = model if isinstance(model, EyeGraph | PARAGraph) and model.most_lesions else None
    most = graph.most_lesions if graph else _MOST_LESIONS
    views = with_largest(eye.findings.map(lambda tensor: tensor[0]), most)
    if isinstance(graph, EyeGraph):
        whole, mapped = graph.encode(eye)
        return MappedEye(views, mapped, lambda removed: _judged(graph, whole, removed))
    mapped = map_eye(views.map(lambda tensor: tensor[None]), eye.present)
    if not graph:
        return MappedEye(views, mapped, None)
    evidence = graph.encoder(eye.images[0], views)

    def without(removed: Tensor) -> Tensor:
        """A lesion that several views show goes from each."""
        slots = enumerate(mapped.slot[0])
        each = [_judged(graph, evidence[view : view + 1], removed[:, own]) for view, own in slots]
        return torch.stack(each).mean(dim=0)

    return MappedEye(views, mapped, without)


@torch.no_grad()
def _judged(model: EyeGraph | PARAGraph, evidence: Evidence, removed: Tensor) -> Tensor:
    # A view does not show most of the eye's lesions, so most edits leave it as it is.
    distinct, back = (removed & evidence.findings.lesions.present).unique(
        dim=0, return_inverse=True
    )
    answers = []
    for part in distinct.split(_AT_ONCE):
        copies = evidence[back.new_zeros(len(part))]
        edited = copies.edited(present=copies.findings.lesions.present & ~part)
        answers.append(model.judge(edited).fused.softmax(dim=1))  # type: ignore[arg-type]
    return torch.cat(answers)[back]
