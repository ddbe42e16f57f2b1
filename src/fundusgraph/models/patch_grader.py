"""A grader that adds up what it finds in the patches of a frozen vision transformer."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from fundusgraph.core.errors import ConfigError
from fundusgraph.data.masks import LESIONS
from fundusgraph.models.backbones.patches import on_retina
from fundusgraph.models.base import Batch, ModelContext, Output
from fundusgraph.models.frozen import FrozenModel
from fundusgraph.models.ordinal import PACE, CumulativeLink
from fundusgraph.models.views import PresentViews

# Nearly every patch is plain retina, and a detector that starts by saying so learns sooner.
_FIRST_LOGIT, _NO_RETINA = -4.0, -30.0
# A sign's strength is the mean over its best patches, so that no one patch decides a grade.
_STRONGEST = 3
# In units of severity. A view that is worse than the others by much more than this leads the eye.
_SOFTNESS = 2.0


class PatchGrader(FrozenModel):
    """A multiple-instance grader on the patch features of a frozen vision transformer.

    Ours, and in neither paper. It takes any number of photographs of an eye, in any order.

    Each patch is compared with its photograph's mean patch, which cancels much of the camera. A
    small network then looks in it for a few `signs`, of which the first four can be trained to be
    the types of lesion. A photograph's severity is a sum, with positive weights, of how much there
    is of each sign and how strong it is. So nothing but patches with signs raises a grade, and the
    map of evidence is the model's own arithmetic. An eye's severity is a soft maximum of its
    photographs', and learnt cut points turn it into probabilities.

    It holds several such `heads`, which see different features, and averages their severities.
    """

    any_views = True
    spread: Tensor

    def __init__(
        self,
        context: ModelContext,
        layers: Sequence[int] = (5, 8),
        heads: int = 1,
        width: int = 32,
        signs: int = 8,
        dropout: float = 0.1,
    ) -> None:
        if signs < len(LESIONS):
            raise ConfigError(f"PatchGrader needs {len(LESIONS)} signs or more. Raise 'signs'.")
        super().__init__(context, layers)
        self.dropout = dropout
        # Zero until the first batch of training sets it.
        self.register_buffer("spread", torch.zeros(self.encoder.width))
        self.project = nn.Linear(self.encoder.width, heads * width)
        self.detect = nn.Parameter(torch.empty(heads, width, signs).uniform_(-1, 1) / width**0.5)
        self.rarity = nn.Parameter(torch.full((heads * signs,), _FIRST_LOGIT))
        # The weights of each sign's amount and strength, before `PACE` and a softplus. They are
        # flat, as only matrices decay.
        self.weights = nn.Parameter(torch.full((heads * 2 * signs,), -1 / PACE))
        self.link = CumulativeLink(context.grades)

    def grade(self, batch: Batch) -> Output:
        views, present = PresentViews.of(batch), batch.present
        measures = self._measures(self._signs(self.features(batch)))
        severities = views.unpack((measures * self._weights()).sum(dim=(2, 3)))
        # An eye without any view has the severity 0 of its blank slots.
        counted = (present | ~present.any(dim=1, keepdim=True))[..., None]
        scaled = (severities / _SOFTNESS).masked_fill(~counted, -math.inf)
        by_head = _SOFTNESS * (scaled.logsumexp(dim=1) - counted.sum(dim=1).log())
        embedding = views.unpack(measures.flatten(1)).sum(dim=1) / counted.sum(dim=1)
        return Output.from_logits(self.link(by_head.mean(dim=1)), embedding)

    def lesion_logits(self, features: Tensor) -> Tensor:
        return self._signs(features)[..., : len(LESIONS)].unflatten(1, features.shape[1:3])

    def evidence(self, features: Tensor) -> Tensor:
        """Each sign's part of the severity, shared among the patches by how surely they show it."""
        signs = self._signs(features)
        parts = (self._measures(signs) * self._weights()).sum(dim=2)
        # Squared, so that the low probabilities of a thousand plain patches do not hide the few.
        shares = functional.normalize(signs.sigmoid().square(), p=1, dim=1, eps=1e-30)
        return (shares * parts[:, None]).sum(dim=3).mean(dim=2).unflatten(1, features.shape[1:3])

    def _signs(self, features: Tensor) -> Tensor:
        """Each sign's logit in each patch, as (photographs, patches, heads, signs)."""
        heads, width, signs = self.detect.shape
        retina = on_retina(features).flatten(1)
        patches, owners = features.flatten(1, 2)[retina].float(), retina.nonzero()[:, 0]
        if self.training and not self.spread.any() and len(patches) > 1:
            self.spread.copy_(patches.std(dim=0))
        # Scaling and dropping the weights does the same as for the patches, at far less cost.
        kept = functional.dropout(
            self.spread.new_ones(heads, 1, len(self.spread)), self.dropout, self.training
        )
        scale = kept / torch.where(self.spread > 0, self.spread, 1)
        weight = (self.project.weight.unflatten(0, (heads, width)) * scale).flatten(0, 1)
        hidden = functional.linear(patches, weight).float()
        sums = hidden.new_zeros(len(retina), hidden.shape[1]).index_add(0, owners, hidden)
        means = sums / retina.sum(dim=1, keepdim=True).clamp_min(1)
        hidden = functional.gelu(hidden - means[owners] + self.project.bias)
        found = torch.einsum("phw,hws->phs", hidden.unflatten(1, (heads, width)), self.detect)
        logits = hidden.new_full((*retina.shape, heads, signs), _NO_RETINA)
        logits[retina] = found.float() + self.rarity.view(heads, signs)
        return logits

    def _measures(self, signs: Tensor) -> Tensor:
        """Each sign's amount and strength, both 0 or more, as (photographs, heads, 2, signs)."""
        amount = signs.sigmoid().sum(dim=1).log1p()
        strongest = signs.topk(min(_STRONGEST, signs.shape[1]), dim=1).values.mean(dim=1)
        return torch.stack([amount, functional.softplus(strongest)], dim=2)

    def _weights(self) -> Tensor:
        return functional.softplus(PACE * self.weights).view(len(self.detect), 2, -1)
