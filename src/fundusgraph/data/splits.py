"""Seeded, stratified splits that keep a patient, and copies of a photograph, on one side."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from scipy.cluster.hierarchy import DisjointSet

from fundusgraph.core.csvfile import read_csv, write_csv
from fundusgraph.core.errors import DataError, FormatError, suggest
from fundusgraph.core.files import atomic_folder
from fundusgraph.core.formats import SPLIT, StrPath
from fundusgraph.data.manifest import Manifest, Sample
from fundusgraph.study.split_protocol import SplitProtocol

Group = list[Sample]

_HELD_OUT = ("test", "validation")


@dataclass(frozen=True)
class Split:
    """Each sample's part of one split: train, validation, test, excluded or unused.

    Excluded eyes share a patient or a photograph with a given test or validation set. Unused eyes
    are in a subset that the protocol does not name, or beyond its `train_fraction`.
    """

    parts: Mapping[str, str]

    def samples(self, manifest: Manifest, part: str) -> list[Sample]:
        """Return the eyes of one part, in the manifest's order."""
        if self.parts.keys() != {sample.id for sample in manifest.samples}:
            raise FormatError(
                f"The split lists other eyes than the manifest of {manifest.root}. "
                "Run the workflow, which redraws it."
            )
        return [sample for sample in manifest.samples if self.parts[sample.id] == part]

    def save(self, folder: Path, checksum: str) -> None:
        """Write the split as a folder, with the checksum of the data that it was drawn from."""
        with atomic_folder(folder) as partial:
            write_csv(partial / "parts.csv", ("sample", "part"), self.parts.items())
            SPLIT.write(partial, {"checksum": checksum})

    @classmethod
    def load(cls, folder: StrPath) -> Self:
        """Load a stored split.

        Args:
            folder: The folder that holds split.json.

        Example:
            test_eyes = Split.load(folder).samples(manifest, "test")
        """
        folder = Path(folder)
        SPLIT.read(folder)
        rows = read_csv(folder / "parts.csv", ("sample", "part"))
        return cls({row["sample"]: row["part"] for row in rows})


def draw_split(manifest: Manifest, protocol: SplitProtocol, seed: int) -> Split:
    """Draw the one split with this seed."""
    return draw_splits(manifest, protocol, [seed])[0]


def draw_splits(
    manifest: Manifest,
    protocol: SplitProtocol,
    seeds: Sequence[int],
    train_only: Collection[str] = (),
) -> list[Split]:
    """Draw a split for each seed. With folds, a seed is the number of the fold that is tested.

    The eyes that are `train_only` leave the validation and test sets after these are drawn, so that
    every other eye has the part that it has without them.
    """
    subsets = {sample.subset for sample in manifest.samples}
    protocol = protocol.given(subsets)
    named = protocol.parts
    for name in named:
        if name not in subsets:
            raise DataError(f"{manifest.root} has no subset '{name}'. {suggest(name, subsets)}")

    fixed: dict[str, str] = {}
    pool: list[Group] = []
    for group in groups_of(manifest, protocol.by):
        parts = [named.get(sample.subset, "unused") for sample in group]
        # A group that straddles given parts stays in the one that is held out furthest.
        home = next((part for part in ("test", "validation", "train") if part in parts), None)
        for sample, part in zip(group, parts, strict=True):
            fixed[sample.id] = part if part in (home, "unused") else "excluded"
            if sample.id in train_only and fixed[sample.id] in _HELD_OUT:
                fixed[sample.id] = "excluded"  # The publisher's held-out eyes never train.
        if home == "train":
            pool.append([sample for sample in group if fixed[sample.id] == "train"])

    splits = []
    for seed in seeds:
        assigned = {sample.id: fixed[sample.id] for sample in manifest.samples}
        for part, groups in _draw_parts(pool, protocol, seed).items():
            if not groups and part != "unused":
                raise DataError(
                    f"{manifest.root}: {len(pool)} patients are too few to fill the {part} set. "
                    "Add data, or change the dataset's split fractions."
                )
            for sample in (sample for group in groups for sample in group):
                moved = part in _HELD_OUT and sample.id in train_only
                assigned[sample.id] = "train" if moved else part
        for part in ("test", "validation")[: 1 + protocol.validated] if train_only else ():
            if part not in assigned.values():
                raise DataError(
                    f"{manifest.root}: the segmenters have seen every patient of the {part} set "
                    f"of split {seed}. Add data, or name other segmenters in 'train_only'."
                )
        splits.append(Split(assigned))
    return splits


def _draw_parts(pool: list[Group], protocol: SplitProtocol, seed: int) -> dict[str, list[Group]]:
    """Divide the groups of the training subsets among the parts that are not given."""
    shares = {
        "test": 0 if protocol.test_on or protocol.folds else protocol.test_fraction,
        "validation": 0 if protocol.validate_on else protocol.validation_fraction,
        "unused": 1 - protocol.train_fraction,
    }
    drawn = {"train": pool}
    if protocol.folds:
        folds = _folds(pool, protocol.folds, protocol.by)
        drawn["test"] = folds.pop(seed)
        drawn["train"] = [group for fold in folds.values() for group in fold]
    for part, share in shares.items():
        if share:
            salt = f"{part} {seed}"
            drawn[part], drawn["train"] = _sample_groups(drawn["train"], share, salt, protocol.by)
    return drawn


def _split_unit(sample: Sample, by: str) -> str:
    """Return what must stay on one side of a split: the patient's id, or the eye's."""
    return sample.patient if by == "patient" else sample.id


def groups_of(manifest: Manifest, by: str) -> list[Group]:
    """Group eyes by patient, or singly, and join any groups that share a photograph."""
    units = DisjointSet(_split_unit(sample, by) for sample in manifest.samples)
    owners: dict[str, str] = {}
    for sample in manifest.samples:
        unit = _split_unit(sample, by)
        for image in filter(None, sample.images):
            units.merge(unit, owners.setdefault(manifest.picture(image), unit))
    groups: dict[str, Group] = defaultdict(list)
    for sample in manifest.samples:
        groups[units[_split_unit(sample, by)]].append(sample)
    return list(groups.values())


def _shuffled(groups: Sequence[Group], seed: str, by: str) -> list[Group]:
    """Sort groups by stratum (their worst and best grade), and randomly within each stratum.

    The shuffle is a hash, so that neither the order of the rows nor the version of a library can
    change a split.
    """

    def place(group: Group) -> tuple[int, int, float]:
        grades = [sample.grade for sample in group]
        unit = min(_split_unit(sample, by) for sample in group)
        return max(grades), min(grades), _uniform(f"{seed} {unit}")

    return sorted(groups, key=place)


def _folds(groups: Sequence[Group], count: int, by: str) -> dict[int, list[Group]]:
    """Divide groups into stratified folds: each in turn joins the fold with the fewest eyes."""
    folds: dict[int, list[Group]] = {number: [] for number in range(1, count + 1)}
    eyes = dict.fromkeys(folds, 0)
    for group in _shuffled(groups, "folds", by):
        smallest = min(eyes, key=eyes.__getitem__)
        folds[smallest].append(group)
        eyes[smallest] += len(group)
    return folds


def _sample_groups(
    groups: Sequence[Group], fraction: float, seed: str, by: str
) -> tuple[list[Group], list[Group]]:
    """Draw `fraction` of the eyes by systematic sampling, and return the groups taken and left.

    Each stratum gets its share to within about one group.
    """
    taken: list[Group] = []
    left: list[Group] = []
    # A random start gives a stratum that is too small for a whole share a fair chance.
    typical = sum(map(len, groups)) / max(len(groups), 1)
    owed = (_uniform(seed) - 0.5) * typical
    for group in _shuffled(groups, seed, by):
        owed += fraction * len(group)
        if owed >= len(group) / 2:
            owed -= len(group)
            taken.append(group)
        else:
            left.append(group)
    return taken, left


def _uniform(text: str) -> float:
    """Hash text to a number from 0 to 1."""
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:6]) / 2**48
