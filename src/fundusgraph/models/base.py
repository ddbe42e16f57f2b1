"""The interface of all grading models: `GradingModel`, its input `Batch` and its `Output`."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from fundusgraph.models.backbones.base import backbones
from fundusgraph.models.findings import Findings
from fundusgraph.models.transfer import map_tensors
from fundusgraph.study.recipe import BackboneSpec


@dataclass(frozen=True)
class HostCopy:
    """A batch's `present` and `findings` on the CPU, where reading them stalls no GPU."""

    present: Tensor
    findings: Findings | None = None


@dataclass(frozen=True)
class Batch:
    """A batch of eyes, each with a slot for every view.

    Shapes:
        images:   (eyes, views, 3, size, size), RGB from 0 to 1; with the recipe's cached_copies, a
                  frozen transformer's features instead, as (eyes, views, width, rows, columns)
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
        return self._mapped(lambda tensor: tensor[eyes], self.ids[eyes], labels)

    @cached_property
    def host(self) -> HostCopy:
        """`present` and `findings` on the CPU, for choosing shapes and building indices.

        The loader leaves its own copy here. A batch that was built in another way, such as by
        `dataclasses.replace`, downloads one when it is first asked.
        """
        return map_tensors(Tensor.cpu, HostCopy(self.present, self.findings))

    def with_host(self, host: HostCopy) -> Self:
        """Take `host`, which must have this batch's values, in place of a download."""
        vars(self)["host"] = host
        return self

    def _mapped(
        self, change: Callable[[Tensor], Tensor], ids: tuple[str, ...], labels: Tensor | None
    ) -> Self:
        """Apply one change to every tensor of (eyes, views, ...), and to the host's copies."""
        tensors = self.images, self.present, self.findings, self.masks
        images, present, findings, masks = map_tensors(change, tensors)
        batch = type(self)(ids, images, present, labels, findings, masks)
        return batch if present.is_cpu else batch.with_host(map_tensors(change, self.host))


@dataclass(frozen=True)
class Output:
    """A model's prediction for a batch.

    `losses` are added to the recipe's loss, and `statistics` only go into the history. Both are
    scalars, and means over the eyes.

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
        """Build an output whose probabilities are the softmax of `logits`.

        Args:
            logits: (eyes, grades).
            embedding: (eyes, any), the features behind the logits, for the embedding figures.
            losses: Further losses by name, which are added to the recipe's.
            statistics: Values by name to log in the history.

        Example:
            >>> Output.from_logits(self.head(embedding), embedding, {"sparsity": gates.mean()})
        """
        return cls(logits, logits.float().softmax(dim=1), embedding, losses or {}, statistics or {})


@dataclass(frozen=True)
class ModelContext:
    """What the dataset and the recipe decide about a model. `size` is the pictures' side."""

    views: int
    grades: int
    size: int
    backbone: BackboneSpec


class GradingModel(nn.Module, ABC):
    """The base class of all grading models.

    A subclass takes a context, then its settings as keywords, and implements `grade`.

    Args:
        context: The numbers of views and grades, the picture size and the backbone.

    Attributes:
        own_loss: The output's `losses` are the whole loss, and the recipe's is not added.
        reads_batch: An eye's grade depends on the others in its batch. Eyes are then shuffled
            before they are graded, as neighbours in a file often share their label.
        any_views: `grade` takes any number of views, in any order.

    Example:
        >>> class MeanColour(GradingModel):
        ...     def __init__(self, context):
        ...         super().__init__(context)
        ...         self.head = nn.Linear(3 * context.views, context.grades)
        ...
        ...     def grade(self, batch):
        ...         colours = batch.images.mean(dim=(3, 4)).flatten(1)
        ...         return Output.from_logits(self.head(colours), colours)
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
        named: list[nn.Module] = [
            layer
            for backbone in backbones(self)
            for name, layer in backbone.named_modules()
            if name == backbone.cam_layer
        ]
        convolutions = [layer for layer in self.modules() if isinstance(layer, nn.Conv2d)]
        return named or [*convolutions[-1:]]

    @abstractmethod
    def grade(self, batch: Batch) -> Output:
        """Grade a batch that has exactly `context.views` views, of which some may be absent."""

    def forward(self, batch: Batch) -> Output:
        """Grade a batch of any number of views.

        Fewer views than the model's count as absent. More are graded in groups, and averaged.
        """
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
        """The model's number of views from `first` on, padded with absent ones."""

        def views(tensor: Tensor) -> Tensor:
            chosen = tensor[:, first : first + self.context.views]
            if lacking := self.context.views - chosen.shape[1]:
                return functional.pad(chosen, (0, 0) * (chosen.ndim - 2) + (0, lacking))
            return chosen

        return batch._mapped(views, batch.ids, batch.labels)
