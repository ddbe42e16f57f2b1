"""The cost of feeding a network: from our cache, and in the usual way."""

from collections import deque
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset
from torchvision.transforms import v2

from benchmarks.timing import Comparison, compare
from fundusgraph.core.search import walk
from fundusgraph.data.cache import ImageCache, build_cache
from fundusgraph.data.eyes import Eyes
from fundusgraph.data.images import SUFFIXES
from fundusgraph.data.manifest import Manifest, Sample
from fundusgraph.data.phantom.anatomy import grow_eye
from fundusgraph.data.phantom.camera import photograph
from fundusgraph.study.recipe import Recipe
from fundusgraph.training.batches import training_batches

MFIDDR_SIZE = (2124, 2056)


def full_size_photographs(data_root: Path, scratch: Path) -> tuple[list[Path], str]:
    """Up to 32 full-size photographs, real or synthetic, and a description of them."""
    real = [Path(e.path) for e in walk(data_root / "MFIDDR") if e.name.lower().endswith(SUFFIXES)]
    if real:
        return real[:32], "MFIDDR"
    rng = np.random.default_rng(0)
    files = [scratch / f"{number}.jpg" for number in range(4)]
    for file in files:
        shot = photograph(grow_eye(rng, 3, 1, left=True), 0, MFIDDR_SIZE[1], rng)
        Image.fromarray(shot.pixels).resize(MFIDDR_SIZE).save(file, quality=90)
    return files, "synthetic phantoms of MFIDDR's size, as MFIDDR is not under the data root"


def cached_eyes(files: list[Path], count: int, recipe: Recipe, folder: Path) -> Eyes:
    """Cache `count` eyes of two views, cycling through `files`."""
    names = [str(file.absolute()) for file in files]
    samples = [
        Sample(
            str(n), str(n), "train", n % 5, tuple(names[(2 * n + v) % len(names)] for v in (0, 1))
        )
        for n in range(count)
    ]
    manifest = Manifest(Path(), samples).with_checksums()
    build_cache(manifest, recipe.preparation, folder, torch.get_num_threads())
    cache = ImageCache(folder)
    ids = tuple(sample.id for sample in samples)
    return Eyes(ids, ids, np.arange(count) % 5, cache.rows(manifest, samples), cache.pixels)


class DecodedEachTime(Dataset):
    """The usual loader: decode each time, resize first, and augment alike with torchvision."""

    def __init__(self, files: list[Path], count: int, recipe: Recipe) -> None:
        self.files, self.count = files, count
        settings, size = recipe.augmentation, recipe.preparation.size
        zoom = (1 - settings.zoom, 1 + settings.zoom)
        bilinear = v2.InterpolationMode.BILINEAR
        self.transform = v2.Compose(
            [
                v2.Resize((size, size)),
                v2.RandomHorizontalFlip(),
                v2.RandomVerticalFlip(),
                v2.RandomAffine(settings.rotation, scale=zoom, interpolation=bilinear),
                v2.ColorJitter(brightness=settings.brightness, saturation=settings.saturation),
                v2.PILToTensor(),
                v2.ToDtype(torch.float32, scale=True),
            ]
        )

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> torch.Tensor:
        with Image.open(self.files[index % len(self.files)]) as image:
            return self.transform(image.convert("RGB"))


def input_speedup(files: list[Path], eyes: Eyes, recipe: Recipe) -> Comparison:
    """The usual loader's time over ours, for the same number of pictures on all cores."""
    loader = DataLoader(
        DecodedEachTime(files, 2 * len(eyes), recipe),
        batch_size=2 * recipe.batch_size,
        num_workers=torch.get_num_threads(),
        persistent_workers=True,
    )
    return compare(
        "input_speedup",
        lambda: deque(loader, maxlen=0),
        lambda: deque(training_batches(eyes, recipe, torch.device("cpu"), 0), maxlen=0),
        rounds=5,
        warm_up=1,
    )
