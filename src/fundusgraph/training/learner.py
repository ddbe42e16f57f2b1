"""The learner of grading models: their batches, training step and validation."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fundusgraph.core.errors import ConfigError, TrainingError
from fundusgraph.core.hashing import short_digest
from fundusgraph.data.eyes import Eyes
from fundusgraph.metrics.history import History
from fundusgraph.metrics.predictions import Predictions
from fundusgraph.models import Batch, GradingModel, Output
from fundusgraph.models.backbones.patches import frozen_encoder
from fundusgraph.models.frozen import FrozenModel
from fundusgraph.models.transfer import upload
from fundusgraph.study.recipe import Recipe
from fundusgraph.training.augmentation import Mixup
from fundusgraph.training.batches import steps_per_epoch, training_batches
from fundusgraph.training.freezing import Freezer
from fundusgraph.training.hardware import Hardware
from fundusgraph.training.inference import infer
from fundusgraph.training.loop import Learner
from fundusgraph.training.losses import grading_loss
from fundusgraph.training.memory import MicroBatcher
from fundusgraph.training.optimisation import best_epoch, build_optimiser, restore_optimiser, update

# Labels, and how much each counts; both (eyes,). A blend of two eyes has two such pairs.
Targets = list[tuple[Tensor, Tensor]]


class GraderLearner(Learner[Eyes, Batch]):
    """Trains a grading model, and keeps the weights of its best epoch in `best_weights`.

    A method that trains in another way overrides `inspect`, `batches` or `_compute_gradients`.
    """

    def __init__(self, model: GradingModel, recipe: Recipe, hardware: Hardware) -> None:
        self.model, self.recipe, self.hardware = hardware.place(model), recipe, hardware
        self._check_recipe()
        self.optimiser = build_optimiser(self.model, recipe)
        self.batcher = MicroBatcher(recipe.micro_batch_size or recipe.batch_size)
        self.scaler = hardware.scaler()
        self.best_weights: dict[str, Tensor] = {}
        self._class_weights = torch.ones(model.context.grades, device=hardware.device)
        self._freezer = Freezer(model, recipe)

    @property
    def warm_up_epochs(self) -> int:
        return self.recipe.frozen_epochs

    def steps_per_epoch(self, data: Eyes) -> int:
        return steps_per_epoch(data, self.recipe.batch_size)

    def start_epoch(self, data: Eyes, epoch: int, seed: int) -> Iterator[Batch]:
        # Two streams, so that the model's random draws do not change the batches that it is shown.
        torch.manual_seed(int(short_digest([seed, epoch, "model"]), 16))
        self.inspect(data, epoch)
        self.model.train()
        self._freezer.start_epoch(epoch)
        self.model.start_epoch(epoch)
        return self.batches(data, int(short_digest([seed, epoch, "batches"]), 16))

    def inspect(self, eyes: Eyes, epoch: int) -> None:
        """Look at all training eyes before an epoch. Here, that gives the class weights."""
        if self.recipe.class_weights == "balanced":
            labels = eyes.labels[eyes.trainable]
            counts = np.bincount(labels, minlength=self.model.context.grades)
            self._class_weights.copy_(torch.from_numpy(1 / counts.clip(min=1)).float())

    def batches(self, eyes: Eyes, seed: int) -> Iterator[Batch]:
        """One epoch of training batches."""
        return training_batches(eyes, self.recipe, self.hardware.device, seed)

    def step(self, batch: Batch, rate: float) -> dict[str, float]:
        found = self._compute_gradients(batch)
        # One transfer, as each makes the host wait for the GPU.
        values = dict(zip(found, torch.stack([*found.values()]).tolist(), strict=True))
        if math.isfinite(values["loss"]):
            update(self.optimiser, self.scaler, rate, self.recipe.clip_norm)
        return values

    def validate(self, data: Eyes) -> dict[str, float | None]:
        """Score the validation eyes, calibrated on themselves. With no eyes, return no scores."""
        if not len(data):
            return {}
        # Where a grade depends on the batch, it must be the batch that prediction will use.
        size = self.recipe.batch_size if self.model.reads_batch else self.batcher.size
        probabilities, _ = infer(self.model, data, size)
        predictions = Predictions(data.ids, data.patients, data.labels, probabilities)
        return predictions.calibrated(predictions, self.recipe.decision).scores.summary

    def end_epoch(self, history: History) -> None:
        if best_epoch(history, self.recipe.select_by) == len(history):
            current = self.model.state_dict()
            self.best_weights = {key: value.to("cpu", copy=True) for key, value in current.items()}

    def state_dict(self) -> dict[str, Any]:
        latest = {
            "model": self.model.state_dict(),
            "optimiser": self.optimiser.state_dict(),
            "scaler": self.scaler.state_dict(),
        }
        return {"learner": latest, "weights": self.best_weights}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.model.load_state_dict(state["learner"]["model"])
        restore_optimiser(self.optimiser, self.scaler, state["learner"])
        self.best_weights = state["weights"]

    def _unsupported(self) -> Mapping[str, object]:
        """The recipe's keys that this model cannot honour, with the values that turn them off."""
        defaults = {"mixup": 0, "class_weights": "equal", "loss": "focal"}
        return defaults if self.model.own_loss else {}

    def _check_recipe(self) -> None:
        """Refuse recipe settings that this model would otherwise silently ignore."""
        name = type(self.model).__name__
        # A study sets cached_copies for all its rows, with or without a frozen transformer.
        copies = self.recipe.cached_copies if frozen_encoder(self.model) else None
        if copies is not None and self.recipe.mixup:
            raise ConfigError(
                "The recipe's mixup blends pictures, and cached_copies keeps only their features. "
                f"Set mixup to 0, or cached_copies to null, for {name}."
            )
        if copies and self.recipe.augmentation.one_warp:
            raise ConfigError(
                "Each photograph's cached copies are turned by themselves, and the recipe's "
                f"one_warp wants an eye's views turned together. Set cached_copies to 0 for {name}."
            )
        takes_masks = isinstance(self.model, FrozenModel) and copies is not None
        if self.recipe.lesion_weight and not takes_masks:
            raise ConfigError(
                "The recipe's lesion_weight needs cached_copies, and a model such as patch_grader. "
                f"Set it to 0 for {name}."
            )
        for key, off in self._unsupported().items():
            if getattr(self.recipe, key) != off:
                raise ConfigError(
                    f"The recipe's {key} acts on the usual loss, but {name} sets own_loss. "
                    f"Set {key} to {off} in its recipe."
                )

    def _compute_gradients(self, batch: Batch) -> dict[str, Tensor]:
        """Accumulate the batch's gradients, and return its losses and statistics."""
        assert batch.labels is not None
        weights = self._class_weights[batch.labels]
        labels, weights = batch.labels, weights / weights.mean()
        targets = [(labels, weights)]
        if self.recipe.mixup:  # Before the batch is cut, so that cutting changes no pair.
            mixup = upload(Mixup.draw(batch.host.present, self.recipe.mixup), self.hardware.device)
            targets = [
                (labels, mixup.weight * weights),
                (labels[mixup.partners], (1 - mixup.weight) * weights[mixup.partners]),
            ]
            batch = mixup.apply(batch)
        return self.batcher.run(lambda parts: self._accumulate(parts, targets), batch)

    def _forward(self, model: GradingModel, part: Batch) -> Output:
        try:
            with self.hardware.autocast():
                return model(part)
        except ValueError as error:
            if "more than 1 value per channel" not in str(error):
                raise
            raise TrainingError(
                "Batch normalisation cannot train on a single photograph of this size. Raise the "
                "recipe's batch_size, micro_batch_size or preparation.size."
            ) from None

    def _accumulate(self, parts: list[Batch], targets: Targets) -> dict[str, Tensor]:
        """Run the micro-batches forward and backward, and return their weighted mean values."""
        self.optimiser.zero_grad()
        eyes, done = sum(map(len, parts)), 0
        sums: dict[str, list[Tensor]] = defaultdict(list)
        for part in parts:
            rows, done = slice(done, done + len(part)), done + len(part)
            output = self._forward(self.model, part)
            losses = [*output.losses.values()]
            terms = {f"{name}_loss": value for name, value in output.losses.items()}
            if not self.model.own_loss:
                first = self._grading_loss(output.logits, targets, rows)
                losses, terms = [first, *losses], {f"{self.recipe.loss}_loss": first, **terms}
            if not losses:
                raise TrainingError(
                    f"{type(self.model).__name__} sets own_loss, but its output has no losses. "
                    "Return them from `grade`, or leave own_loss false."
                )
            loss, share = sum(losses[1:], losses[0]), len(part) / eyes
            self.scaler.scale(loss * share).backward()
            for name, value in {"loss": loss, **terms, **output.statistics}.items():
                sums[name].append(value.detach().float() * share)
        return {name: torch.stack(values).sum() for name, values in sums.items()}

    def _grading_loss(self, logits: Tensor, targets: Targets, eyes: slice) -> Tensor:
        each = [
            grading_loss(self.recipe, logits, labels[eyes], weights[eyes])
            for labels, weights in targets
        ]
        return torch.stack(each).sum()
