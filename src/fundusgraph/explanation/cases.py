"""Test photographs, each encoded once, for any number of edits to its graph."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from operator import itemgetter

import torch
from torch import Tensor

from fundusgraph.core.progress import Progress
from fundusgraph.data.eyes import Eyes
from fundusgraph.models.findings import Findings
from fundusgraph.models.paragraph import PARAGraph
from fundusgraph.models.paragraph.encoder import Evidence
from fundusgraph.training.batches import evaluation_batches


@dataclass(frozen=True)
class Cases:
    """Some photographs. `eyes` and `labels` are (photographs,), and `eyes` indexes the test set.

    `invented` are the same photographs with other lesions, where an analysis asks for them.
    """

    evidence: Evidence
    eyes: Tensor
    labels: Tensor
    invented: Evidence | None = None


def encode(
    model: PARAGraph,
    eyes: Eyes,
    batch_size: int,
    task: str,
    invent: Callable[[Findings], Findings] | None = None,
) -> Iterator[Cases]:
    """With every lesion, even beyond the model's limit: an edit can make room for one."""
    device = next(model.eval().parameters()).device
    labels = torch.from_numpy(eyes.labels).to(device)
    progress = Progress(task, len(eyes))
    for batch in evaluation_batches(eyes, batch_size, device):
        assert batch.findings is not None
        shown = batch.present.nonzero(as_tuple=True)
        if len(eye := shown[0]):
            images, findings = batch.images[shown], batch.findings.map(itemgetter(shown))
            with torch.no_grad():
                evidence = model.encoder(images, findings)
                invented = model.encoder(images, invent(findings)) if invent else None
            yield Cases(evidence, progress.done + eye, labels[progress.done + eye], invented)
        progress.advance(steps=len(batch))
