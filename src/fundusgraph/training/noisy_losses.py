"""The targets and losses of learning from noisy labels."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from fundusgraph.models.baselines.co_trained import Division


def refined_targets(own: Tensor, other: Tensor, labels: Tensor, division: Division) -> Tensor:
    """From both networks' probabilities, all (eyes, grades). The result is squared and rescaled.

    clean: trust * label + (1 - trust) * own
    noisy: (own + other) / 2
    """
    given = functional.one_hot(labels, own.shape[1]).float()
    clean = own.lerp(given, division.trust[:, None])
    targets = torch.where(division.clean[:, None], clean, (own + other) / 2)
    return functional.normalize(targets**2, p=1, dim=1)


def warm_up_losses(logits: Tensor, labels: Tensor) -> dict[str, Tensor]:
    """Cross-entropy, less the entropy: a network too sure of wrong labels could not find them."""
    logs = logits.log_softmax(dim=1)
    return {
        "clean_loss": functional.nll_loss(logs, labels),
        "confidence_loss": (logs.exp() * logs).sum(dim=1).mean(),
    }


def semi_supervised_losses(
    logits: Tensor, targets: Tensor, division: Division, noisy_weight: float
) -> dict[str, Tensor]:
    """Means over the clean and the noisy eyes, which are 0 where there are none, and a prior.

    clean: -sum_k target_k ln p_k
    noisy: noisy_weight * mean_k (p_k - target_k)^2
    prior: KL(uniform || the batch's mean p), which keeps all eyes from ending in one grade
    """

    def mean(values: Tensor, among: Tensor) -> Tensor:
        return (values * division.weight * among).sum() / among.sum().clamp_min(1)

    logs = logits.log_softmax(dim=1)
    eyes, grades = logs.shape
    squares = (logs.exp() - targets).square().mean(dim=1)
    return {
        "clean_loss": mean(-(targets * logs).sum(dim=1), division.clean),
        "noisy_loss": noisy_weight * mean(squares, ~division.clean),
        "prior_loss": math.log(eyes / grades) - logs.logsumexp(dim=0).mean(),
    }


def info_nce(projections: Tensor, negatives: Tensor, temperature: float) -> Tensor:
    """The mean of -ln(e^s+ / (e^s+ + sum e^s-)), for s = q . q' / temperature.

    The positive is an eye's other copy, and both copies of a negative count. An eye without
    negatives adds 0.

    Shapes:
        projections: (2 * eyes, any), unit vectors: every eye, then every eye again
        negatives:   (eyes, eyes), false on the diagonal
    """
    twins = torch.arange(len(projections), device=projections.device).roll(len(negatives))
    counted = negatives.repeat(2, 2) | functional.one_hot(twins).bool()
    similarity = projections @ projections.T / temperature
    return functional.cross_entropy(similarity.masked_fill(~counted, -math.inf), twins)
