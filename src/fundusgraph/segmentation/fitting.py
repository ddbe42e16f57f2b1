"""Training a segmenter, with the grading loop's optimiser, schedule and checkpoint."""

import math
import time
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from fundusgraph.core.errors import TrainingError
from fundusgraph.core.hashing import short_digest
from fundusgraph.core.parallel import ordered_map
from fundusgraph.core.progress import Progress, say
from fundusgraph.metrics.history import History, write_history
from fundusgraph.segmentation.examples import Example
from fundusgraph.segmentation.losses import segmentation_loss
from fundusgraph.segmentation.networks import UNet
from fundusgraph.segmentation.sampling import Sampler
from fundusgraph.study.specs import SegmenterSpec
from fundusgraph.training.augmentation import retouch
from fundusgraph.training.checkpoint import Checkpoint
from fundusgraph.training.hardware import Hardware
from fundusgraph.training.optimisation import build_optimiser, learning_rate, update


class SegmenterLearner:
    """A network, placed on the device, with its optimiser."""

    def __init__(self, network: UNet, spec: SegmenterSpec, hardware: Hardware) -> None:
        self.network, self.spec, self.hardware = hardware.place(network), spec, hardware
        network.encoder.requires_grad_(not spec.encoder_of)
        self.optimiser, self.scaler = build_optimiser(network, spec.recipe), hardware.scaler()

    def step(self, pictures: Tensor, targets: Tensor, rate: float) -> float:
        spec, recipe = self.spec, self.spec.recipe
        self.optimiser.zero_grad()
        size, total = recipe.micro_batch_size or recipe.batch_size, 0.0
        for part, wanted in zip(pictures.split(size), targets.split(size), strict=True):
            with self.hardware.autocast():
                logits = self.network(part)
            loss = segmentation_loss(spec.method.loss, logits, wanted, recipe.focal_gamma)
            loss = loss * len(part) / len(pictures)
            self.scaler.scale(loss).backward()
            total += loss.item()
        if not math.isfinite(total):
            raise TrainingError(
                f"{spec.id}: the loss is {total}. Lower the segmenter's learning_rate, or set "
                "precision=float32."
            )
        update(self.optimiser, self.scaler, rate, recipe.clip_norm)
        return total


def fit_segmenter(
    network: UNet,
    spec: SegmenterSpec,
    examples: Sequence[Example],
    validate: Callable[[], dict[str, float | None]],
    hardware: Hardware,
    checkpoint: Checkpoint,
) -> History:
    """Train, or go on from `checkpoint`. The last epoch stands: validation sets here are tiny."""
    recipe, sampler = spec.recipe, Sampler(examples, spec)
    learner = SegmenterLearner(network, spec, hardware)
    optimiser, scaler = learner.optimiser, learner.scaler
    steps = math.ceil((spec.method.samples or len(examples)) / recipe.batch_size)
    history: History = []
    if state := checkpoint.load():
        network.load_state_dict(state["network"])
        optimiser.load_state_dict(state["optimiser"])
        if state["scaler"]:  # Empty if the run began in another precision.
            scaler.load_state_dict(state["scaler"])
        history = state["history"]
        say(f"{spec.id}: resuming after epoch {len(history)} of {recipe.epochs}.")

    progress = Progress(spec.id, recipe.epochs * steps, done=len(history) * steps)
    for epoch in range(len(history), recipe.epochs):
        started, losses = time.monotonic(), []
        seed = int(short_digest([recipe.seed, epoch, spec.task]), 16)
        torch.manual_seed(seed)
        network.train().encoder.train(not spec.encoder_of)
        for number, batch in enumerate(_batches(sampler, spec, steps, seed, hardware.device)):
            rate = learning_rate(recipe, epoch * steps + number, recipe.epochs * steps)
            losses.append(learner.step(*batch, rate))
            progress.advance(f"epoch {epoch + 1} of {recipe.epochs}, loss {np.mean(losses):.3f}")
        scores = {f"validation_{name}": value for name, value in validate().items()}
        seconds = round(time.monotonic() - started, 2)
        loss = float(np.mean(losses))
        history.append({"epoch": epoch + 1, "loss": loss, **scores, "seconds": seconds})
        state = {
            "network": network.state_dict(),
            "optimiser": optimiser.state_dict(),
            "scaler": scaler.state_dict(),
        }
        checkpoint.save({**state, "history": history})
        write_history(checkpoint.folder / "history.csv", history)
    return history


def _batches(
    sampler: Sampler, spec: SegmenterSpec, steps: int, seed: int, device: torch.device
) -> Iterator[tuple[Tensor, Tensor]]:
    def draw(step: int) -> list[Tensor]:
        arrays = sampler.batch(spec.recipe.batch_size, np.random.default_rng([seed, step]))
        return [torch.from_numpy(array) for array in arrays]

    generator = torch.Generator().manual_seed(seed)
    for pictures, targets in ordered_map(draw, range(steps), threads=1):
        # About the background, so that brightness means a lesion's contrast in even lighting.
        levels = pictures.to(device).float() - sampler.background
        changed = retouch(levels, spec.recipe.augmentation, generator) + sampler.background / 255
        yield changed.clamp_(0, 1).permute(0, 3, 1, 2), targets.to(device).permute(0, 3, 1, 2)
