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

    Excluded eyes would have been trained on, but share a patient or a photograph with the
    official test set. Unused eyes are in a subset that the protocol does not name.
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
    subsets = {sample.subset for sample in manifest.samples}
    for name in (*protocol.train_on, *protocol.test_on):
        if name not in subsets:
            raise DataError(f"{manifest.root} has no subset '{name}'. {suggest(name, subsets)}")

    parts = {s.id: "test" if s.subset in protocol.test_on else "unused" for s in manifest.samples}
    pool: list[Group] = []
    for group in _groups(manifest):
        learnable = [sample for sample in group if sample.subset in protocol.train_on]
        if any(sample.subset in protocol.test_on for sample in group):
            parts.update({sample.id: "excluded" for sample in learnable})
        elif learnable:
            pool.append(learnable)

    drawn = {"train": pool}
    if not protocol.test_on:
        drawn["test"], drawn["train"] = _draw(pool, protocol.test_fraction, f"test {seed}")
    if protocol.validation_fraction:
        drawn["validation"], drawn["train"] = _draw(
            drawn["train"], protocol.validation_fraction, f"validation {seed}"
        )
    for part, groups in drawn.items():
        if not groups:
            raise DataError(
                f"{manifest.root}: {len(pool)} patients are too few to fill the {part} set. "
                "Add data, or change the dataset's split fractions."
            )
        parts.update({sample.id: part for group in groups for sample in group})
    return Split(parts)


def _groups(manifest: Manifest) -> list[Group]:
    """Patients, joined wherever two of them have a file in common."""
    patients = DisjointSet(sample.patient for sample in manifest.samples)
    owners: dict[str, str] = {}
    for sample in manifest.samples:
        for image in filter(None, sample.images):
            content = manifest.checksums.get(image, image)
            patients.merge(sample.patient, owners.setdefault(content, sample.patient))
    groups: dict[str, Group] = defaultdict(list)
    for sample in manifest.samples:
        groups[patients[sample.patient]].append(sample)
    return list(groups.values())


def _draw(groups: Sequence[Group], fraction: float, seed: str) -> tuple[list[Group], list[Group]]:
    """Systematic sampling: shuffle within strata, then take groups at an even pace.

    A stratum is the grades of a group's worst and best eye. Each gets its share to within about
    one group. The shuffle is a hash, so that neither the order of the rows nor the version of a
    library can change a split.
    """

    def place(group: Group) -> tuple[int, int, float]:
        grades = [sample.grade for sample in group]
        return max(grades), min(grades), _uniform(f"{seed} {min(s.patient for s in group)}")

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
