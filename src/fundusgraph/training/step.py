"""One update of a model."""

import math
from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

from fundusgraph.core.errors import TrainingError
from fundusgraph.models import Batch, GradingModel, Output
from fundusgraph.study.specs import Recipe
from fundusgraph.training.hardware import Hardware
from fundusgraph.training.memory import MicroBatcher
from fundusgraph.training.optimisation import build_optimiser, focal_loss, update


class Learner:
    """A model with its optimiser. A method that learns in another way is a subclass."""

    def __init__(self, model: GradingModel, recipe: Recipe, hardware: Hardware) -> None:
        self.model, self.recipe, self.hardware = hardware.place(model), recipe, hardware
        self.optimiser = build_optimiser(self.model, recipe)
        self.batcher = MicroBatcher(recipe.micro_batch_size or recipe.batch_size)
        self.scaler = hardware.scaler()

    @property
    def warm_up_epochs(self) -> int:
        """The first epochs, whose steps are not of the kind, or the cost, of the rest."""
        return self.recipe.frozen_epochs

    def start_epoch(self, epoch: int) -> None:
        self.model.train()
        self.model.start_epoch(epoch)

    def step(self, batch: Batch, rate: float) -> dict[str, float]:
        """Returns `loss`, its terms and statistics. A loss that is not finite is not applied."""
        figures = self.batcher.run(self._accumulate, batch)
        if math.isfinite(figures["loss"]):
            update(self.optimiser, self.scaler, rate, self.recipe.clip_norm)
        return figures

    def state_dict(self) -> dict[str, Any]:
        return {
            "model": self.model.state_dict(),
            "optimiser": self.optimiser.state_dict(),
            "scaler": self.scaler.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.model.load_state_dict(state["model"])
        self.optimiser.load_state_dict(state["optimiser"])
        if state["scaler"]:  # Empty if the run began in another precision.
            self.scaler.load_state_dict(state["scaler"])

    def _forward(self, part: Batch) -> Output:
        try:
            with self.hardware.autocast():
                return self.model(part)
        except ValueError as error:
            if "more than 1 value per channel" not in str(error):
                raise
            raise TrainingError(
                "Batch normalisation cannot train on a single photograph of this size. Raise the "
                "recipe's batch_size, micro_batch_size or preparation.size."
            ) from None

    def _accumulate(self, parts: list[Batch]) -> dict[str, float]:
        self.optimiser.zero_grad()
        eyes = sum(map(len, parts))
        sums: dict[str, list[Tensor]] = defaultdict(list)
        for part in parts:
            assert part.labels is not None
            output = self._forward(part)
            focal = focal_loss(output.logits, part.labels, self.recipe.focal_gamma)
            loss = sum(
                output.losses.values(), focal.new_zeros(()) if self.model.own_loss else focal
            )
            share = len(part) / eyes
            self.scaler.scale(loss * share).backward()
            terms = {f"{name}_loss": value for name, value in output.losses.items()}
            for name, value in {
                "loss": loss,
                "focal_loss": focal,
                **terms,
                **output.statistics,
            }.items():
                sums[name].append(value.detach().float() * share)
        # One transfer, as each makes the host wait for the GPU.
        totals = torch.stack([torch.stack(values).sum() for values in sums.values()])
        return dict(zip(sums, totals.tolist(), strict=True))
