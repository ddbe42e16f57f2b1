"""The degradation analysis: grading with masks that miss, confuse or invent lesions."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fundusgraph.data.masks import LESIONS
from fundusgraph.explanation.encoding import EncodedBatch
from fundusgraph.metrics.analyses import FAULTS, FURTHER_CURVES, RATES, Values
from fundusgraph.models.findings import Findings, Lesions
from fundusgraph.models.paragraph import PARAGraph
from fundusgraph.models.paragraph.encoder import Evidence
from fundusgraph.models.paragraph.frame import DiscFrame

# A corrupted lesion has a logit of 10, so that the gates cannot tell it from a true one.
_SURE = 1 / (1 + np.exp(-10))
# A photograph with fewer lesions gets as many invented ones as if it had these.
_LEAST_INVENTED = 10
# In squared disc diameters. The medians of IDRiD's true lesions are 0.001 to 0.003, by type.
_INVENTED_AREA = 0.002
# Around the picture's centre, as a share of its side. This stays on a retina that is cut flat.
_INVENTED_RADIUS = 0.35

Decide = Callable[[NDArray[np.float32]], NDArray[np.int64]]


@torch.no_grad()
def degradation(
    model: PARAGraph, batches: Iterable[EncodedBatch], eyes: int, decide: Decide
) -> Values:
    """Predict the eyes' grades at each rate of each kind of segmentation error.

    `predictions` is (faults, rates, eyes), and each further curve (rates, eyes). An eye's views are
    averaged, and `decide` turns its probabilities into a grade, as in prediction. The graph's head
    alone gives its most probable grade, as nothing was calibrated for it.
    """
    rng = np.random.default_rng(0)
    totals = torch.zeros(len(FAULTS) + len(FURTHER_CURVES), len(RATES), eyes, model.context.grades)
    for batch in batches:
        assert batch.invented is not None
        rank, other = draw_faults(batch.evidence, rng)
        counts = batch.evidence.findings.lesions.present.sum(dim=1, keepdim=True)
        for column, rate in enumerate(RATES):
            # Each rate corrupts the lesions of the one before, and more.
            picked = rank < (rate * counts.double()).round()
            corrupted = [corrupt(batch.evidence, fault, picked, other) for fault in FAULTS]
            corrupted.append(with_invented(batch.evidence, batch.invented, rate))
            outputs = list(map(model.grade_evidence, corrupted))
            missed = outputs[FAULTS.index("missed")]
            for row, logits in enumerate([*(output.fused for output in outputs), missed.graph]):
                totals[row, column].index_add_(0, batch.eyes, logits.softmax(dim=1).cpu())
    *fused, graph = (totals / totals.sum(dim=3, keepdim=True).clamp_min(1e-6)).numpy()
    grades = np.array(
        [
            *([decide(probabilities) for probabilities in rates] for rates in fused),
            graph.argmax(axis=2),
        ]
    )
    papers, further = np.split(grades.astype(np.int16), [len(FAULTS)])
    return {"predictions": papers, **dict(zip(FURTHER_CURVES, further, strict=True))}


def invent(findings: Findings, rng: np.random.Generator) -> Findings:
    """Replace each photograph's lesions with false ones of random types, at random places.

    The paper's false positives are copies of lesions, so none of them lands in a clean eye.
    """
    counts = findings.lesions.present.sum(dim=1).clamp_min(_LEAST_INVENTED)
    present = torch.arange(int(counts.max())) < counts[:, None]
    # Drawn for the lesions alone, so that the batch size changes nothing.
    draws = torch.zeros(*present.shape, 3)
    draws[present] = torch.from_numpy(rng.random((int(counts.sum()), 3))).to(draws)
    kind, reach, turn = draws.unbind(2)
    offset = torch.view_as_real(torch.polar(_INVENTED_RADIUS * reach.sqrt(), 2 * torch.pi * turn))
    lesions = Lesions(
        present=present,
        type=(kind * len(LESIONS)).long() % len(LESIONS),
        position=0.5 + offset,
        area=present * _INVENTED_AREA * DiscFrame.of(findings).diameter[:, None] ** 2,
        confidence=torch.full_like(kind, _SURE),
    )
    return replace(findings, lesions=lesions)


def with_invented(evidence: Evidence, invented: Evidence, rate: float) -> Evidence:
    """Append the share `rate` of each photograph's invented lesions to its real ones."""
    present = invented.findings.lesions.present
    wanted = (rate * present.sum(dim=1, keepdim=True).double()).round()
    added = replace(invented.findings.lesions, present=present & (present.cumsum(dim=1) <= wanted))
    pairs = zip(vars(evidence.findings.lesions).values(), vars(added).values(), strict=True)
    lesions = Lesions(*(torch.cat(pair, dim=1) for pair in pairs))
    vectors = torch.cat([evidence.lesions, invented.lesions], dim=1)
    return replace(evidence, findings=replace(evidence.findings, lesions=lesions), lesions=vectors)


def draw_faults(evidence: Evidence, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    """Draw each lesion slot's rank in a random order (padding last), and a wrong type for it."""
    lesions = evidence.findings.lesions
    present = lesions.present.numpy()
    # Drawn for the lesions alone, so that padding, and so the batch size, changes nothing.
    draws = np.ones((*present.shape, 2))
    draws[present] = rng.random((present.sum(), 2))
    order, choice = torch.from_numpy(draws).unbind(2)
    step = 1 + (choice * (len(LESIONS) - 1)).long()
    return order.argsort(dim=1).argsort(dim=1), (lesions.type + step) % len(LESIONS)


def corrupt(evidence: Evidence, fault: str, picked: Tensor, other: Tensor) -> Evidence:
    """Erase the picked lesions, give them the `other` type, or add a copy of that type."""
    lesions = evidence.findings.lesions
    if fault == "missed":
        return evidence.edited(present=lesions.present & ~picked)
    kinds, confidence = other.where(picked, lesions.type), lesions.confidence.where(~picked, _SURE)
    if fault == "misclassified":
        return evidence.edited(type=kinds, confidence=confidence)
    twice = torch.arange(picked.shape[1]).repeat(len(picked), 2)
    return evidence.slots(twice).edited(
        present=torch.cat([lesions.present, picked], dim=1),
        type=torch.cat([lesions.type, kinds], dim=1),
        confidence=torch.cat([lesions.confidence, confidence], dim=1),
    )
