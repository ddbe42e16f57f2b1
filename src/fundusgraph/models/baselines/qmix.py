"""A method in the style of QMix (Hou et al., arXiv 2404.05169), of which no code is published."""

import torch
from torch import Tensor
from torch.nn import functional

from fundusgraph.models.base import ModelContext
from fundusgraph.models.baselines.co_trained import CoTrained, Division, fit_mixture

CORRECT, MISLABELLED, LOW_QUALITY = range(3)


class QMix(CoTrained):
    """Tells mislabelled eyes of good quality from those too poor to grade.

    A mixture of three components is fitted to each eye's cross-entropy and the entropy of its
    prediction. The one of least cross-entropy is correct; of the others, the one of more entropy
    is of low quality. Its eyes count `low_quality_weight`, and correct eyes are pushed from them.
    """

    temperature = 0.1

    def __init__(
        self,
        context: ModelContext,
        warm_up_epochs: int = 1,
        noisy_weight: float = 1.0,
        low_quality_weight: float = 0.1,
    ) -> None:
        super().__init__(context, warm_up_epochs, noisy_weight)
        self._require(low_quality_weight=(low_quality_weight, float))
        self.low_quality_weight = low_quality_weight

    def divide(
        self, peer: int, logits: Tensor, projections: Tensor, labels: Tensor, epoch: int
    ) -> Division:
        loss = functional.cross_entropy(logits, labels, reduction="none")
        entropy = torch.special.entr(logits.softmax(dim=1)).sum(dim=1)
        means, posteriors = fit_mixture(torch.stack([loss, entropy], dim=1), components=3)
        correct, *others = means[:, 0].argsort(stable=True).tolist()
        posteriors = posteriors[
            :, [correct, *sorted(others, key=lambda component: float(means[component, 1]))]
        ]
        roles = functional.one_hot(posteriors.argmax(dim=1), 3).bool()
        weight = torch.where(roles[:, LOW_QUALITY], float(self.low_quality_weight), 1.0)
        return Division(posteriors[:, CORRECT], roles[:, CORRECT], weight, roles)

    def negatives(self, tags: Tensor) -> Tensor:
        return tags[:, None, CORRECT] & tags[:, LOW_QUALITY]
