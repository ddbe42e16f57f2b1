"""Grad-CAM (Selvaraju et al., 2017) for any model, on the last map that its backbone makes."""

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import torch
from torch import Tensor, nn

from fundusgraph.models import Batch, GradingModel
from fundusgraph.training.optimisation import backbones


class GradCam:
    """For a frozen model in eval mode. `example` is one eye, with as many views as the model takes.

    The layer is the last that gives each photograph a square map on which the grade depends. Where
    each view has a backbone of its own, it is that layer of each. Without any, there is no map.
    """

    def __init__(self, model: GradingModel, example: Batch) -> None:
        self._model = model
        parts: list[nn.Module] = [*backbones(model)] or [model]
        names = {layer: name for part in parts for name, layer in part.named_modules()}
        example = replace(example, images=example.images.clone().requires_grad_())
        with torch.enable_grad(), _recording(list(names), detached=False) as calls:
            score = evidence_for(model(example).logits, 1)
        calls = calls if score.requires_grad else []
        outputs = [output for _, output in calls]
        gradients = torch.autograd.grad(score, outputs, allow_unused=True) if calls else ()
        used: Counter[nn.Module] = Counter()
        for (layer, output), gradient in zip(calls, gradients, strict=True):
            used[layer] += len(output) * (gradient is not None and bool(_cells(gradient).any()))
        called = Counter(layer for layer, output in calls for _ in output)
        options = (
            group
            for layer, _ in reversed(calls)
            for group in ([layer], [other for other in called if names[other] == names[layer]])
            if sum(map(used.__getitem__, group)) == example.present.sum()
            and all(used[it] == called[it] for it in group)
        )
        self._layers: list[nn.Module] = next(options, [])

    def maps(self, eye: Batch, grade: int) -> Tensor | None:
        """(present views, side, side): what speaks for this grade or a worse one.

        The eye must have some view, and as many slots as the model takes.
        """
        if not self._layers:
            return None
        with torch.enable_grad(), _recording(self._layers, detached=True) as calls:
            score = evidence_for(self._model(eye).logits, grade)
        outputs = [output for _, output in calls]
        gradients = torch.autograd.grad(score, outputs, materialize_grads=True)
        features, slopes = (torch.cat([*map(_cells, each)]) for each in (outputs, gradients))
        heat = (features.detach() * slopes.mean(dim=(1, 2), keepdim=True)).sum(dim=3).relu()
        # A model may also pass the black pictures of absent views through its backbone.
        return heat if len(heat) == eye.present.sum() else heat[eye.present[0]]


def evidence_for(logits: Tensor, grade: int) -> Tensor:
    """The log odds of `grade` or worse, summed over the eyes."""
    return (logits[:, grade:].logsumexp(dim=1) - logits[:, :grade].logsumexp(dim=1)).sum()


@contextmanager
def _recording(layers: list[nn.Module], detached: bool) -> Iterator[list[tuple[nn.Module, Tensor]]]:
    """Each map that these layers make, in order."""
    calls = []

    def record(layer: nn.Module, _: object, output: object) -> Tensor | None:
        if not (isinstance(output, Tensor) and _is_map(output)):
            return None
        # Cutting the graph here spares the backward pass the layers below. Otherwise a copy tells
        # the output from an input that is passed on as it is, and has other uses too.
        output = output.detach().requires_grad_() if detached else output.clone()
        if output.requires_grad:
            calls.append((layer, output))
        return output.clone()  # The next layer may work in place.

    with ExitStack() as hooks:
        for layer in layers:
            hooks.callback(layer.register_forward_hook(record).remove)
        yield calls


def _is_map(tensor: Tensor) -> bool:
    if tensor.ndim == 3:  # Tokens, perhaps after a class token.
        side = math.isqrt(tensor.shape[1])
        return side > 1 and tensor.shape[1] - side**2 < 2
    return tensor.ndim == 4 and tensor.shape[2] > 1 and tensor.shape[2] in tensor.shape[1::2]


def _cells(tensor: Tensor) -> Tensor:
    """(photographs, side, side, channels), from tokens or from a map in either layout."""
    if tensor.ndim == 3:
        side = math.isqrt(tensor.shape[1])
        return tensor[:, -(side**2) :].unflatten(1, (side, side))
    return tensor.permute(0, 2, 3, 1) if tensor.shape[2] == tensor.shape[3] else tensor
