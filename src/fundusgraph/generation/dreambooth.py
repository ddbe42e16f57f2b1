"""DreamBooth: fine-tuning a U-Net on one view, with the class-preserving loss."""

import math
import time
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from fundusgraph.core.errors import ConfigError, TrainingError
from fundusgraph.core.hashing import short_digest
from fundusgraph.core.progress import Progress, say
from fundusgraph.generation.denoising import NoisedBatch
from fundusgraph.metrics.history import History
from fundusgraph.study.dataset_specs import GeneratorSet, GeneratorSpec
from fundusgraph.training.checkpoint import Checkpoint
from fundusgraph.training.hardware import Hardware
from fundusgraph.training.optimisation import restore_optimiser, update

# A whole U-Net with its optimiser takes gigabytes, and so a while to write.
CHECKPOINT_SECONDS = 600
_HISTORY_ROWS = 50
_HELD_OUT_DRAWS = 64


@dataclass(frozen=True)
class EncodedImages:
    """The latents of a generator's images, and in `text` its embedded prompt and class prompt."""

    instances: Tensor
    classes: Tensor
    held_out: Tensor
    text: Tensor


class DreamBooth:
    """Fine-tunes the parameters of `unet` that require a gradient."""

    def __init__(
        self,
        unet: nn.Module,
        schedule: Any,
        spec: GeneratorSpec,
        data: EncodedImages,
        hardware: Hardware,
    ) -> None:
        self._unet, self._schedule, self._spec, self._data = unet, schedule, spec, data
        self._hardware, self._tuning = hardware, spec.set.tuning
        self._text = data.text.to(hardware.device)
        self._tuned = {
            name: parameter
            for name, parameter in unet.named_parameters()
            if parameter.requires_grad
        }
        self._optimiser = build_optimiser(list(self._tuned.values()), spec.set)
        self._scaler = hardware.scaler()

    def fit(self, checkpoint: Checkpoint, save_every_step: bool = False) -> History:
        """Train, resuming from `checkpoint`. Each step is seeded, so resuming changes nothing."""
        steps, name = self._tuning.steps, self._spec.id
        history: History = []
        losses: list[float] = []
        if state := checkpoint.load():
            self._unet.load_state_dict(state["weights"], strict=False)
            restore_optimiser(self._optimiser, self._scaler, state)
            history, losses = state["history"], state["losses"]
            say(f"{name}: resuming after step {len(losses):,} of {steps:,}.")
        else:
            history.append({"step": 0, "loss": None, "held_out_loss": self.held_out_loss()})
        progress, saved = Progress(name, steps, done=len(losses)), time.monotonic()
        every = max(100, steps // _HISTORY_ROWS)
        while len(losses) < steps:
            losses.append(self.step(len(losses)))
            recent = losses[(len(losses) - 1) // every * every :]
            loss = sum(recent) / len(recent)
            if len(recent) == every or len(losses) == steps:
                held_out = self.held_out_loss()
                history.append({"step": len(losses), "loss": loss, "held_out_loss": held_out})
            progress.advance(f"step {len(losses):,} of {steps:,}, loss {loss:.4f}")
            if save_every_step or time.monotonic() - saved >= CHECKPOINT_SECONDS:
                checkpoint.save({**self._state(), "history": history, "losses": losses})
                saved = time.monotonic()
        return history

    def step(self, number: int) -> float:
        """Take one step. The loss is the instance images' plus `prior_weight` times the class's."""
        tuning, generator = self._tuning, self._generator(number)
        groups = [group for group in (self._data.instances, self._data.classes) if len(group)]
        drawn = [
            group[torch.randint(len(group), (tuning.batch_size,), generator=generator)]
            for group in groups
        ]
        noised = NoisedBatch.draw(self._schedule, torch.cat(drawn), generator)
        group = torch.arange(len(groups)).repeat_interleave(tuning.batch_size)
        weights = (torch.tensor([1, tuning.prior_weight])[group] / tuning.batch_size).to(self._text)
        text, total = self._text[group], 0.0
        self._unet.train()
        self._optimiser.zero_grad()
        for rows in self._parts(len(group)):
            with self._hardware.autocast():
                loss = (weights[rows] * noised.errors(self._unet, text, rows)).sum()
            self._scaler.scale(loss).backward()
            total += loss.item()
        if not math.isfinite(total):
            raise TrainingError(
                f"{self._spec.id}: the loss is {total} at step {number + 1:,}. Lower "
                f"{self._spec.set.key('tuning.learning_rate')}, or set precision=float32."
            )
        update(self._optimiser, self._scaler, tuning.learning_rate, tuning.clip_norm)
        return total

    @torch.no_grad()
    def held_out_loss(self) -> float | None:
        """The loss on the held-out images, always with the same noise so that values compare."""
        if not len(held_out := self._data.held_out):
            return None
        moments = held_out[torch.arange(_HELD_OUT_DRAWS) % len(held_out)]
        noised = NoisedBatch.draw(self._schedule, moments, self._generator("held out"))
        text = self._text[:1].expand(len(moments), -1, -1)
        self._unet.eval()
        with self._hardware.autocast():
            errors = [noised.errors(self._unet, text, rows) for rows in self._parts(len(moments))]
        return torch.cat(errors).mean().item()

    def _parts(self, rows: int) -> list[slice]:
        size = self._tuning.pictures_at_once
        return [slice(start, start + size) for start in range(0, rows, size)]

    def _generator(self, occasion: object) -> torch.Generator:
        seed = short_digest([self._spec.set.seed, self._spec.name, occasion])
        return torch.Generator().manual_seed(int(seed, 16))

    def _state(self) -> dict[str, Any]:
        return {
            "weights": {name: parameter.detach() for name, parameter in self._tuned.items()},
            "optimiser": self._optimiser.state_dict(),
            "scaler": self._scaler.state_dict(),
        }


def require_optimiser(generators: GeneratorSet, device: torch.device) -> None:
    """Raise if the chosen optimiser cannot run on `device`."""
    if generators.tuning.optimiser == "adamw_8bit" and device.type != "cuda":
        raise ConfigError(
            f"8-bit Adam needs CUDA, and this job runs on the {device.type.upper()}. Set "
            f"{generators.key('tuning.optimiser')} to adamw, or run it on a GPU."
        )


def build_optimiser(
    parameters: list[nn.Parameter], generators: GeneratorSet
) -> torch.optim.Optimizer:
    """Build AdamW, or bitsandbytes' 8-bit AdamW."""
    settings: dict[str, Any] = {
        "lr": generators.tuning.learning_rate,
        "weight_decay": generators.tuning.weight_decay,
    }
    if generators.tuning.optimiser == "adamw":
        return torch.optim.AdamW(parameters, **settings, fused=True)
    try:
        from bitsandbytes.optim import AdamW8bit
    except ImportError:
        raise ConfigError(
            "8-bit Adam needs bitsandbytes. Install it, or set "
            f"{generators.key('tuning.optimiser')} to adamw."
        ) from None
    return AdamW8bit(parameters, **settings)
