"""Grad-CAM (Selvaraju et al., 2017), on the layers that a model names in `cam_layers`."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor, nn

from fundusgraph.models import Batch, GradingModel


class GradCam:
    """Computes Grad-CAM heat maps for a frozen model in eval mode."""

    def __init__(self, model: GradingModel) -> None:
        self._model, self._layers = model, model.cam_layers()

    def maps(self, eye: Batch, grade: int) -> Tensor | None:
        """Heat maps (present views, side, side) of the evidence for `grade` or a worse one.

        `eye` is a batch of one eye, with as many view slots as the model takes and at least one
        view. The result is None if the model's layers do not give a map for each photograph.
        """
        with torch.enable_grad(), _recording(self._layers) as outputs:
            score = log_odds(self._model(eye).logits, grade)
        present = eye.present[0]
        photographs = int(present.sum())
        if not score.requires_grad or sum(map(len, outputs)) < photographs:
            return None
        gradients = torch.autograd.grad(score, outputs, materialize_grads=True)
        features, slopes = (torch.cat([*map(_cells, tensors)]) for tensors in (outputs, gradients))
        heat = (features.detach() * slopes.mean(dim=(1, 2), keepdim=True)).sum(dim=3).relu()
        # A model may also pass the black pictures of absent views through its backbone.
        return heat[present] if len(heat) == len(present) else heat[-photographs:]


def log_odds(logits: Tensor, grade: int) -> Tensor:
    """The log odds of `grade` or worse, summed over the eyes."""
    return (logits[:, grade:].logsumexp(dim=1) - logits[:, :grade].logsumexp(dim=1)).sum()


@contextmanager
def _recording(layers: list[nn.Module]) -> Iterator[list[Tensor]]:
    """Collect the outputs of these layers, in order, as leaves that gradients can be taken at."""
    outputs = []

    def record(_layer: nn.Module, _inputs: object, output: object) -> Tensor | None:
        if not isinstance(output, Tensor) or output.ndim not in (3, 4):
            return None
        # Cutting the graph here spares the backward pass the layers below.
        outputs.append(output.detach().requires_grad_())
        return outputs[-1].clone()  # The next layer may work in place.

    with ExitStack() as hooks:
        for layer in layers:
            hooks.callback(layer.register_forward_hook(record).remove)
        yield outputs


def _cells(tensor: Tensor) -> Tensor:
    """Rearrange tokens, or a map in either layout, as (photographs, side, side, channels)."""
    if tensor.ndim == 3:  # Class and register tokens come first.
        side = math.isqrt(tensor.shape[1])
        return tensor[:, -(side**2) :].unflatten(1, (side, side))
    return tensor.permute(0, 2, 3, 1) if tensor.shape[2] == tensor.shape[3] else tensor
