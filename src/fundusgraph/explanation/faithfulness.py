"""The faithfulness analysis: deletion and insertion curves of the lesions that a model ranks."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from fundusgraph.explanation.encoding import EncodedBatch
from fundusgraph.metrics.analyses import FRACTIONS, HEADS, Values
from fundusgraph.models.findings import Lesions
from fundusgraph.models.paragraph import PARAGraph
from fundusgraph.models.paragraph.encoder import Evidence
from fundusgraph.models.paragraph.ordering import sort_by

FEWEST_LESIONS = 3
MOST_CANDIDATES = 40


def faithfulness(model: PARAGraph, batches: Iterable[EncodedBatch]) -> Values:
    """Deletion and insertion results for each photograph with enough lesions, and each head.

    ranked, random, inserted: (photographs, heads, fractions), the expected grade
    deleting_top, keeping_top: (photographs, heads), the fall in the first answer's probability
    """
    rng = np.random.default_rng(0)
    rows = defaultdict(list)
    for batch in batches:
        for index in range(len(batch.evidence)):
            evidence = model.admitted(batch.evidence[index : index + 1])
            if evidence.findings.lesions.present.sum() >= FEWEST_LESIONS:
                for name, values in Deletions(model, evidence).measure(rng).items():
                    rows[name].append(values)
    return {name: np.array(values, np.float32) for name, values in rows.items()}


def candidates(lesions: Lesions) -> Tensor:
    """The slots of one photograph's most confident lesions, which are those to be deleted."""
    # True masks are all equally sure, and then the larger go first.
    order = sort_by((~lesions.present).byte(), -lesions.confidence, -lesions.area)[0]
    return order[: min(MOST_CANDIDATES, int(lesions.present.sum()))]


class Deletions:
    """Grades one photograph again with some of its most confident lesions deleted."""

    def __init__(self, model: PARAGraph, evidence: Evidence) -> None:
        self._model, self._evidence = model, evidence
        self.candidates = candidates(evidence.findings.lesions)

    @torch.no_grad()
    def probabilities(self, deleted: Tensor) -> Tensor:
        """Probabilities (heads, edits, grades), given the deletions (edits, candidates)."""
        copies = self._evidence[self.candidates.new_zeros(len(deleted))]
        present = copies.findings.lesions.present.clone()
        present[:, self.candidates] = ~deleted
        output = self._model.grade_evidence(copies.edited(present=present))
        return torch.stack([getattr(output, head) for head in HEADS]).softmax(dim=2).cpu()

    def importance(self) -> Tensor:
        """How far the expected grade moves without each lesion, as (heads, candidates)."""
        count = len(self.candidates)
        one_out = torch.cat([torch.zeros(1, count), torch.eye(count)]).bool()
        grades = _expected(self.probabilities(one_out))
        return (grades[:, 1:] - grades[:, :1]).abs()

    def measure(self, rng: np.random.Generator) -> Values:
        """The photograph's values for `faithfulness`."""
        count = len(self.candidates)
        steps, top = torch.arange(count + 1)[:, None], max(1, count // 5)
        ranks = self.importance().argsort(dim=1, descending=True, stable=True).argsort(dim=1)
        edits = [torch.from_numpy(rng.permutation(count)) < steps]
        edits += [edit for rank in ranks for edit in (rank < steps, rank >= steps)]
        at_random, *ranked = self.probabilities(torch.cat(edits)).split(count + 1, dim=1)
        rows = defaultdict(list)
        for head in range(len(HEADS)):
            deleted, inserted = ranked[2 * head][head], ranked[2 * head + 1][head]
            curves = {"ranked": deleted, "random": at_random[head], "inserted": inserted}
            for name, curve in curves.items():
                rows[name].append(np.interp(FRACTIONS, steps[:, 0] / count, _expected(curve)))
            answer = deleted[0].argmax()
            rows["deleting_top"].append((deleted[0, answer] - deleted[top, answer]).numpy())
            rows["keeping_top"].append((deleted[0, answer] - inserted[top, answer]).numpy())
        return {name: np.array(values) for name, values in rows.items()}


def _expected(probabilities: Tensor) -> Tensor:
    return probabilities @ torch.arange(probabilities.shape[-1], dtype=probabilities.dtype)
