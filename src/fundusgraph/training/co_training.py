"""Co-training of two networks on noisy labels, as in PLReMix and QMix: learner and losses."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from fundusgraph.data.eyes import Eyes
from fundusgraph.models import Batch
from fundusgraph.models.base import HostCopy
from fundusgraph.models.baselines.co_trained import CoTrained, Division, Peer
from fundusgraph.models.transfer import upload
from fundusgraph.study.recipe import Augmentation, Recipe
from fundusgraph.training.augmentation import Mixup, Transform
from fundusgraph.training.batches import evaluation_batches, training_batches
from fundusgraph.training.hardware import Hardware
from fundusgraph.training.learner import GraderLearner
from fundusgraph.training.memory import backward_in_parts
from fundusgraph.training.optimisation import DivergenceError

_PLAIN = Augmentation(flip=False, rotation=0, zoom=0, brightness=0, saturation=0)
# As far as a crop of 224 px can move in a picture of 256.
_WEAK_SHIFT = 1 / 16
_WARM_UP_TEMPERATURE = 0.1

Losses = Callable[[Tensor], dict[str, Tensor]]
# A forward pass: what to compute, on which eyes, and the losses that follow from it.
Pass = tuple[Callable[[Batch], Tensor], Batch, Losses]


class CoTrainer(GraderLearner):
    """Trains two networks, each on the other's division of the eyes into clean and noisy.

    The recipe's augmentation is the strong one; the weak one keeps its flips and a small shift.
    Divisions are made anew as each epoch starts, so a checkpoint need not hold them.
    """

    model: CoTrained

    def __init__(self, model: CoTrained, recipe: Recipe, hardware: Hardware) -> None:
        super().__init__(model, recipe, hardware)
        self.batcher.size = recipe.micro_batch_size or 2 * recipe.batch_size  # Two copies an eye.
        strong = recipe.augmentation
        self._weak = replace(_PLAIN, flip=strong.flip, shift=min(strong.shift, _WEAK_SHIFT))
        self._divisions: list[Division] = []
        self._places: dict[str, int] = {}

    @property
    def warm_up_epochs(self) -> int:
        return max(super().warm_up_epochs, self.model.warm_up_epochs)

    def inspect(self, eyes: Eyes, epoch: int) -> None:
        """After the warm-up, have each network divide all training eyes into clean and noisy."""
        self._divisions = []
        if epoch < self.model.warm_up_epochs:
            return
        device = self.hardware.device
        batches = evaluation_batches(eyes, self.recipe.batch_size, device)
        logits, projections = self._read(batches)
        if not (logits.isfinite().all() and projections.isfinite().all()):
            raise DivergenceError(
                f"The networks' outputs are not finite as epoch {epoch + 1} starts: training has "
                "diverged. Lower the recipe's learning_rate, or set precision=float32."
            )
        labels = torch.from_numpy(eyes.labels).to(device)
        self._places = {name: place for place, name in enumerate(eyes.ids)}
        self._divisions = [
            self.model.divide(peer, logits[peer], projections[peer], labels, epoch)
            for peer in (0, 1)
        ]

    def batches(self, eyes: Eyes, seed: int) -> Iterator[Batch]:
        """Batches without augmentation, as each step makes several augmented copies of an eye."""
        plain = replace(self.recipe, augmentation=_PLAIN)
        return training_batches(eyes, plain, self.hardware.device, seed)

    def _unsupported(self) -> Mapping[str, object]:
        return {"class_weights": "equal", "loss": "focal"}

    def _compute_gradients(self, batch: Batch) -> dict[str, Tensor]:
        """Accumulate both networks' gradients. The returned values are means of the two."""
        statistics = {}
        if self._divisions:
            places = torch.tensor([self._places[name] for name in batch.ids])
            places = upload(places, self.hardware.device)
            divisions = [division.of(places) for division in reversed(self._divisions)]
            passes = [*self._divided_passes(batch, divisions)]
            statistics["clean_share"] = (
                torch.cat([division.clean for division in divisions]).float().mean()
            )
        else:
            passes = [*self._warm_up_passes(batch)]

        def accumulate(_: list[Batch]) -> dict[str, Tensor]:
            self.optimiser.zero_grad()
            terms: dict[str, Tensor] = {}
            for forward, eyes, losses in passes:
                found = backward_in_parts(forward, self.batcher.cut(eyes), losses, self.scaler)
                terms |= {name: terms.get(name, 0) + value / 2 for name, value in found.items()}
            return terms

        terms = self.batcher.run(accumulate, max((eyes for _, eyes, _ in passes), key=len))
        return {"loss": torch.stack([*terms.values()]).sum(), **terms, **statistics}

    def _warm_up_passes(self, batch: Batch) -> Iterator[Pass]:
        """For each network, a supervised pass on all labels and a contrastive pass."""
        assert batch.labels is not None
        others = ~torch.eye(len(batch), dtype=torch.bool, device=self.hardware.device)
        for peer in self.model.peers:
            weak, strong = _copies(batch, self._weak, 1), _copies(batch, self.recipe.augmentation)
            yield partial(self._logits, peer), weak, partial(warm_up_losses, labels=batch.labels)
            yield self._contrast(peer, strong, others, _WARM_UP_TEMPERATURE)

    def _divided_passes(self, batch: Batch, divisions: list[Division]) -> Iterator[Pass]:
        """For each network, a semi-supervised pass with mixup and a contrastive pass."""
        assert batch.labels is not None
        logits, _ = self._read(iter([_copies(batch, self._weak)]))
        guesses = logits.softmax(dim=2).unflatten(1, (2, -1)).mean(dim=1)
        twice = torch.arange(len(batch), device=self.hardware.device).repeat(2)
        for index, (peer, division) in enumerate(zip(self.model.peers, divisions, strict=True)):
            targets = refined_targets(guesses[index], guesses[1 - index], batch.labels, division)
            strong = _copies(batch, self.recipe.augmentation)
            mixup = upload(Mixup.draw(strong.host.present, self.recipe.mixup), self.hardware.device)
            losses = partial(
                semi_supervised_losses,
                targets=mixup.blend(targets[twice]),
                division=division.of(twice),
                noisy_weight=self.model.noisy_weight,
            )
            yield partial(self._logits, peer), mixup.apply(strong), losses
            negatives = self.model.negatives(division.tags)
            yield self._contrast(peer, strong, negatives, self.model.temperature)

    def _contrast(self, peer: Peer, copies: Batch, negatives: Tensor, temperature: float) -> Pass:
        def losses(projections: Tensor) -> dict[str, Tensor]:
            return {"contrastive_loss": info_nce(projections, negatives, temperature)}

        return lambda part: self._outputs(peer, part)[1], copies, losses

    def _logits(self, peer: Peer, part: Batch) -> Tensor:
        return self._forward(peer, part).logits.float()

    def _outputs(self, peer: Peer, part: Batch) -> tuple[Tensor, Tensor]:
        output = self._forward(peer, part)
        with self.hardware.autocast():
            return output.logits.float(), peer.project(output.embedding)

    @torch.no_grad()
    def _read(self, batches: Iterator[Batch]) -> tuple[Tensor, Tensor]:
        """Both networks' logits and projections in eval mode, each (2, eyes, any)."""

        def read(parts: list[Batch]) -> list[Tensor]:
            return [
                torch.stack([torch.cat(self._outputs(peer, part), 1) for peer in self.model.peers])
                for part in parts
            ]

        modes = {module: module.training for module in self.model.modules()}
        self.model.eval()
        both = torch.cat(
            [part for batch in batches for part in self.batcher.run(read, batch)], dim=1
        )
        for module, training in modes.items():
            module.training = training
        grades = self.model.context.grades
        return both[..., :grades], both[..., grades:]


def _copies(batch: Batch, settings: Augmentation, count: int = 2) -> Batch:
    """Repeat the batch `count` times, with fresh augmentation each time."""
    pixels = batch.images.permute(0, 1, 3, 4, 2) * 255
    eyes, views = batch.present.shape
    draws = (Transform.draw(eyes, views, settings, torch.default_generator) for _ in range(count))
    transforms = upload(tuple(draws), pixels.device)
    images = torch.cat([transform.apply(pixels) for transform in transforms])
    copies = Batch(batch.ids * count, images.permute(0, 1, 4, 2, 3), batch.present.repeat(count, 1))
    return copies.with_host(HostCopy(batch.host.present.repeat(count, 1)))


def refined_targets(guess: Tensor, other: Tensor, labels: Tensor, division: Division) -> Tensor:
    """Soft targets from both networks' probabilities (eyes, grades), squared and rescaled.

    clean: trust * label + (1 - trust) * guess
    noisy: (guess + other) / 2
    """
    given = functional.one_hot(labels, guess.shape[1]).float()
    clean = guess.lerp(given, division.trust[:, None])
    targets = torch.where(division.clean[:, None], clean, (guess + other) / 2)
    return functional.normalize(targets**2, p=1, dim=1)


def warm_up_losses(logits: Tensor, labels: Tensor) -> dict[str, Tensor]:
    """Cross-entropy, and a penalty on confidence so that wrong labels can still be found."""
    logs = logits.log_softmax(dim=1)
    return {
        "clean_loss": functional.nll_loss(logs, labels),
        "confidence_loss": (logs.exp() * logs).sum(dim=1).mean(),
    }


def semi_supervised_losses(
    logits: Tensor, targets: Tensor, division: Division, noisy_weight: float
) -> dict[str, Tensor]:
    """The mean losses of the clean and of the noisy eyes (0 if there are none), and a prior.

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
    """The contrastive loss: the mean of -ln(e^s+ / (e^s+ + sum e^s-)), s = q . q' / temperature.

    The positive is an eye's other copy, and both copies of a negative count. An eye without
    negatives adds 0.

    Shapes:
        projections: (2 * eyes, any), unit vectors: every eye, then every eye again
        negatives:   (eyes, eyes), false on the diagonal
    """
    twins = torch.arange(len(projections), device=projections.device).roll(len(negatives))
    counted = negatives.repeat(2, 2) | functional.one_hot(twins, len(twins)).bool()
    similarity = projections @ projections.T / temperature
    return functional.cross_entropy(similarity.masked_fill(~counted, -math.inf), twins)
