"""The hours and the disk that any part of a study still needs."""

from collections.abc import Callable, Collection, Iterable, Iterator

from fundusgraph.core.formats import CACHE, Record
from fundusgraph.planning.counts import DatasetCounts
from fundusgraph.planning.networks import Network, merged, segmenting_id, tasks_of
from fundusgraph.study.dataset_specs import DatasetSpec
from fundusgraph.study.measurements import CHECKPOINT_COPIES, read_measurement
from fundusgraph.study.plan import FigureSpec, Study, TableSpec, runs_of
from fundusgraph.study.specs import RunSpec

# What PNG leaves of a generated picture.
_PACKED = 0.5


class Costs:
    """The cost of each task of a study, by its id. Rows that share a task pay for it once.

    `size_of` gives the bytes of the weights of a network that has not been measured.
    """

    def __init__(
        self, study: Study, counts: DatasetCounts, size_of: Callable[[Network], int | None]
    ) -> None:
        self.study, self.counts, self.tasks = study, counts, tasks_of(study, counts)
        self.networks = merged(self.tasks.values())
        self.measurements = {
            network.id: read_measurement(study.layout, network.id) for network in self.networks
        }
        self.stored_bytes = {
            network.id: self.measurements[network.id].get("stored_bytes")
            or (size_of(network) if network.unfinished else 0)
            for network in self.networks
        }
        self._hours = {
            name: task.work.hours(self.measurements[task.id]) for name, task in self.tasks.items()
        }
        self._caches, self._views = dict(self._cache_bytes()), dict(self._view_bytes())
        self._needs = {name: set(_needs_of_run(run)) for name, run in study.runs.items()}

    def of_runs(self, runs: Iterable[str]) -> set[str]:
        """The ids of the tasks and caches that the runs with these ids need."""
        return {name for run in runs for name in self._needs[run]}

    def of_output(self, output: TableSpec | FigureSpec) -> set[str]:
        """The ids of the tasks and caches that a table or a figure needs."""
        pictured = output.pictured if isinstance(output, FigureSpec) else ()
        drawn = {name for use in pictured for name in _needs_of_dataset(use.dataset)}
        return self.of_runs(runs_of(output.all_rows)) | drawn

    def titles(self, runs: Iterable[str]) -> set[str]:
        """The titles of the datasets of photographs that the runs with these ids rest on."""
        datasets = []
        for run in (self.study.runs[name] for name in runs):
            datasets += [*run.dataset.origins, *run.trained.dataset.origins]
            if run.dataset.generated:
                datasets.append(run.dataset.generated.set.teacher.dataset)
            if run.findings:
                datasets += [use.dataset for use in run.findings.segmenters.training_sets]
        return {dataset.title for dataset in datasets}

    def hours(self, ids: Iterable[str]) -> float | None:
        """The hours of these tasks, one after another. None unless all of them are known."""
        each = [self._hours[name] for name in ids if name in self._hours]
        return None if None in each else sum(sorted(filter(None, each)))

    def longest_job(self, ids: Iterable[str]) -> float:
        """The hours of the longest of these tasks that is known."""
        return max((self._hours.get(name) or 0 for name in ids), default=0)

    def hardware(self, ids: Iterable[str]) -> list[Record]:
        """The distinct hardware on which the hours of these tasks were measured."""
        networks = sorted({self.tasks[name].id for name in ids if self._hours.get(name)})
        found = (self.measurements[network]["hardware"] for network in networks)
        return list({repr(hardware): hardware for hardware in found}.values())

    def disk(self, ids: Collection[str]) -> dict[str, int]:
        """The bytes that these tasks and caches have yet to write, as far as they are known."""
        tasks = (self.tasks[name] for name in ids if name in self.tasks)
        weights = [self.stored_bytes[task.id] or 0 for task in tasks if task.unfinished]
        return {
            "image_caches": sum(self._caches.get(name, 0) for name in ids),
            "generated_views": sum(self._views.get(name, 0) for name in ids),
            "weights": sum(weights),
            "largest_checkpoint": CHECKPOINT_COPIES * max(weights, default=0),
        }

    @property
    def everything(self) -> set[str]:
        """The ids of all the study's tasks and caches."""
        return {*self.tasks, *self._caches}

    def _cache_bytes(self) -> Iterator[tuple[str, int]]:
        for name, cache in self.study.caches.items():
            if not CACHE.path(self.study.layout.cache(cache)).exists():
                photographs = (self.counts.eyes(cache.dataset) or 0) * cache.dataset.views
                yield name, photographs * 3 * cache.preparation.size**2

    def _view_bytes(self) -> Iterator[tuple[str, int]]:
        for name, shard in self.study.shards.items():
            pictures = self.tasks[name].items or 0
            yield name, round(_PACKED * pictures * 3 * shard.generated.set.size**2)


def _needs_of_run(run: RunSpec) -> Iterator[str]:
    yield run.id
    yield from _needs_of_dataset(run.dataset)
    if run.has_model:
        yield run.cache.id
    for candidate in run.candidates:
        yield from _needs_of_run(candidate)
    if run.model_of:
        yield from _needs_of_run(run.model_of)
    if run.findings:
        for segmenter in run.findings.segmenters.networks:
            yield from (segmenter.id, segmenting_id(run.findings, segmenter))


def _needs_of_dataset(dataset: DatasetSpec) -> list[str]:
    return [*made.generators, *made.shards] if (made := dataset.generated) else []
