"""Grading with masks that miss, confuse or invent lesions."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from fundusgraph.data.masks import LESIONS
from fundusgraph.explanation.cases import Cases
from fundusgraph.metrics.analyses import FAULTS, RATES, Values
from fundusgraph.models.paragraph import PARAGraph
from fundusgraph.models.paragraph.encoder import Evidence

# A spoilt lesion has a logit of 10, so that the gates cannot tell it from a true one.
_SURE = 1 / (1 + np.exp(-10))


@torch.no_grad()
def degradation(model: PARAGraph, batches: Iterable[Cases], eyes: int) -> Values:
    """`predictions` is (faults, rates, eyes). An eye's views are averaged, as in predicting."""
    rng = np.random.default_rng(0)
    totals = torch.zeros(len(FAULTS), len(RATES), eyes, model.context.grades)
    for cases in batches:
        rank, other = draw_faults(cases.evidence, rng)
        counts = cases.evidence.findings.lesions.present.sum(dim=1, keepdim=True)
        for column, rate in enumerate(RATES):
            # Each rate spoils the lesions of the one before, and more.
            picked = rank < (rate * counts.double()).round()
            for row, fault in enumerate(FAULTS):
                logits = model.judge(spoil(cases.evidence, fault, picked, other)).fused
                totals[row, column].index_add_(0, cases.eyes.cpu(), logits.softmax(dim=1).cpu())
    return {"predictions": totals.argmax(dim=3).numpy().astype(np.int16)}


def draw_faults(evidence: Evidence, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    """For each slot, its place in a random order, with padding last, and a type not its own."""
    lesions = evidence.findings.lesions
    present = lesions.present.cpu().numpy()
    # Drawn for the lesions alone, so that padding, and so the batch size, changes nothing.
    draws = np.ones((*present.shape, 2))
    draws[present] = rng.random((present.sum(), 2))
    order, choice = torch.from_numpy(draws).to(lesions.type.device).unbind(2)
    step = 1 + (choice * (len(LESIONS) - 1)).long()
    return order.argsort(dim=1).argsort(dim=1), (lesions.type + step) % len(LESIONS)


def spoil(evidence: Evidence, fault: str, picked: Tensor, other: Tensor) -> Evidence:
    """Erase the picked lesions, give them the `other` type, or add a copy of that type."""
    lesions = evidence.findings.lesions
    if fault == "missed":
        return evidence.edited(present=lesions.present & ~picked)
    kinds, confidence = other.where(picked, lesions.type), lesions.confidence.where(~picked, _SURE)
    if fault == "misclassified":
        return evidence.edited(type=kinds, confidence=confidence)
    twice = torch.arange(picked.shape[1], device=picked.device).repeat(len(picked), 2)
    return evidence.slots(twice).edited(
        present=torch.cat([lesions.present, picked], dim=1),
        type=torch.cat([lesions.type, kinds], dim=1),
        confidence=torch.cat([lesions.confidence, confidence], dim=1),
    )
