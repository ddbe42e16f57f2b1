"""One segmentation network: building, loading, saving and applying it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

from fundusgraph.core.errors import ConfigError, FormatError
from fundusgraph.core.files import atomic_folder
from fundusgraph.core.formats import SEGMENTER, StrPath
from fundusgraph.data.check.inspection import save_signatures
from fundusgraph.data.check.seen import TRAINING_SIGNATURES
from fundusgraph.data.framing import Plane
from fundusgraph.data.images import Pixels
from fundusgraph.metrics.history import History, write_history
from fundusgraph.models.backbones.weights import read_weights
from fundusgraph.segmentation.lighting import even_lighting
from fundusgraph.segmentation.networks import UNet
from fundusgraph.study.recipe import Recipe
from fundusgraph.study.specs import SegmenterMethod, SegmenterSpec
from fundusgraph.training.model_folder import write_weights


@dataclass(frozen=True)
class Segmenter:
    """A U-Net with its settings. `folded`, a faster copy of a frozen network, runs if given."""

    spec: SegmenterSpec
    network: UNet
    folded: UNet | None = None

    @classmethod
    def build(cls, spec: SegmenterSpec, pretrained: bool = True) -> Self:
        """Build an untrained segmenter, with the backbone's weights only if `pretrained`."""
        backbone = spec.recipe.backbone
        backbone = backbone if pretrained else replace(backbone, weights="random")
        network = UNet(spec.task, spec.method, backbone, spec.recipe.preparation.size)
        if patch := spec.method.patch:
            try:
                with torch.no_grad():
                    network.eval()(torch.zeros(1, 3, patch, patch))
            except (AssertionError, RuntimeError) as error:
                raise ConfigError(
                    f"The backbone '{backbone.name}' cannot take both whole pictures and patches "
                    f"of {patch} px ({error}). Set the segmenter's 'patch' to null."
                ) from None
        return cls(spec, network)

    @classmethod
    def load(cls, path: StrPath, spec: SegmenterSpec) -> Self:
        """Load a frozen segmenter on the CPU.

        Args:
            path: A segmenter's folder, which says what network it holds, or a file of weights.
            spec: The study's settings for this segmenter, which a bare file must fit.

        Example:
            >>> segmenter = Segmenter.load(study.layout.segmenter(spec), spec)
            >>> probabilities = segmenter.segment(prepared.pixels)
        """
        path = Path(path)
        if path.is_dir():
            settings = SEGMENTER.read(path)["settings"]
            if settings["task"] != spec.task:
                raise ConfigError(
                    f"{path} holds a {settings['task']} segmenter, and is named for the "
                    f"{spec.task}. Correct the segmenter's 'weights'."
                )
            recipe = Recipe.from_settings(settings["recipe"])
            if (crop := recipe.preparation.crop) != spec.recipe.preparation.crop:
                raise ConfigError(
                    f"{path} was trained with preparation.crop {str(crop).lower()}, and would see "
                    "photographs in another frame. Set that in the grading model's recipe."
                )
            spec = replace(
                spec, method=SegmenterMethod.from_settings(settings["method"]), recipe=recipe
            )
            path = path / "weights.safetensors"
        segmenter = cls.build(spec, pretrained=False)
        # A shipped segmenter leaves these out, as they are most of its encoder.
        fresh = segmenter.network.state_dict()
        idle = {name: fresh[name] for name in segmenter.network.unused_weights()}
        try:
            segmenter.network.load_state_dict({**idle, **read_weights(path)})
        except RuntimeError as error:
            raise FormatError(
                f"{path} does not fit the {spec.task} segmenter "
                f"({' '.join(str(error).split())[:200]}). Make the segmenter's decoder, widths and "
                "backbone those that it was trained with, or name its whole folder."
            ) from None
        segmenter.network.requires_grad_(False).eval()
        return segmenter

    def save(
        self,
        folder: Path,
        history: History,
        signatures: Mapping[str, bytes],
        record: Mapping[str, Any],
    ) -> None:
        """Write the segmenter's folder. The training images' `signatures` later reveal leaks."""
        with atomic_folder(folder) as partial:
            checksum = write_weights(partial, self.network.state_dict())
            write_history(partial / "history.csv", history)
            save_signatures(partial / TRAINING_SIGNATURES, signatures)
            SEGMENTER.write(
                partial, {**record, "settings": self.spec.settings, "weights_sha256": checksum}
            )

    def segment(self, prepared: Pixels, half_turn: bool = False) -> Plane:
        """Predict probabilities (structures, size, size) for a prepared picture.

        With `half_turn`, they are averaged with those of the picture rotated by 180 degrees.
        """
        picture = even_lighting(prepared) if self.spec.method.even_lighting else prepared
        return self.probabilities(picture, half_turn)

    @torch.no_grad()
    def probabilities(self, picture: Pixels, half_turn: bool = False) -> Plane:
        """As `segment`, for a picture whose illumination is already corrected."""
        network = (self.folded or self.network).eval()
        device = next(network.parameters()).device
        x = torch.from_numpy(np.array(picture)).to(device)[None].permute(0, 3, 1, 2) / 255
        result = network(x).float().sigmoid()
        if half_turn:
            result = (result + network(x.flip(2, 3)).float().sigmoid().flip(2, 3)) / 2
        return result[0].contiguous().cpu().numpy()
