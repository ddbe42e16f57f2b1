"""The recipe: the settings by which a network is trained, as docs/configuration.md lists them."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

# These settings enter an id only when they are set, so that stored runs keep their ids.
_LATER = (
    *("sampling", "backbone_rate_factor", "final_learning_rate", "clip_norm"),
    *("momentum", "schedule", "restart_epochs", "milestones", "rate_drop", "patience"),
    *("stop_after", "layer_decay", "frozen_epochs", "frozen_learning_rate", "mixup"),
    *("class_weights", "view_dropout", "frozen_stages"),
    *("loss", "decision", "cached_copies", "lesion_weight"),
)
# Raise it when the same settings would prepare other pictures.
PREPARATION_VERSION = 1
BACKBONE_INPUTS = ("mean", "std", "pooling")
_LATER_AUGMENTATION = (
    *("shift", "contrast", "hue", "tint", "blur", "noise", "one_warp"),
    "compression",
)


@dataclass(frozen=True)
class Preparation:
    """How a photograph is cropped, resized and normalised before a network sees it."""

    size: int = 224
    crop: bool = True
    enhance: bool = False
    normalise: bool = False

    @property
    def settings(self) -> dict[str, Any]:
        """The values that enter ids and stored records."""
        return without_defaults(self, ("enhance", "normalise"))


@dataclass(frozen=True)
class BackboneSpec:
    """The network that turns a picture into features, and the weights that it starts from.

    `weights` is "pretrained", "random" or a file; `options` go to the network's constructor.

    `mean` and `std` normalise RGB from 0 to 1, and `pooling` makes one vector of the last layer.
    Where they are None, they are those that the weights were trained with.
    """

    name: str = "resnet18.a1_in1k"
    weights: str = "pretrained"
    options: Mapping[str, Any] = field(default_factory=dict)
    mean: float | Sequence[float] | None = None
    std: float | Sequence[float] | None = None
    pooling: str | None = None

    def or_inputs_of(self, other: "BackboneSpec") -> Self:
        """Return a copy whose unset normalisation and pooling are those of `other`."""
        unset = [key for key in BACKBONE_INPUTS if getattr(self, key) is None]
        return replace(self, **{key: getattr(other, key) for key in unset})

    @property
    def weights_file(self) -> Path | None:
        """The path of the weights, or None if they are pretrained or random."""
        return None if self.weights in ("pretrained", "random") else Path(self.weights).expanduser()


@dataclass(frozen=True)
class Augmentation:
    """The largest random changes that training makes to a picture."""

    flip: bool = True
    rotation: float = 30.0
    zoom: float = 0.1
    brightness: float = 0.2
    saturation: float = 0.1
    shift: float = 0.0
    contrast: float = 0.0
    hue: float = 0.0
    tint: float = 0.0
    blur: float = 0.0
    noise: float = 0.0
    one_warp: bool = False
    compression: float = 0.0


@dataclass(frozen=True)
class Recipe:
    """Everything about a training run but its model and its data."""

    backbone: BackboneSpec = BackboneSpec()
    preparation: Preparation = Preparation()
    augmentation: Augmentation = Augmentation()
    epochs: int = 8
    batch_size: int = 16
    micro_batch_size: int | None = None
    optimiser: str = "adamw"
    learning_rate: float = 1e-3
    weight_decay: float = 0.05
    warmup: float = 0.2
    focal_gamma: float = 2.0
    select_by: str = "qwk"
    seed: int = 0
    sampling: str = "shuffled"
    backbone_rate_factor: float = 1.0
    final_learning_rate: float = 0.0
    clip_norm: float | None = None
    momentum: float = 0.9
    schedule: str = "cosine"
    restart_epochs: int = 4
    milestones: tuple[int, ...] = ()
    rate_drop: float = 0.1
    patience: int = 10
    stop_after: int | None = None
    layer_decay: float = 1.0
    frozen_epochs: int = 0
    frozen_learning_rate: float | None = None
    mixup: float = 0.0
    class_weights: str = "equal"
    view_dropout: float = 0.0
    frozen_stages: int = 0
    loss: str = "focal"
    decision: str = "most_probable"
    cached_copies: int | None = None
    lesion_weight: float = 0.0

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Self:
        """Build a recipe from nested mappings, as a study file or a stored record holds them."""
        parts = {
            "backbone": BackboneSpec(**settings.get("backbone", {})),
            "preparation": Preparation(**settings.get("preparation", {})),
            "augmentation": Augmentation(**settings.get("augmentation", {})),
            "milestones": tuple(settings.get("milestones", ())),
        }
        return cls(**{**settings, **parts})

    @property
    def settings(self) -> dict[str, Any]:
        """The values that enter ids and stored records."""
        settings = without_defaults(self, _LATER)
        settings["backbone"] = without_defaults(self.backbone, BACKBONE_INPUTS)
        settings["preparation"] = self.preparation.settings
        settings["augmentation"] = without_defaults(self.augmentation, _LATER_AUGMENTATION)
        if file := self.backbone.weights_file:
            # Its folder differs between machines. Its content is in the run's checksum.
            settings["backbone"]["weights"] = f"./{file.name}"
        return settings


def without_defaults(spec: Any, names: tuple[str, ...]) -> dict[str, Any]:
    """Return a dataclass as a dict, without those of `names` that have their default value."""
    unset = [name for name in names if getattr(spec, name) == getattr(type(spec), name)]
    return {name: value for name, value in asdict(spec).items() if name not in unset}
