"""What all models have in common."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from fundusgraph.models.backbones.base import backbones
from fundusgraph.models.findings import Findings
from fundusgraph.study.specs import BackboneSpec


@dataclass(frozen=True)
class Batch:
    """Shapes:
    images:   (eyes, views, 3, size, size), RGB from 0 to 1; with the recipe's cached_copies, a
              frozen transformer's features in their place, as (eyes, views, width, rows, columns)
    present:  (eyes, views), false where an eye lacks a view
    labels:   (eyes,), given in training only
    findings: (eyes, views, ...), given if the model's entry names segmenters
    masks:    (eyes, views, 1, size, size), from 0 to 1 where there is a lesion; given if the
              model's entry sets lesion_masks
    """

    ids: tuple[str, ...]
    images: Tensor
    present: Tensor
    labels: Tensor | None = None
    findings: Findings | None = None
    masks: Tensor | None = None

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, eyes: slice) -> Self:
        labels = None if self.labels is None else self.labels[eyes]
        findings = self.findings and self.findings.map(lambda tensor: tensor[eyes])
        masks = None if self.masks is None else self.masks[eyes]
        images, present = self.images[eyes], self.present[eyes]
        return type(self)(self.ids[eyes], images, present, labels, findings, masks)


@dataclass(frozen=True)
class Output:
    """`losses` are added to the recipe's loss; `statistics` only go into the history.

    Both are scalars, and means over the eyes.

    Shapes:
        logits, probabilities: (eyes, grades)
        embedding:             (eyes, any)
    """

    logits: Tensor
    probabilities: Tensor
    embedding: Tensor
    losses: dict[str, Tensor] = field(default_factory=dict)
    statistics: dict[str, Tensor] = field(default_factory=dict)

    @classmethod
    def from_logits(
        cls,
        logits: Tensor,
        embedding: Tensor,
        losses: dict[str, Tensor] | None = None,
        statistics: dict[str, Tensor] | None = None,
    ) -> Self:
        return cls(logits, logits.float().softmax(dim=1), embedding, losses or {}, statistics or {})


@dataclass(frozen=True)
class ModelContext:
    """What the dataset and the recipe decide about a model."""

    views: int
    grades: int
    size: int
    backbone: BackboneSpec


class GradingModel(nn.Module, ABC):
    """Subclasses take a context, then their settings as keywords, and implement `grade`.

    With `own_loss`, the output's `losses` are the whole loss, and the recipe's is not added.
    With `reads_batch`, an eye's grade depends on the others in its batch, so eyes are shuffled
    before they are graded: in a file's order, neighbours often share their label.
    With `any_views`, `grade` takes any number of views, in any order.
    """

    own_loss = False
    reads_batch = False
    any_views = False

    def __init__(self, context: ModelContext) -> None:
        super().__init__()
        self.context = context

    def start_epoch(self, epoch: int) -> None:
        """Called before each epoch of training, which counts from 0."""

    def cam_layers(self) -> list[nn.Module]:
        """The layers for Grad-CAM, which together give one feature map for each photograph.

        By default, each backbone's `cam_layer`, or else the model's last convolution. Override
        this to choose another layer.
        """
        named = [
            layer
            for backbone in backbones(self)
            for name, layer in backbone.named_modules()
            if name == backbone.cam_layer
        ]
        return named or [layer for layer in self.modules() if isinstance(layer, nn.Conv2d)][-1:]

    @abstractmethod
    def grade(self, batch: Batch) -> Output:
        """Grade a batch that has exactly `context.views` views, of which some may be absent."""

    def forward(self, batch: Batch) -> Output:
        """Fewer views than the model's count as absent. More are graded in groups and averaged."""
        if self.any_views:
            return self.grade(batch)
        groups = [
            self._group(batch, first)
            for first in range(0, batch.present.shape[1], self.context.views)
        ]
        outputs = [self.grade(group) for group in groups]
        if len(outputs) == 1:
            return outputs[0]

        seen = torch.stack([group.present.any(dim=1) for group in groups])
        seen[0] |= ~seen.any(dim=0)
        weights = (seen / seen.sum(dim=0))[..., None]
        probabilities = (weights * torch.stack([o.probabilities for o in outputs])).sum(dim=0)
        return Output(
            logits=probabilities.clamp_min(torch.finfo(probabilities.dtype).tiny).log(),
            probabilities=probabilities,
            embedding=(weights * torch.stack([o.embedding for o in outputs])).sum(dim=0),
            losses={
                name: torch.stack([output.losses[name] for output in outputs]).mean()
                for name in outputs[0].losses
            },
        )

    def _group(self, batch: Batch, first: int) -> Batch:
        def views(tensor: Tensor) -> Tensor:
            chosen = tensor[:, first : first + self.context.views]
            if lacking := self.context.views - chosen.shape[1]:
                return functional.pad(chosen, (0, 0) * (chosen.ndim - 2) + (0, lacking))
            return chosen

        images, present = views(batch.images), views(batch.present)
        findings = batch.findings and batch.findings.map(views)
        masks = None if batch.masks is None else views(batch.masks)
        return Batch(batch.ids, images, present, batch.labels, findings, masks)
