"""Counting a dataset's eyes: from its manifest, or until that exists, from published numbers."""

from collections import Counter

from fundusgraph.core.formats import MANIFEST
from fundusgraph.data.manifest import Manifest
from fundusgraph.study.dataset_specs import DatasetSpec, pooled_name
from fundusgraph.study.layout import Layout
from fundusgraph.study.split_protocol import SplitProtocol


class DatasetCounts:
    """The number of eyes in each dataset. A count is None if unknown, as listed in `unknown`."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._subsets: dict[str, dict[str, int]] = {}
        self.unknown: set[str] = set()

    def eyes(self, dataset: DatasetSpec) -> int | None:
        """The number of eyes in the whole dataset."""
        return sum(self._by_subset(dataset).values()) or None

    def training_eyes(self, dataset: DatasetSpec, protocol: SplitProtocol) -> int | None:
        """The expected number of training eyes in one split."""
        subsets = self._by_subset(dataset)
        protocol = protocol.given(subsets)
        share = protocol.train_fraction
        share *= 1 if protocol.test_on else 1 - protocol.test_fraction
        share *= 1 if protocol.validate_on else 1 - protocol.validation_fraction
        return round(share * sum(subsets.get(name, 0) for name in protocol.train_on)) or None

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
        return {subset: sum(grades) for subset, grades in dataset.published.items()}
