"""The base of the methods for noisy labels: two networks, each trained on labels the other trusts.

training/co_training.py trains them. A method decides how eyes are divided and contrasted.
"""

from abc import abstractmethod
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from fundusgraph.core.errors import ConfigError
from fundusgraph.models.base import Batch, GradingModel, ModelContext, Output
from fundusgraph.models.baselines.view_concat import ViewConcat

PROJECTION = 128


class Division(NamedTuple):
    """One network's division of the training eyes into clean and noisy labels.

    Shapes:
        trust:  (eyes,), the probability that the label is right
        clean:  (eyes,), true where the label is used
        weight: (eyes,), of the eye's term in the loss
        tags:   (eyes, any), booleans from which the method's `negatives` follow
    """

    trust: Tensor
    clean: Tensor
    weight: Tensor
    tags: Tensor

    def of(self, eyes: Tensor) -> "Division":
        return Division(*(tensor[eyes] for tensor in self))


class Peer(ViewConcat):
    """View concatenation, with a projector for contrastive learning."""

    def __init__(self, context: ModelContext) -> None:
        super().__init__(context)
        width = self.head.in_features
        self.projector = nn.Sequential(
            nn.Linear(width, width), nn.ReLU(), nn.Linear(width, PROJECTION)
        )

    def project(self, embedding: Tensor) -> Tensor:
        """Project embeddings to unit vectors (eyes, PROJECTION)."""
        return functional.normalize(self.projector(embedding).float(), dim=1)


class CoTrained(GradingModel):
    """Two networks that grade by the sum of their logits.

    For `warm_up_epochs` all labels are trusted. `noisy_weight` then scales the loss of the eyes
    whose labels are not. `temperature` is that of the contrastive loss after the warm-up.
    """

    own_loss = True
    temperature: float

    def __init__(self, context: ModelContext, warm_up_epochs: int, noisy_weight: float) -> None:
        super().__init__(context)
        self._require(warm_up_epochs=(warm_up_epochs, int), noisy_weight=(noisy_weight, float))
        self.warm_up_epochs, self.noisy_weight = warm_up_epochs, noisy_weight
        self.first, self.second = Peer(context), Peer(context)

    @property
    def peers(self) -> tuple[Peer, Peer]:
        return self.first, self.second

    def cam_layers(self) -> list[nn.Module]:
        """That of the second network, as both see the same photographs."""
        return self.second.cam_layers()

    def grade(self, batch: Batch) -> Output:
        first, second = (peer.grade(batch) for peer in self.peers)
        embedding = torch.cat([first.embedding, second.embedding], dim=1)
        return Output.from_logits(first.logits + second.logits, embedding)

    @abstractmethod
    def divide(
        self, peer: int, logits: Tensor, projections: Tensor, labels: Tensor, epoch: int
    ) -> Division:
        """Divide all training eyes by the outputs of network number `peer`, as an epoch starts."""

    @abstractmethod
    def negatives(self, tags: Tensor) -> Tensor:
        """The contrastive negatives (eyes, eyes): true where the row is pushed from the column."""

    def _require(self, **settings: tuple[object, type]) -> None:
        """Check that each setting is of its type, int or float, and is not negative."""
        for name, (value, kind) in settings.items():
            if not (isinstance(value, int | float) and type(value) in (int, kind) and value >= 0):
                raise ConfigError(
                    f"{type(self).__name__}'s setting {name} is {value!r}. Make it a "
                    f"{'whole ' if kind is int else ''}number, 0 or more."
                )


def fit_mixture(scores: Tensor, components: int) -> tuple[Tensor, Tensor]:
    """A Gaussian mixture of (eyes, measures), each measure scaled to run from 0 to 1.

    Returns the means (components, measures) and posteriors (eyes, components). Where there are
    too few different eyes to fill the components, the first takes them all.
    """
    low, high = scores.aminmax(dim=0)
    points = ((scores - low) / (high - low).clamp_min(1e-12)).cpu().double()
    if len(points.unique(dim=0)) < components:
        posteriors = scores.new_zeros(len(scores), components)
        posteriors[:, 0] = 1
        return scores.new_zeros(components, scores.shape[1]), posteriors
    # Every training job imports this module, and scikit-learn would add a fifth to its start.
    from sklearn.mixture import GaussianMixture

    mixture = GaussianMixture(components, tol=1e-2, reg_covar=5e-4, random_state=0)
    found = mixture.fit(points.numpy()).predict_proba(points.numpy())
    return scores.new_tensor(mixture.means_), scores.new_tensor(found)
