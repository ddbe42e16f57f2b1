"""Maps of the tokens that MVGFDR assigns to its high-frequency nodes, for one test eye."""

import math

import numpy as np
import torch

from fundusgraph.data.cache import ABSENT
from fundusgraph.data.eyes import Eyes
from fundusgraph.metrics.analyses import Values
from fundusgraph.models.mvgfdr import MVGFDR
from fundusgraph.training.batches import evaluation_batches


@torch.no_grad()
def high_node_maps(model: MVGFDR, eyes: Eyes) -> Values:
    """The share of each token that is assigned to the high nodes: the sum of their q (eq. 7).

    The eye is the first of the worst grade among those with the most views, whatever the model
    makes of it.

    Shapes:
        stage1 to stage4: (views present, height, width)
        views:            (views present,), which count from 0
    """
    shown = (eyes.rows != ABSENT).sum(axis=1)
    eye = int(np.argmax(shown * (eyes.labels.max() + 1) + eyes.labels))
    alone = eyes.take(np.array([eye]))
    (batch,) = evaluation_batches(alone, 1, next(model.parameters()).device)

    assignments = []
    hooks = [
        graph.register_forward_hook(lambda _, __, result: assignments.append(result.assignment))
        for graph in model.graphs
    ]
    try:
        predicted = model.eval()(batch).probabilities.argmax()
    finally:
        for hook in hooks:
            hook.remove()

    high = model.high.stop - model.high.start
    values: Values = {
        "eye": np.array(eye),
        "label": eyes.labels[eye],
        "predicted": predicted.cpu().numpy(),
        "views": np.flatnonzero(eyes.rows[eye] != ABSENT),
        "even_share": np.array(high / model.high.stop),
    }
    for stage, q in enumerate(assignments, 1):
        side = math.isqrt(q.shape[1])  # Less any class token, which comes first.
        shares = q[:, -side * side :, -high:].sum(dim=2).unflatten(1, (side, side))
        values[f"stage{stage}"] = shares.float().cpu().numpy()
    return values
