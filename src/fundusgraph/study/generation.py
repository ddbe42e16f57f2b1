"""The settings of view generation. docs/generation.md describes each."""

from dataclasses import dataclass

# Raise one when its step would give other output for the same settings.
PRETRAINING_VERSION = 1
GENERATOR_VERSION = 1
SYNTHESIS_VERSION = 1

TINY = "tiny"


@dataclass(frozen=True)
class Pretraining:
    """The steps for which the tiny base model is trained from scratch."""

    autoencoder_steps: int = 400
    steps: int = 400


@dataclass(frozen=True)
class Tuning:
    """DreamBooth's settings, by default the paper's. No `lora_rank` tunes the whole U-Net."""

    steps: int = 15_000
    batch_size: int = 4
    learning_rate: float = 2e-6
    optimiser: str = "adamw_8bit"
    weight_decay: float = 0.01
    clip_norm: float = 1.0
    prior_weight: float = 1.0
    lora_rank: int | None = None
    micro_batch_size: int | None = None
    gradient_checkpointing: bool = False

    @property
    def pictures_at_once(self) -> int:
        """The pictures in one forward pass. A step has instance images and class images."""
        return self.micro_batch_size or 2 * self.batch_size


@dataclass(frozen=True)
class Sampling:
    """The settings of image-to-image sampling, by which views are generated."""

    strength: float = 0.8
    steps: int = 50
    guidance: float = 7.5
    batch_size: int = 8
    shards: int = 16
