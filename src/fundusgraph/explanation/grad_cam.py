"""Grad-CAM (Selvaraju et al., 2017) for any model, on the last map that its backbone makes."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import torch
from torch import Tensor, nn

from fundusgraph.models import Batch, GradingModel
from fundusgraph.training.optimisation import backbones


class GradCam:
    """For a frozen model in eval mode. `example` is one eye, with as many views as the model takes.

    The layer is the last that gives each photograph a square map on which the grade depends. A
    model that has none, as when it joins its views before its backbone, gives no maps.
    """

    def __init__(self, model: GradingModel, example: Batch) -> None:
        self._model = model
        parts: list[nn.Module] = [*backbones(model)] or [model]
        layers = dict.fromkeys(layer for part in parts for layer in part.modules())
        example = replace(example, images=example.images.clone().requires_grad_())
        with torch.enable_grad(), _recording(list(layers), detached=False) as outputs:
            score = evidence_for(model(example).logits, 1)
        whole = {
            it: own for it, own in outputs.items() if _photographs(own) == example.present.sum()
        }
        tensors = [tensor for own in whole.values() for tensor in own]
        found = torch.autograd.grad(score, tensors, allow_unused=True) if tensors else ()
        gradients = iter(found)
        self._layer: nn.Module | None = None
        for layer, own in whole.items():
            if all([(it := next(gradients)) is not None and bool(_cells(it).any()) for _ in own]):  # noqa: C419
                self._layer = layer

    def maps(self, eye: Batch, grade: int) -> Tensor | None:
        """(present views, side, side): what speaks for this grade or a worse one.

        The eye must have some view, and no more slots than the model takes.
        """
        if self._layer is None:
            return None
        with torch.enable_grad(), _recording([self._layer], detached=True) as outputs:
            score = evidence_for(self._model(eye).logits, grade)
        own = outputs[self._layer]
        gradients = torch.autograd.grad(score, own, allow_unused=True, materialize_grads=True)
        features, slopes = (torch.cat([*map(_cells, each)]) for each in (own, gradients))
        heat = (features.detach() * slopes.mean(dim=(1, 2), keepdim=True)).sum(dim=3).relu()
        # Some models also pass the black pictures of absent views through their backbone.
        return (
            heat if len(heat) == eye.present.sum() else heat[: eye.present.shape[1]][eye.present[0]]
        )


def evidence_for(logits: Tensor, grade: int) -> Tensor:
    """The log odds of `grade` or worse, summed over the eyes."""
    return (logits[:, grade:].logsumexp(dim=1) - logits[:, :grade].logsumexp(dim=1)).sum()


@contextmanager
def _recording(layers: list[nn.Module], detached: bool) -> Iterator[dict[nn.Module, list[Tensor]]]:
    """Each layer's maps, with the layers in the order in which they last finished."""
    outputs: dict[nn.Module, list[Tensor]] = {}

    def record(layer: nn.Module, _: object, output: object) -> Tensor | None:
        if not (isinstance(output, Tensor) and _is_map(output)):
            return None
        # Cutting the graph here spares the backward pass the layers below.
        output = output.detach().requires_grad_() if detached else output
        if output.requires_grad:
            outputs[layer] = [*outputs.pop(layer, []), output]
        return output.clone()  # The next layer may work in place.

    with ExitStack() as hooks:
        for layer in layers:
            hooks.callback(layer.register_forward_hook(record).remove)
        yield outputs


def _photographs(outputs: list[Tensor]) -> int:
    return sum(map(len, outputs))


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
