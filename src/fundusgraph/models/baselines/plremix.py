"""PLReMix (Liu et al., WACV 2025), with the settings of its Clothing1M experiment."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from fundusgraph.core.errors import ConfigError
from fundusgraph.models.base import ModelContext
from fundusgraph.models.baselines.co_trained import PROJECTION, CoTrained, Division, fit_mixture

_PROTOTYPE_TEMPERATURE = 0.1
_PROTOTYPE_MOMENTUM = 0.99
_CONFIDENT = 0.8


class PLReMix(CoTrained):
    """A label is trusted where both the head and the grades' prototypes agree with it.

    An eye's candidates are its label and its kappa likeliest grades. Eyes are contrasted only if
    they share no candidate. Kappa falls by one at each epoch in `narrowing`, and ends at 1.
    """

    temperature = 1.0
    prototypes: Tensor

    def __init__(
        self,
        context: ModelContext,
        warm_up_epochs: int = 1,
        noisy_weight: float = 0.0,
        narrowing: Sequence[int] = (15, 30),
    ) -> None:
        if not isinstance(narrowing, list | tuple) or any(
            type(epoch) is not int for epoch in narrowing
        ):
            raise ConfigError(
                f"PLReMix's setting narrowing is {narrowing!r}. Make it a list of epochs."
            )
        super().__init__(context, warm_up_epochs, noisy_weight)
        self.narrowing = tuple(narrowing)
        self.register_buffer("prototypes", torch.zeros(2, context.grades, PROJECTION))

    def divide(
        self, peer: int, logits: Tensor, projections: Tensor, labels: Tensor, epoch: int
    ) -> Division:
        """Divide the eyes, and update that network's prototypes, which start as class means."""
        prototypes = self.prototypes[peer]
        if not prototypes.any():
            prototypes.copy_(self._directions(projections, labels))
        likeness = projections @ prototypes.T / _PROTOTYPE_TEMPERATURE
        losses = [functional.cross_entropy(x, labels, reduction="none") for x in (logits, likeness)]
        means, posteriors = fit_mixture(torch.stack(losses, dim=1), components=2)
        trust = posteriors[:, means.norm(dim=1).argmin()]

        confidence, agreed = ((logits.softmax(dim=1) + likeness.softmax(dim=1)) / 2).max(dim=1)
        guessed = torch.where(confidence > _CONFIDENT, agreed, logits.argmax(dim=1))
        moved = self._directions(projections, guessed).lerp(prototypes, _PROTOTYPE_MOMENTUM)
        prototypes.copy_(functional.normalize(moved, dim=1))

        kappa = min(1 + sum(epoch < milestone for milestone in self.narrowing), self.context.grades)
        chosen = torch.cat([logits.topk(kappa).indices, labels[:, None]], dim=1)
        candidates = functional.one_hot(chosen, self.context.grades).bool().any(dim=1)
        return Division(trust, trust > 0.5, torch.ones_like(trust), candidates)

    def negatives(self, tags: Tensor) -> Tensor:
        return ~(tags[:, None] & tags).any(dim=2)

    def _directions(self, projections: Tensor, grades: Tensor) -> Tensor:
        """Each grade's mean, as a unit vector; zero for a grade that no eye has."""
        members = functional.one_hot(grades, self.context.grades).float()
        return functional.normalize(members.T @ projections, dim=1)
