"""Integrated Gradients (Sundararajan et al., 2017) of the graph's logit, by node."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from fundusgraph.explanation.encoding import EncodedBatch
from fundusgraph.metrics.analyses import Values
from fundusgraph.models.paragraph import PARAGraph
from fundusgraph.models.paragraph.graph import CATEGORIES, FIRST_CATEGORY, Graph
from fundusgraph.models.paragraph.regions import REGIONS

STEPS = 20


def integrated_gradients(
    model: PARAGraph, graph: Graph, h: Tensor, grades: Tensor, steps: int = STEPS
) -> Tensor:
    """Attributions (nodes, width) along the path from zero to `h`, with edges and gates fixed."""
    total = torch.zeros_like(h)
    for step in range(1, steps + 1):
        point = (h.detach() * step / steps).requires_grad_()
        logits, _ = model.readout(model.reasoning(point, graph), graph)
        total += torch.autograd.grad(logits.gather(1, grades[:, None]).sum(), point)[0]
    return h.detach() * total / steps


def attribution(model: PARAGraph, batches: Iterable[EncodedBatch]) -> Values:
    """Each photograph's `label`, `predicted` grade, and shares of the attribution by node.

    `groups` are the disc, global, category and region nodes, and `types` the category nodes. Each
    sums to 1; `types` is NaN without a category.
    """
    rows = defaultdict(list)
    for batch in batches:
        with torch.no_grad():
            predicted = model.grade_evidence(batch.evidence).fused.argmax(dim=1)
            graph, h = model.first_states(batch.evidence)
        strength = integrated_gradients(model, graph, h, predicted).norm(dim=1, keepdim=True)
        sizes = [*[1] * FIRST_CATEGORY, CATEGORIES, REGIONS]
        scores = graph.upper(strength)[..., 0].split(sizes, dim=1)
        filled = graph.filled[:, : sum(sizes)].split(sizes, dim=1)
        means = [
            s.sum(dim=1) / f.sum(dim=1).clamp_min(1) for s, f in zip(scores, filled, strict=True)
        ]
        for name, values in (("groups", torch.stack(means, dim=1)), ("types", scores[2])):
            rows[name].append(values / values.sum(dim=1, keepdim=True))
        rows["label"].append(batch.labels)
        rows["predicted"].append(predicted)
    return {name: np.asarray(torch.cat(parts).cpu()) for name, parts in rows.items()}
