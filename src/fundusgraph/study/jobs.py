"""The costly jobs of a study, each with the files that its receipt vouches for."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from fundusgraph.core.hashing import short_digest
from fundusgraph.core.receipts import is_void
from fundusgraph.core.search import find_all
from fundusgraph.study.layout import Layout
from fundusgraph.study.plan import Row, Study, runs_of
from fundusgraph.study.sources import Source
from fundusgraph.study.specs import CHECK_VERSION, DatasetSpec, RunSpec

STAGES = ("download", "manifest", "overlap", "split", "cache", "train", "predict")


@dataclass(frozen=True)
class Job:
    """`items` are the ids of what it builds; `needs` are the receipts of earlier jobs."""

    id: str
    items: tuple[str, ...]
    needs: tuple[Path, ...]
    receipt: Path


class Jobs:
    """`by_stage[stage][job id]`, for each of `STAGES`."""

    def __init__(self, study: Study) -> None:
        self._study = study
        self.by_stage: dict[str, dict[str, Job]] = {stage: {} for stage in STAGES}
        self._receipts: dict[tuple[str, str], Path] = {}

        runs = list(study.runs.values())
        manifests = []
        for name, dataset in study.datasets.items():
            own = [run for run in runs if run.dataset.id == name]
            fetched = [self._add("download", [name], [])] if dataset.sources else []
            # These change what the check says and whether it passes, but not the dataset's id.
            terms = [CHECK_VERSION, dataset.allow, dataset.published, dataset.fundus]
            terms += [study.protocol(dataset).settings, dataset.table and str(dataset.table.root)]
            manifest = self._add("manifest", [name], fetched, f"-{short_digest(terms)}")
            manifests.append(manifest)
            self._add("split", _distinct(run.split.id for run in own), [manifest])
            for cache in _distinct(run.cache.id for run in own):
                self._add("cache", [cache], [manifest])
        if len(manifests) > 1:
            self._add("overlap", list(study.datasets), manifests)

        size = study.compute.runs_per_job
        for start in range(0, len(runs), size):
            self._add_runs(runs[start : start + size])

    @property
    def receipts(self) -> list[Path]:
        return [job.receipt for jobs in self.by_stage.values() for job in jobs.values()]

    def predictions_for(self, rows: Iterable[Row]) -> list[Path]:
        """The receipts that vouch for these rows' predictions."""
        return sorted({self._receipts["predict", run] for run in runs_of(rows)})

    def drop_void_receipts(self) -> None:
        """Make Snakemake notice deleted results and changed data, which it does not track."""
        if not self.by_stage["overlap"]:
            self._study.layout.overlap.unlink(missing_ok=True)
        vouched = {stage: vouched_for(self._study, stage) for stage in STAGES}
        for stage, jobs in self.by_stage.items():
            for job in jobs.values():
                paths = [path for item in job.items for path in vouched[stage][item]]
                if job.receipt.exists() and is_void(job.receipt, paths):
                    job.receipt.unlink(missing_ok=True)

    def _add_runs(self, runs: Sequence[RunSpec]) -> None:
        data = {self._receipts["split", run.split.id] for run in runs}
        data |= {self._receipts["cache", run.cache.id] for run in runs}
        checked = [job.receipt for job in self.by_stage["overlap"].values()]
        names = [run.id for run in runs]
        self._add("predict", names, [*data, self._add("train", names, [*data, *checked])])

    def _add(self, stage: str, items: Sequence[str], needs: Iterable[Path], tail: str = "") -> Path:
        name = items[0] if len(items) == 1 else f"{len(items)}-items-{short_digest(items)}"
        name += tail
        receipt = self._study.layout.receipt(stage, name)
        self.by_stage[stage][name] = Job(name, tuple(items), tuple(sorted(needs)), receipt)
        self._receipts.update({(stage, item): receipt for item in items})
        return receipt


def vouched_for(study: Study, stage: str) -> dict[str, list[Path]]:
    """For each item of a stage, its result and the files from outside that it was made from."""
    layout, runs = study.layout, study.runs
    match stage:
        case "download":
            return {
                name: [p for s in dataset.sources for p in _signs(s, layout.source(dataset))]
                for name, dataset in study.datasets.items()
            }
        case "manifest":
            return {name: _checked(layout, dataset) for name, dataset in study.datasets.items()}
        case "overlap":
            return {name: [layout.overlap] for name in study.datasets}
        case "split":
            return {run.split.id: [layout.split(run.split)] for run in runs.values()}
        case "cache":
            return {run.cache.id: [layout.cache(run.cache)] for run in runs.values()}
        case "train":
            return {name: [layout.model(run), *_weights(run)] for name, run in runs.items()}
        case _:
            return {name: [layout.predictions(run)] for name, run in runs.items()}


def _signs(source: Source, folder: Path) -> list[Path]:
    return find_all(folder, source.provides) or source.placed(folder)


def _checked(layout: Layout, dataset: DatasetSpec) -> list[Path]:
    # A user's folder may hold anything else as well, these very results included.
    data = layout.watched(dataset) if dataset.table else layout.source(dataset)
    made = [layout.manifest(dataset), layout.check(dataset), layout.check_summary(dataset)]
    return [*made, data, *dataset.label_files]


def _weights(run: RunSpec) -> list[Path]:
    file = run.recipe.backbone.weights_file
    return [file] if file else []


def _distinct(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(names))
