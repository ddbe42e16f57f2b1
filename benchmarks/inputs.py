"""The cost of feeding a network: from our cache, and in the usual way."""

from collections import deque
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch.nn import functional
from torch.utils.data import DataLoader, Dataset
from torchvision.transforms import v2

from benchmarks.steps import make_learner, synchronise
from benchmarks.timing import Comparison, compare
from fundusgraph.core.progress import Progress
from fundusgraph.core.search import walk
from fundusgraph.data.cache import ImageCache, build_cache
from fundusgraph.data.eyes import Eyes
from fundusgraph.data.images import SUFFIXES
from fundusgraph.data.manifest import Manifest, Sample
from fundusgraph.data.phantom.anatomy import grow_eye
from fundusgraph.data.phantom.camera import photograph
from fundusgraph.models.baselines.view_concat import ViewConcat
from fundusgraph.study.recipe import Recipe
from fundusgraph.training.batches import training_batches
from fundusgraph.training.hardware import Hardware
from fundusgraph.training.loop import train_epoch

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


def usual_loader(files: list[Path], eyes: Eyes, recipe: Recipe, pinned: bool = False) -> DataLoader:
    """Batches of as many pictures as ours have, from a worker on each core."""
    return DataLoader(
        DecodedEachTime(files, 2 * len(eyes), recipe),
        batch_size=2 * recipe.batch_size,
        num_workers=torch.get_num_threads(),
        pin_memory=pinned,
        persistent_workers=True,
    )


def loop_speedup(files: list[Path], eyes: Eyes, recipe: Recipe, hardware: Hardware) -> Comparison:
    """The time of an epoch in the usual loop over that in ours.

    Both have the same network, layout, precision and fused optimiser, so only the loops differ.
    """
    ours, usual = (make_learner(ViewConcat, hardware, recipe) for _ in range(2))
    device, model, scaler = hardware.device, usual.model.train(), usual.scaler
    loader = usual_loader(files, eyes, recipe, pinned=device.type == "cuda")
    labels = torch.from_numpy(eyes.labels).split(recipe.batch_size)

    def usual_epoch() -> None:
        for pictures, grades in zip(loader, labels, strict=True):
            pictures = pictures.to(device, non_blocking=True, memory_format=torch.channels_last)
            usual.optimiser.zero_grad()
            with hardware.autocast():
                logits = model.head(model.backbone(pictures).reshape(len(grades), -1))
                loss = functional.cross_entropy(logits, grades.to(device, non_blocking=True))
            scaler.scale(loss).backward()
            scaler.step(usual.optimiser)
            scaler.update()
            loss.item()
        synchronise(hardware)

    def our_epoch() -> None:
        train_epoch(ours, eyes, 0, 0, Progress("loop_speedup", None))
        synchronise(hardware)

    return compare("loop_speedup", usual_epoch, our_epoch, rounds=5, warm_up=1)


def input_speedup(files: list[Path], eyes: Eyes, recipe: Recipe) -> Comparison:
    """The usual loader's time over ours, for the same number of pictures on all cores."""
    loader = usual_loader(files, eyes, recipe)
    return compare(
        "input_speedup",
        lambda: deque(loader, maxlen=0),
        lambda: deque(training_batches(eyes, recipe, torch.device("cpu"), 0), maxlen=0),
        rounds=5,
        warm_up=1,
    )
