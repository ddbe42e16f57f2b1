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

# For drawing the map of a model that does not limit its lesions.
_MOST_LESIONS = 100
_AT_ONCE = 16


@dataclass(frozen=True)
class MappedEye:
    """One eye's `map` of merged lesions, and the findings (views, ...) that it was made from.

    `without` takes (edits, merged lesions), true for those to remove, to (edits, grades). It is
    None for a model that has no graph of lesions.
    """

    views: Findings
    map: EyeMap
    without: Callable[[Tensor], Tensor] | None


@torch.no_grad()
def map_lesions(model: GradingModel, eye: Batch) -> MappedEye:
    """Merge the lesions of one eye, which must have findings and no absent view."""
    assert eye.host.findings is not None
    graph = model if isinstance(model, EyeGraph | PARAGraph) and model.most_lesions else None
    most = graph.most_lesions if graph else _MOST_LESIONS
    views = with_largest(eye.host.findings.map(lambda tensor: tensor[0]), most)
    if isinstance(graph, EyeGraph):
        whole, mapped = graph.encode(eye)
        return MappedEye(
            views, mapped, lambda removed: _probabilities_without(graph, whole, removed)
        )
    mapped = map_eye(views.map(lambda tensor: tensor[None]), eye.host.present)
    if not graph:
        return MappedEye(views, mapped, None)
    evidence = graph.encoder(eye.images[0], views)

    def without(removed: Tensor) -> Tensor:
        """Remove each lesion from all the views that show it."""
        slots = enumerate(mapped.slot[0])
        each = [
            _probabilities_without(graph, evidence[view : view + 1], removed[:, slot])
            for view, slot in slots
        ]
        return torch.stack(each).mean(dim=0)

    return MappedEye(views, mapped, without)


@torch.no_grad()
def _probabilities_without(
    model: EyeGraph | PARAGraph, evidence: Evidence, removed: Tensor
) -> Tensor:
    """Probabilities (edits, grades) without the lesions in `removed` (edits, slots)."""
    # A view does not show most of the eye's lesions, so most edits leave it as it is.
    distinct, back = (removed & evidence.findings.lesions.present).unique(
        dim=0, return_inverse=True
    )
    answers = []
    for part in distinct.split(_AT_ONCE):
        copies = evidence[back.new_zeros(len(part))]
        edited = copies.edited(present=copies.findings.lesions.present & ~part)
        answers.append(model.grade_evidence(edited).fused.softmax(dim=1))  # type: ignore[arg-type]
    return torch.cat(answers).cpu()[back]
