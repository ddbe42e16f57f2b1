"""Trusted multi-view classification: TMC (Han et al., ICLR 2021) and ETMC (TPAMI 2022).

An opinion is evidence e >= 0 for each of K grades, and stands for a Dirichlet with alpha = e + 1.
"""

import math
from functools import reduce

import torch
from torch import Tensor, nn
from torch.nn import functional

from fundusgraph.models.backbones import build_backbone
from fundusgraph.models.base import Batch, GradingModel, ModelContext, Output

_ANNEALING_EPOCHS = 10


def combine(first: Tensor, second: Tensor) -> Tensor:
    """Dempster's rule, on evidence of shape (..., K): e = e1 + e2 + e1 e2 / K.

    That is what the rule for beliefs e / S and uncertainties K / S comes to, as its divisor, one
    less the conflict, cancels. An opinion without evidence changes nothing.
    """
    return first + second + first * second / first.shape[-1]


def evidence_losses(evidence: Tensor, truth: Tensor) -> tuple[Tensor, Tensor]:
    """The expected cross-entropy, and the KL divergence of the wrong evidence from none.

    Shapes:
        evidence: (..., K)
        truth:    (..., K), one-hot
        returns:  (...), twice
    """
    alpha = evidence + 1
    entropy = alpha.sum(dim=-1).digamma() - (truth * alpha).sum(dim=-1).digamma()
    wrong = (1 - truth) * evidence
    total = (wrong + 1).sum(dim=-1)
    divergence = (
        total.lgamma()
        - math.lgamma(evidence.shape[-1])
        - (wrong + 1).lgamma().sum(dim=-1)
        + (wrong * ((wrong + 1).digamma() - total.digamma()[..., None])).sum(dim=-1)
    )
    return entropy, divergence


class TMC(GradingModel):
    """Each view has an encoder of its own and gives an opinion; an absent view gives none.

    The loss is summed over the opinions and their combination. The logits are ln(alpha / S).
    """

    own_loss = True

    def __init__(self, context: ModelContext) -> None:
        super().__init__(context)
        backbones = [build_backbone(context.backbone, context.size) for _ in range(context.views)]
        self.width = backbones[0].width
        self.backbones = nn.ModuleList(backbones)
        self.heads = nn.ModuleList(nn.Linear(self.width, context.grades) for _ in backbones)
        self.divergence_weight = 0.0

    def start_epoch(self, epoch: int) -> None:
        self.divergence_weight = min(1.0, epoch / _ANNEALING_EPOCHS)

    def grade(self, batch: Batch) -> Output:
        vectors = self._encode(batch)
        scores, held = self._opinions(vectors, batch.present)
        evidence = functional.softplus(scores.float()) * held[..., None]
        combined = reduce(combine, evidence.unbind(dim=1))
        strength = (combined + 1).sum(dim=1, keepdim=True)
        losses = (
            {} if batch.labels is None else self._losses(evidence, combined, held, batch.labels)
        )
        uncertainty = (self.context.grades / strength.detach()).mean()
        return Output.from_logits(
            combined.log1p() - strength.log(),
            vectors.flatten(1),
            losses,
            {"uncertainty": uncertainty},
        )

    def _encode(self, batch: Batch) -> Tensor:
        """(eyes, views, width), zero for absent views."""
        vectors = self.heads[0].get_parameter("bias").new_zeros(*batch.present.shape, self.width)
        for view, backbone in enumerate(self.backbones):
            eyes = batch.present[:, view].nonzero()[:, 0]
            if len(eyes):
                vectors[eyes, view] = backbone(batch.images[eyes, view]).to(vectors.dtype)
        return vectors

    def _opinions(self, vectors: Tensor, present: Tensor) -> tuple[Tensor, Tensor]:
        """Scores (eyes, opinions, grades), and which of the opinions each eye has."""
        scores = [head(vectors[:, view]) for view, head in enumerate(self.heads)]
        return torch.stack(scores, dim=1), present

    def _losses(
        self, evidence: Tensor, combined: Tensor, held: Tensor, labels: Tensor
    ) -> dict[str, Tensor]:
        truth = functional.one_hot(labels, self.context.grades)[:, None]
        opinions = torch.cat([evidence, combined[:, None]], dim=1)
        counted = functional.pad(held, (0, 1), value=True)
        entropy, divergence = (
            (term * counted).sum(dim=1).mean() for term in evidence_losses(opinions, truth)
        )
        return {"evidence": entropy, "divergence": self.divergence_weight * divergence}


class ETMC(TMC):
    """TMC with one more opinion, from the joined vectors of all views."""

    def __init__(self, context: ModelContext) -> None:
        super().__init__(context)
        self.joint_head = nn.Linear(context.views * self.width, context.grades)

    def _opinions(self, vectors: Tensor, present: Tensor) -> tuple[Tensor, Tensor]:
        scores, held = super()._opinions(vectors, present)
        joint = self.joint_head(vectors.flatten(1))[:, None]
        any_view = held.any(dim=1, keepdim=True)
        return torch.cat([scores, joint], dim=1), torch.cat([held, any_view], dim=1)
