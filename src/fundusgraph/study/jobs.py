"""The costly jobs of a study, each with the files that its receipt vouches for."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from fundusgraph.core.formats import MODEL
from fundusgraph.core.hashing import short_digest
from fundusgraph.core.receipts import is_void
from fundusgraph.core.search import find_all
from fundusgraph.study.archive import Archive, restorable
from fundusgraph.study.batches import Batches, job_name
from fundusgraph.study.generation import TINY, GeneratorSet
from fundusgraph.study.layout import Layout
from fundusgraph.study.plan import Row, Study, runs_of
from fundusgraph.study.sources import Source
from fundusgraph.study.specs import (
    CHECK_VERSION,
    DatasetSpec,
    Recipe,
    RunSpec,
    SegmenterSpec,
    SplitSpec,
)

STAGES = (
    *("download", "manifest", "overlap", "split", "cache"),
    *("base", "generator", "generate", "assemble"),
    *("segmenter", "score", "findings", "train", "predict", "restore", "explain", "ship"),
)


@dataclass(frozen=True)
class Job:
    """`items` are the ids of what it builds; `needs` are the receipts of earlier jobs."""

    id: str
    items: tuple[str, ...]
    needs: tuple[Path, ...]
    receipt: Path


class Jobs:
    """`by_stage[stage][job id]`, for each of `STAGES`.

    `restored` are the ids of what is taken from the study's archive, and so has no other job.
    """

    def __init__(self, study: Study, batches: Batches | None = None) -> None:
        self._study, self.batches = study, batches or Batches(study.layout)
        self.by_stage: dict[str, dict[str, Job]] = {stage: {} for stage in STAGES}
        self._receipts: dict[tuple[str, str], Path] = {}

        runs, self.restored = list(study.runs.values()), restorable(study)
        live = [run for run in runs if run.id not in self.restored]
        for name, dataset in study.photographed.items():
            fetched = [self._add("download", [name], [])] if dataset.sources else []
            # These change what the check says and whether it passes, but not the dataset's id.
            terms = [CHECK_VERSION, dataset.allow, dataset.published, dataset.fundus]
            terms += [study.protocol(dataset).settings, dataset.table and str(dataset.table.root)]
            self._add("manifest", [name], fetched, f"{name}-{short_digest(terms)}")
        if len(study.photographed) > 1:
            self._add("overlap", [*study.photographed], self.manifests(study.photographed.values()))
        self._add_generation()
        for name, dataset in study.assembled.items():
            if dataset.pool:
                self._add("assemble", [name], self.manifests(dataset.origins))
        for name, dataset in study.datasets.items():
            own, manifest = (
                [run for run in runs if run.dataset.id == name],
                self.manifests([dataset]),
            )
            splits = _distinct(run.split.id for run in own)
            for job, items in self.batches.form("split", splits, len(splits) or 1).items():
                self._add("split", items, manifest, job)
            own = [run for run in own if run.has_model and run.id not in self.restored]
            for cache in _distinct(run.cache.id for run in own):
                self._add("cache", [cache], manifest)

        self._add_restoring()
        self._add_segmentation(live)
        # Apart, so that the runs which need no segmenter or generator do not wait for one.
        for waits in product((False, True), repeat=2):
            names = [
                name
                for name, run in study.trained.items()
                if (bool(run.dataset.generated), bool(run.findings)) == waits
                and name not in self.restored
            ]
            for job, items in self._batched("train", names):
                self._add_runs(job, [study.runs[name] for name in items])
        for job, items in self._batched("predict", [run.id for run in runs if run.imported]):
            needs = self.receipts_for("split", (study.runs[name].split.id for name in items))
            self._add("predict", items, needs, job)
        for job, items in self._batched("predict", [run.id for run in live if run.model_of]):
            own = [study.runs[name] for name in items]
            needs = self.receipts_for("predict", (run.trained.id for run in own))
            self._add("predict", items, [*needs, *self._data_of(own)], job)
        for job, items in self._batched("predict", [run.id for run in runs if run.members]):
            members = (member.id for name in items for member in study.runs[name].members)
            self._add("predict", items, self.receipts_for("predict", members), job)
        if shipment := study.shipment:
            needs = self.receipts_for(
                "predict", (it.id for it in (shipment.grader, *shipment.tests))
            )
            needs += self.receipts_for("score", [shipment.segmenters.id])
            self._add("ship", [shipment.id], needs)
        analyses = study.analyses
        for job, items in self._batched("explain", sorted(analyses.keys() - self.restored)):
            needs = self.receipts_for("predict", (analyses[name].run.id for name in items))
            self._add("explain", items, needs, job)

    @property
    def receipts(self) -> list[Path]:
        return [job.receipt for jobs in self.by_stage.values() for job in jobs.values()]

    def predictions_for(self, rows: Iterable[Row]) -> list[Path]:
        """The receipts that vouch for these rows' predictions."""
        return self.receipts_for("predict", runs_of(rows))

    def manifests(self, datasets: Iterable[DatasetSpec]) -> list[Path]:
        """The receipts that vouch for their manifests."""
        keys = (("assemble" if it.assembled else "manifest", it.id) for it in datasets)
        return sorted({self._receipts[key] for key in keys})

    def receipts_for(self, stage: str, items: Iterable[str]) -> list[Path]:
        return sorted({self._receipts[stage, item] for item in items})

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

    def _batched(self, stage: str, items: Sequence[str]) -> Iterable[tuple[str, list[str]]]:
        return self.batches.form(stage, items, self._study.compute.runs_per_job).items()

    def _add_generation(self) -> None:
        study = self._study

        def data(own: GeneratorSet) -> list[Path]:
            return self.manifests([own.teacher.dataset, own.source.dataset])

        for name, own in study.bases.items():
            self._add("base", [name], data(own) if own.base == TINY else [])
        generators, shards = study.generators, study.shards
        for job, items in self._batched("generator", list(generators)):
            sets = [generators[name].set for name in items]
            needs = {receipt for own in sets for receipt in data(own)}
            needs |= {self._receipts["base", own.base_id] for own in sets}
            self._add("generator", items, needs, job)
        for job, items in self._batched("generate", list(shards)):
            used = (name for item in items for name in shards[item].generated.generators)
            self._add("generate", items, self.receipts_for("generator", used), job)
        for name, dataset in study.generated.items():
            assert dataset.generated
            self._add("assemble", [name], self.receipts_for("generate", dataset.generated.shards))

    def _add_restoring(self) -> None:
        """One job, whose receipt stands in for those of the jobs that it spares."""
        study = self._study
        if not (items := sorted(self.restored)):
            return
        splits = (study.runs[name].split.id for name in items if name in study.runs)
        receipt = self._add("restore", items, self.receipts_for("split", splits))
        spared = {"predict": [*study.runs], "explain": [*study.analyses]}
        for stage, names in {**spared, "score": [*study.scored_sets]}.items():
            self._receipts |= {(stage, name): receipt for name in names if name in self.restored}

    def _add_segmentation(self, runs: Sequence[RunSpec]) -> None:
        """Only for these runs, and for the scores that are not restored."""
        study = self._study
        found = {run.findings.id: run.findings for run in runs if run.findings}
        scored = {name: it for name, it in study.scored_sets.items() if name not in self.restored}
        sets = [*scored.values(), *(it.segmenters for it in found.values())]
        used = {network.id for own in sets for network in own.networks}

        def add(
            stage: str, name: str, data: list[DatasetSpec], networks: Iterable[SegmenterSpec]
        ) -> None:
            checked = self.manifests(data)
            trained = self.receipts_for("segmenter", (it.id for it in networks if not it.weights))
            # An optional dataset that comes or goes changes the work, and not its id.
            job = f"{name}-{short_digest([receipt.name for receipt in checked])}"
            self._add(stage, [name], [*checked, *trained], job)

        for name, spec in study.segmenters.items():
            if name not in used:
                continue
            data = [
                *(teacher.dataset for teacher in study.teachers(spec)),
                *study.segmented_by(spec),
            ]
            add("segmenter", name, data, filter(None, [spec.encoder_of]))
        for name, own in scored.items():
            add("score", name, [teacher.dataset for teacher in study.teachers(own)], own.networks)
        for name, findings in found.items():
            add("findings", name, [findings.dataset], findings.segmenters.networks)

    def _data_of(self, runs: Sequence[RunSpec]) -> set[Path]:
        data = {self._receipts["split", run.split.id] for run in runs}
        data |= {self._receipts["cache", run.cache.id] for run in runs}
        return data | {self._receipts["findings", run.findings.id] for run in runs if run.findings}

    def _add_runs(self, job: str, runs: Sequence[RunSpec]) -> None:
        data, names = self._data_of(runs), [run.id for run in runs]
        trained = self._add("train", names, data, job)
        self._add("predict", names, [*data, trained], job)

    def _add(self, stage: str, items: Sequence[str], needs: Iterable[Path], name: str = "") -> Path:
        name = name or job_name(items)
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
                for name, dataset in study.photographed.items()
            }
        case "manifest":
            return {name: _checked(layout, it) for name, it in study.photographed.items()}
        case "overlap":
            return {name: [layout.overlap] for name in study.photographed}
        case "base":
            return {
                name: [
                    layout.base_model(it),
                    layout.base_files(it),
                    *filter(None, [it.base_folder]),
                ]
                for name, it in study.bases.items()
            }
        case "generator":
            return {name: [layout.generator(it)] for name, it in study.generators.items()}
        case "generate":
            return {name: [layout.shard(it)] for name, it in study.shards.items()}
        case "assemble":
            return {name: [layout.manifest(it)] for name, it in study.assembled.items()}
        case "split":
            return {run.split.id: _drawn(layout, run.split) for run in runs.values()}
        case "cache":
            return {name: [layout.cache(it)] for name, it in study.caches.items()}
        case "segmenter":
            return {
                name: [layout.segmenter(it), *_weights(it.recipe), *_given([it.encoder_of])]
                for name, it in study.segmenters.items()
            }
        case "score":
            sets = study.scored_sets.items()
            return {name: [layout.segmenter_scores(it), *_given(it.networks)] for name, it in sets}
        case "findings":
            return {
                name: [
                    layout.findings(it),
                    *_given(it.segmenters.networks),
                    *filter(None, [it.dataset.masks]),
                ]
                for name, it in study.findings.items()
            }
        case "train":
            # Not the whole folder, to which predicting adds the card.
            return {
                name: [*MODEL.paths(layout.model(run)), *filter(None, [run.first_weights])]
                for name, run in study.trained.items()
            }
        case "explain":
            return {name: [layout.analysis(it)] for name, it in study.analyses.items()}
        case "restore":
            archive, sets = Archive.of(study), study.scored_sets.items()
            return {
                **{name: [layout.predictions(it), archive.run(it)] for name, it in runs.items()},
                **{name: [layout.analysis(it)] for name, it in study.analyses.items()},
                **{name: [layout.segmenter_scores(it)] for name, it in sets},
            }
        case "ship":
            return {study.shipment.id: [layout.shipment]} if study.shipment else {}
        case _:
            return {
                name: [layout.predictions(it), *_sources(layout, it)] for name, it in runs.items()
            }


def _sources(layout: Layout, run: RunSpec) -> list[Path]:
    """What a run's predictions are made from."""
    return list(map(layout.predictions, run.members)) or [run.imported or layout.model(run)]


def _signs(source: Source, folder: Path) -> list[Path]:
    return find_all(folder, source.provides) or source.placed(folder)


def _drawn(layout: Layout, split: SplitSpec) -> list[Path]:
    """A split, and the segmenters whose photographs it keeps for training."""
    networks = split.protocol.train_only.networks if split.protocol.train_only else ()
    return [layout.split(split), *map(layout.segmenter, networks)]


def _checked(layout: Layout, dataset: DatasetSpec) -> list[Path]:
    # A user's folder may hold anything else as well, these very results included.
    data = layout.watched(dataset) if dataset.table else layout.source(dataset)
    made = [layout.manifest(dataset), layout.check(dataset), layout.check_summary(dataset)]
    return [*made, data, *dataset.label_files]


def _weights(recipe: Recipe) -> list[Path]:
    file = recipe.backbone.weights_file
    return [file] if file else []


def _given(networks: Iterable[SegmenterSpec | None]) -> list[Path]:
    return [network.weights for network in networks if network and network.weights]


def _distinct(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(names))
