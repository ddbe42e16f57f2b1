"""A frozen backbone's features, computed once for each picture and kept on disk.

A file is named after the prepared picture's pixels, in a folder that is named after the backbone's
weights. So every run, split and dataset of a study shares them, and none can be out of date.
"""

import hashlib
import os
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from fundusgraph.core.errors import FormatError
from fundusgraph.core.files import atomic_file
from fundusgraph.core.hashing import short_digest
from fundusgraph.core.progress import Progress
from fundusgraph.data.cache import ABSENT
from fundusgraph.data.compression import compress_at_random
from fundusgraph.data.eyes import Eyes, RunData
from fundusgraph.data.images import Pixels
from fundusgraph.models.backbones.patches import PatchEncoder, frozen_encoder
from fundusgraph.study.recipe import Augmentation
from fundusgraph.training.augmentation import Warp, augment

# Raise it when the same weights and pixels would give other features.
FEATURES_VERSION = 1


class FeatureCache:
    """The on-disk cache of one frozen encoder's features.

    Copy 0 of a picture is the picture itself. Each further copy has a fixed random augmentation.
    """

    def __init__(self, root: Path, encoder: PatchEncoder, augmentation: Augmentation) -> None:
        weights = hashlib.sha256()
        for tensor in encoder.state_dict().values():
            weights.update(tensor.cpu().contiguous().numpy().tobytes())
        self._folder = root / short_digest([weights.hexdigest(), encoder.layers, FEATURES_VERSION])
        self._encoder, self._augmentation = encoder, augmentation
        self.patch = encoder.patch

    def path(self, picture: Pixels, copy: int) -> Path:
        """The file with the features of this copy of a picture. It is written if missing."""
        name = _name(picture)
        kind = f"{short_digest(asdict(self._augmentation))}-{copy}" if copy else "plain"
        path = self._folder / kind / f"{name}.npy"
        if not path.exists():
            features = self._encoded(picture, copy)
            # Jobs that run side by side may come to the same picture.
            temporary = path.with_suffix(f".{os.uname().nodename}-{os.getpid()}")
            with atomic_file(temporary) as partial, partial.open("wb") as file:
                np.save(file, features)
            temporary.replace(path)
        return path

    def attach(self, eyes: Eyes, copies: int = 0) -> Eyes:
        """Return `eyes` with cached features, for each picture and `copies` augmented copies."""
        rows: list[int] = eyes.rows[eyes.rows != ABSENT].tolist()
        wanted = [(row, n) for n in range(copies + 1) for row in sorted(set(rows))]
        progress = Progress("Encoding photographs", len(wanted))
        paths = {(row, n): self.path(eyes.pixels[row], n) for row, n in progress.counting(wanted)}

        @cache
        def move(row: int, copy: int) -> NDArray[np.float32]:
            return self.warp(eyes.pixels[row], copy).inverse()[0].numpy()

        return replace(eyes, features=lambda row, copy: read_features(paths[row, copy]), moves=move)

    def warp(self, picture: Pixels, copy: int) -> Warp:
        """The affine transform of this copy, so that masks and findings can be moved alike."""
        if not copy:
            return Warp(torch.eye(2)[None], torch.zeros(1, 2))
        return Warp.draw(1, 1, self._augmentation, _generator(picture, copy, "warp"))

    def _encoded(self, picture: Pixels, copy: int) -> NDArray[np.float16]:
        device, settings = self._encoder.mean.device, self._augmentation
        if copy:
            generator = _generator(picture, copy, "colour")
            rng = np.random.default_rng(generator.initial_seed())
            # JPEG's ringing would otherwise pass for retina in the surround.
            saved = compress_at_random(picture, settings.compression, rng) * (picture > 0)
            pixels = torch.from_numpy(saved).to(device)[None, None]
            image = augment(pixels, settings, generator, self.warp(picture, copy))[0]
        else:
            image = torch.from_numpy(np.array(picture)).to(device)[None].float().div_(255)
        return self._encoder.patches(image.permute(0, 3, 1, 2))[0].cpu().numpy()


def feature_cache(data: RunData, model: nn.Module) -> FeatureCache | None:
    """The study's feature cache for this model, or None if the run does not use one."""
    recipe = data.run.recipe
    if recipe.cached_copies is None or not (encoder := frozen_encoder(model)):
        return None
    return FeatureCache(data.layout.features, encoder, recipe.augmentation)


def read_features(path: Path) -> NDArray[np.float16]:
    """Read one picture's cached features, (rows, columns, width)."""
    try:
        return np.load(path)
    except (OSError, ValueError, EOFError) as error:
        raise FormatError(f"{path} is damaged ({error}). Delete it, and run again.") from None


def _name(picture: Pixels) -> str:
    return hashlib.sha256(np.ascontiguousarray(picture).data).hexdigest()[:32]


def _generator(picture: Pixels, copy: int, purpose: str) -> torch.Generator:
    return torch.Generator().manual_seed(int(short_digest([_name(picture), copy, purpose]), 16))
