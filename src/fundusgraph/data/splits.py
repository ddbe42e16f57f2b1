"""Seeded, stratified splits that keep a patient, and copies of a photograph, on one side."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from scipy.cluster.hierarchy import DisjointSet

from fundusgraph.core.csvfile import read_csv, write_csv
from fundusgraph.core.errors import DataError, FormatError, suggest
from fundusgraph.core.files import atomic_folder
from fundusgraph.core.formats import SPLIT
from fundusgraph.data.manifest import Manifest, Sample
from fundusgraph.study.specs import SplitProtocol

Group = list[Sample]


@dataclass(frozen=True)
class Split:
    """Maps each sample id to train, validation, test, excluded or unused.

    Excluded eyes share a patient or a photograph with a given test or validation set. Unused eyes
    are in a subset that the protocol does not name, or beyond its `train_fraction`.
    """

    parts: Mapping[str, str]

    def samples(self, manifest: Manifest, part: str) -> list[Sample]:
        if self.parts.keys() != {sample.id for sample in manifest.samples}:
            raise FormatError(
                f"The split lists other eyes than the manifest of {manifest.root}. "
                "Run the workflow, which redraws it."
            )
        return [sample for sample in manifest.samples if self.parts[sample.id] == part]

    def save(self, folder: Path, checksum: str) -> None:
        with atomic_folder(folder) as partial:
            write_csv(partial / "parts.csv", ("sample", "part"), self.parts.items())
            SPLIT.write(partial, {"checksum": checksum})

    @classmethod
    def load(cls, folder: Path) -> Self:
        SPLIT.read(folder)
        rows = read_csv(folder / "parts.csv", ("sample", "part"))
        return cls({row["sample"]: row["part"] for row in rows})


def draw_split(manifest: Manifest, protocol: SplitProtocol, seed: int) -> Split:
    return draw_splits(manifest, protocol, [seed])[0]


def draw_splits(manifest: Manifest, protocol: SplitProtocol, seeds: Sequence[int]) -> list[Split]:
    subsets = {sample.subset for sample in manifest.samples}
    protocol = protocol.given(subsets)
    named = protocol.parts
    for name in named:
        if name not in subsets:
            raise DataError(f"{manifest.root} has no subset '{name}'. {suggest(name, subsets)}")

    fixed: dict[str, str] = {}
    pool: list[Group] = []
    for group in _groups(manifest, protocol.by):
        parts = [named.get(sample.subset, "unused") for sample in group]
        # A group that straddles given parts stays in the one that is held out furthest.
        home = next((part for part in ("test", "validation", "train") if part in parts), None)
        for sample, part in zip(group, parts, strict=True):
            fixed[sample.id] = part if part in (home, "unused") else "excluded"
        if home == "train":
            pool.append([sample for sample in group if fixed[sample.id] == "train"])

    splits = []
    for seed in seeds:
        assigned = {sample.id: fixed[sample.id] for sample in manifest.samples}
        for part, groups in _deal(pool, protocol, seed).items():
            if not groups and part != "unused":
                raise DataError(
                    f"{manifest.root}: {len(pool)} patients are too few to fill the {part} set. "
                    "Add data, or change the dataset's split fractions."
                )
            assigned.update({sample.id: part for group in groups for sample in group})
        splits.append(Split(assigned))
    return splits


def _deal(pool: list[Group], protocol: SplitProtocol, seed: int) -> dict[str, list[Group]]:
    shares = {
        "test": 0 if protocol.test_on else protocol.test_fraction,
        "validation": 0 if protocol.validate_on else protocol.validation_fraction,
        "unused": 1 - protocol.train_fraction,
    }
    drawn = {"train": pool}
    for part, share in shares.items():
        if share:
            drawn[part], drawn["train"] = _draw(
                drawn["train"], share, f"{part} {seed}", protocol.by
            )
    return drawn


def _unit(sample: Sample, by: str) -> str:
    return sample.patient if by == "patient" else sample.id


def _groups(manifest: Manifest, by: str) -> list[Group]:
    """Patients, or single eyes, joined wherever two of them have a photograph in common."""
    units = DisjointSet(_unit(sample, by) for sample in manifest.samples)
    owners: dict[str, str] = {}
    for sample in manifest.samples:
        unit = _unit(sample, by)
        for image in filter(None, sample.images):
            units.merge(unit, owners.setdefault(manifest.picture(image), unit))
    groups: dict[str, Group] = defaultdict(list)
    for sample in manifest.samples:
        groups[units[_unit(sample, by)]].append(sample)
    return list(groups.values())


def _draw(
    groups: Sequence[Group], fraction: float, seed: str, by: str
) -> tuple[list[Group], list[Group]]:
    """Systematic sampling: shuffle within strata, then take groups at an even pace.

    A stratum is the grades of a group's worst and best eye. Each gets its share to within about
    one group. The shuffle is a hash, so that neither the order of the rows nor the version of a
    library can change a split.
    """

    def place(group: Group) -> tuple[int, int, float]:
        grades = [sample.grade for sample in group]
        return max(grades), min(grades), _uniform(f"{seed} {min(_unit(s, by) for s in group)}")

    taken: list[Group] = []
    left: list[Group] = []
    # A random start gives a stratum that is too small for a whole share a fair chance.
    typical = sum(map(len, groups)) / max(len(groups), 1)
    owed = (_uniform(seed) - 0.5) * typical
    for group in sorted(groups, key=place):
        owed += fraction * len(group)
        if owed >= len(group) / 2:
            owed -= len(group)
            taken.append(group)
        else:
            left.append(group)
    return taken, left


def _uniform(text: str) -> float:
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:6]) / 2**48
