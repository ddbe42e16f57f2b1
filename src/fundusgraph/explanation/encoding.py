"""Encoding test photographs once, so that their graphs can be edited any number of times."""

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
class EncodedBatch:
    """A batch of encoded photographs, with each one's label and its eye's index in the test set.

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
) -> Iterator[EncodedBatch]:
    """Yield the eyes' encoded photographs in batches.

    All lesions are kept, even beyond the model's limit, as an edit can make room for one.
    """
    device = next(model.eval().parameters()).device
    labels = torch.from_numpy(eyes.labels)
    progress = Progress(task, len(eyes))
    for batch in evaluation_batches(eyes, batch_size, device):
        host = batch.host
        assert host.findings is not None
        shown = host.present.nonzero(as_tuple=True)
        if len(eye := shown[0]):
            images, findings = batch.images[shown], host.findings.map(itemgetter(shown))
            with torch.no_grad():
                evidence = model.encoder(images, findings)
                invented = model.encoder(images, invent(findings)) if invent else None
            yield EncodedBatch(evidence, progress.done + eye, labels[progress.done + eye], invented)
        progress.advance(steps=len(batch))
