"""Foreseeing which results the workflow will copy from other studies in the results folder."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from fundusgraph.core.errors import FundusgraphError
from fundusgraph.core.formats import MANIFEST
from fundusgraph.data.manifest import Manifest, Sample
from fundusgraph.planning.counts import DatasetCounts
from fundusgraph.study.dataset_specs import DatasetSpec
from fundusgraph.study.plan import Study
from fundusgraph.study.siblings import siblings


class Copies:
    """The results of a study that another study holds, and made from the same data.

    An id does not cover the data, and the workflow compares the photographs' checksums. A plan
    opens no photograph, so it asks that the other study read the same folder and the same labels.
    """

    def __init__(self, study: Study, counts: DatasetCounts) -> None:
        self._layout, self._counts = study.layout, counts
        # The id of a synthetic dataset says how it is drawn.
        self._datasets = [each for each in study.photographed.values() if not each.synthetic]
        self._alike: dict[Path, bool] = {}

    def __contains__(self, result: Path) -> bool:
        inside = result.relative_to(self._layout.root)
        for other in siblings(self._layout, result):
            with suppress(FundusgraphError, OSError):  # It may be damaged, or not ours to read.
                if (other / inside).exists() and self._has_same_data(other):
                    return True
        return False

    def _has_same_data(self, other: Path) -> bool:
        if other not in self._alike:
            self._alike[other] = all(self._agrees(other, dataset) for dataset in self._datasets)
        return self._alike[other]

    def _agrees(self, other: Path, dataset: DatasetSpec) -> bool:
        """Whether the other study has the eyes that this dataset lists, or has not used it."""
        folder = other / self._layout.manifest(dataset).relative_to(self._layout.root)
        if not MANIFEST.path(folder).exists():
            return True
        theirs, ours = Manifest.load(folder), self._counts.listing(dataset)
        if not ours or ours.root.resolve() != theirs.root.resolve():
            return False
        # Its check has dropped the eyes without a usable photograph, as this study's will.
        faulty = {None, *(image for problem in theirs.problems for image in problem.images)}
        usable = [eye for eye in ours.samples if not faulty.issuperset(eye.images)]
        return _labels(usable) <= _labels(theirs.samples) <= _labels(ours.samples)


def _labels(eyes: Iterable[Sample]) -> set[tuple[str, str, str, int]]:
    return {(eye.id, eye.patient, eye.subset, eye.grade) for eye in eyes}
