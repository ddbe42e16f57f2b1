"""The costly jobs of a study, each with the files that its receipt vouches for."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from fundusgraph.core.hashing import short_digest
from fundusgraph.core.receipts import is_void
from fundusgraph.study.plan import Row, Study, runs_of
from fundusgraph.study.specs import RunSpec

STAGES = ("manifest", "split", "cache", "train", "predict")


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
        for name in study.datasets:
            own = [run for run in runs if run.dataset.id == name]
            manifest = self._add("manifest", [name], [])
            self._add("split", _distinct(run.split.id for run in own), [manifest])
            for cache in _distinct(run.cache.id for run in own):
                self._add("cache", [cache], [manifest])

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
        vouched = {stage: vouched_for(self._study, stage) for stage in STAGES}
        for stage, jobs in self.by_stage.items():
            for job in jobs.values():
                paths = [path for item in job.items for path in vouched[stage][item]]
                if job.receipt.exists() and is_void(job.receipt, paths):
                    job.receipt.unlink(missing_ok=True)

    def _add_runs(self, runs: Sequence[RunSpec]) -> None:
        data = {self._receipts["split", run.split.id] for run in runs}
        data |= {self._receipts["cache", run.cache.id] for run in runs}
        names = [run.id for run in runs]
        self._add("predict", names, [*data, self._add("train", names, data)])

    def _add(self, stage: str, items: Sequence[str], needs: Iterable[Path]) -> Path:
        name = items[0] if len(items) == 1 else f"{len(items)}-items-{short_digest(items)}"
        receipt = self._study.layout.receipt(stage, name)
        self.by_stage[stage][name] = Job(name, tuple(items), tuple(sorted(needs)), receipt)
        self._receipts.update({(stage, item): receipt for item in items})
        return receipt


def vouched_for(study: Study, stage: str) -> dict[str, list[Path]]:
    """For each item of a stage, its result and the files from outside that it was made from."""
    layout, runs = study.layout, study.runs
    match stage:
        case "manifest":
            return {
                name: [layout.manifest(dataset), layout.source(dataset)]
                for name, dataset in study.datasets.items()
            }
        case "split":
            return {run.split.id: [layout.split(run.split)] for run in runs.values()}
        case "cache":
            return {run.cache.id: [layout.cache(run.cache)] for run in runs.values()}
        case "train":
            return {name: [layout.model(run), *_weights(run)] for name, run in runs.items()}
        case _:
            return {name: [layout.predictions(run)] for name, run in runs.items()}


def _weights(run: RunSpec) -> list[Path]:
    file = run.recipe.backbone.weights_file
    return [file] if file else []


def _distinct(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(names))
