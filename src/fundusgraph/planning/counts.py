"""Counting a dataset's eyes and photographs, without opening any."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

from fundusgraph.core.errors import FundusgraphError
from fundusgraph.core.formats import MANIFEST
from fundusgraph.data.manifest import Manifest
from fundusgraph.data.readers import read_dataset
from fundusgraph.study.dataset_specs import DatasetSpec, pooled_name
from fundusgraph.study.layout import Layout
from fundusgraph.study.split_protocol import SplitProtocol


@dataclass(frozen=True)
class Shortfall:
    """A dataset of which only `found` of the `expected` photographs are there.

    It `stops` its rows from being planned, unless the study allows missing photographs.
    """

    name: str
    found: int
    expected: int
    stops: bool
    cure: str


class DatasetCounts:
    """The number of eyes in each dataset. Those of unknown size are listed in `unknown`.

    A count comes from the manifest, or until that exists, from published numbers or the labels.
    """

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._subsets: dict[str, dict[str, int]] = {}
        self._listings: dict[str, Manifest | None] = {}
        self.unknown: set[str] = set()

    def eyes(self, dataset: DatasetSpec) -> int | None:
        """The number of eyes in the whole dataset, or None if that is unknown."""
        return sum(self._by_subset(dataset).values()) or None

    def parts(self, dataset: DatasetSpec, protocol: SplitProtocol) -> tuple[int, int, int]:
        """The expected numbers of training, validation and test eyes in a split, or zeros."""
        subsets = self._by_subset(dataset)
        protocol = protocol.given(subsets)
        rest, validation, test = (
            float(sum(subsets.get(name, 0) for name in names))
            for names in (protocol.train_on, protocol.validate_on, protocol.test_on)
        )
        if not protocol.test_on:
            test = rest * protocol.test_fraction
            rest -= test
        if not protocol.validate_on:
            validation = rest * protocol.validation_fraction
            rest -= validation
        return round(rest * protocol.train_fraction), round(validation), round(test)

    def shortfall(self, dataset: DatasetSpec) -> Shortfall | None:
        """Describe a dataset whose labels are there, and under half of its photographs."""
        if not (listed := self.listing(dataset)):
            return None
        found = sum((listed.root / image).is_file() for image in listed.images)
        published = dataset.views * sum(map(sum, dataset.published.values()))
        if 2 * found >= (expected := max(len(listed.images), published)):
            return None
        if dataset.table:
            cure = "Name the folder with the photographs as the dataset's 'images'."
        else:
            cure = f"{dataset.obtain} Unpack all of it into {listed.root.absolute()}.".strip()
        return Shortfall(dataset.title, found, expected, "missing_image" not in dataset.allow, cure)

    def _by_subset(self, dataset: DatasetSpec) -> dict[str, int]:
        if dataset.pool:
            return {
                pooled_name(member, subset): count
                for member in dataset.pool.members
                for subset, count in self._by_subset(member.dataset).items()
            }
        (dataset,) = dataset.origins
        if dataset.id not in self._subsets:
            self._subsets[dataset.id] = self._count(dataset)
        if not self._subsets[dataset.id]:
            self.unknown.add(dataset.title)
        return self._subsets[dataset.id]

    def _count(self, dataset: DatasetSpec) -> dict[str, int]:
        if MANIFEST.path(folder := self._layout.manifest(dataset)).exists():
            return Counter(eye.subset for eye in Manifest.load(folder).samples)
        if drawn := dataset.phantom:
            return {"train": 2 * drawn.train_patients, "test": 2 * drawn.test_patients}
        if not dataset.published and (listed := self.listing(dataset)):
            return Counter(eye.subset for eye in listed.samples)
        return {subset: sum(grades) for subset, grades in dataset.published.items()}

    def listing(self, dataset: DatasetSpec) -> Manifest | None:
        """What a real dataset's labels list. If they cannot be read, its check will say why."""
        if dataset.id not in self._listings:
            source, listed = self._layout.source(dataset), None
            if not dataset.synthetic and (dataset.table or source.is_dir()):
                with suppress(FundusgraphError, OSError):
                    listed = read_dataset(dataset, source)
            self._listings[dataset.id] = listed
        return self._listings[dataset.id]
