"""Where each result of a study lives. No other module spells these paths."""

from dataclasses import dataclass
from pathlib import Path

from fundusgraph.core.formats import MANIFEST, SEGMENTER
from fundusgraph.core.receipts import PATH_LIST
from fundusgraph.core.search import entries, walk
from fundusgraph.study.generation import Generated, GeneratorSet, GeneratorSpec, Shard
from fundusgraph.study.specs import (
    AnalysisSpec,
    CacheSpec,
    DatasetSpec,
    FindingsSpec,
    RunSpec,
    SegmenterSet,
    SegmenterSpec,
    SplitSpec,
)

TABLE_FORMATS = ("csv", "md", "tex")
FIGURE_FORMATS = ("png", "pdf")


def packed_segmenter(model: Path, task: str) -> Path:
    """The copy of a segmenter's weights in a model's folder."""
    return model / "segmenters" / task / "weights.safetensors"


def item_lock(receipts: Path, item: str) -> Path:
    """Held by whoever builds the item. `receipts` is the folder of its stage's."""
    return receipts / f".{item}.lock"


@dataclass(frozen=True)
class Layout:
    """`root` is <results>/<study>."""

    root: Path
    data_root: Path

    def source(self, dataset: DatasetSpec) -> Path:
        """The dataset's own files. Phantoms are ours, so they stay out of the data root."""
        if dataset.generated:
            return self.generated(dataset.generated)
        if dataset.phantom:
            return self.root / "data/phantoms" / dataset.id
        if dataset.table:
            return dataset.table.root
        own = self.data_root / Path(dataset.folder or dataset.name).expanduser()
        # What DVC has pulled stands in for a dataset that the data root lacks.
        for pulled in (self.published_datasets / own.name, self.restricted_datasets / own.name):
            if (first := next(walk(pulled), None)) and first.is_file() and not entries(own):
                return pulled
        return own

    @property
    def published_datasets(self) -> Path:
        """What DVC pushes and pulls, so that it never writes into the data root."""
        return self.root / "datasets"

    @property
    def restricted_datasets(self) -> Path:
        """The same for those whose licences forbid passing them on."""
        return self.root / "restricted"

    @property
    def shared_folders(self) -> list[Path]:
        """Those that dvc.yaml names."""
        names = ("predictions", "models", "segmenters", "generators")
        folders = [self.root / name for name in (*names, "data/phantoms", "data/generated")]
        return [*folders, self.published_datasets, self.restricted_datasets]

    def table_manifests(self) -> list[Path]:
        """The stored manifests of users' own tables."""
        lists = self.root.glob(f"data/checks/*/photographs{PATH_LIST}")
        folders = (self.root / "data/manifests" / path.parent.name for path in lists)
        return [folder for folder in folders if MANIFEST.path(folder).exists()]

    def manifest(self, dataset: DatasetSpec) -> Path:
        return self.root / "data/manifests" / dataset.id

    def check(self, dataset: DatasetSpec) -> Path:
        return self.root / "data/checks" / dataset.id

    def watched(self, dataset: DatasetSpec) -> Path:
        """A list of the photographs in a user's table."""
        return self.check(dataset) / f"photographs{PATH_LIST}"

    def check_summary(self, dataset: DatasetSpec) -> Path:
        """The check's counts, which name nobody, and so can go with the predictions."""
        return self.root / "predictions/checks" / dataset.id

    @property
    def overlap(self) -> Path:
        return self.root / "data/overlap.csv"

    def split(self, split: SplitSpec) -> Path:
        return self.root / "data/splits" / split.id

    def cache(self, cache: CacheSpec) -> Path:
        return self.root / "data/cache" / cache.id

    @property
    def features(self) -> Path:
        """Those of frozen backbones, which all runs share."""
        return self.root / "data/features"

    @property
    def quality(self) -> Path:
        return self.root / "quality"

    @property
    def shipment(self) -> Path:
        """The ready models, laid out as the package holds them."""
        return self.root / "weights"

    def segmenter(self, spec: SegmenterSpec) -> Path:
        """Its folder, or the user's own folder or file."""
        if not (path := spec.weights):
            return self.root / "segmenters" / spec.id
        # The folder also knows which photographs its weights have seen.
        ours = path.name == "weights.safetensors" and SEGMENTER.path(path.parent).exists()
        return path.parent if ours else path

    def segmenter_scores(self, segmenters: SegmenterSet) -> Path:
        return self.root / "predictions/segmenters" / segmenters.id

    def findings(self, findings: FindingsSpec) -> Path:
        return self.root / "data/findings" / findings.id

    def base_model(self, generators: GeneratorSet) -> Path:
        """Its record, and if it is the tiny one, its files."""
        return self.root / "generators" / generators.base_id

    def base_files(self, generators: GeneratorSet) -> Path:
        """A list of the base model's files, which may lie in the hub's cache."""
        return self.base_model(generators) / f"files{PATH_LIST}"

    def generator(self, spec: GeneratorSpec) -> Path:
        return self.root / "generators" / spec.id

    def generated(self, generated: Generated) -> Path:
        return self.root / "data/generated" / generated.pictures_id

    def shard(self, shard: Shard) -> Path:
        """A list of its pictures."""
        return self.root / "data/generated/shards" / f"{shard.id}{PATH_LIST}"

    def checkpoint(self, run: RunSpec | SegmenterSpec | GeneratorSpec) -> Path:
        return self.root / "checkpoints" / run.id

    def model(self, run: RunSpec) -> Path:
        return self.root / "models" / run.trained.id

    def superseded(self, run: RunSpec, weights: str) -> Path:
        """A model that was trained again on other data, by the checksum of its weights."""
        return self.root / "superseded" / f"{run.id}-{weights[:8]}"

    @property
    def code(self) -> Path:
        """The fingerprints of the user's models, for those who have only the predictions."""
        return self.root / "predictions/code"

    def predictions(self, run: RunSpec) -> Path:
        """Keyed by the model and by the dataset that it is tested on."""
        return self.root / "predictions" / run.trained.id / run.dataset.name

    def analysis(self, analysis: AnalysisSpec) -> Path:
        return self.root / "predictions/analyses" / analysis.id

    @property
    def absences(self) -> Path:
        """Which inputs the study lacked, for those who have only its predictions."""
        return self.root / "predictions/absences"

    def measurement(self, network: str) -> Path:
        return self.root / "measurements" / network

    def receipt(self, stage: str, job: str) -> Path:
        return self.root / "receipts" / stage / f"{job}.json"

    def item_lock(self, stage: str, item: str) -> Path:
        return item_lock(self.root / "receipts" / stage, item)

    @property
    def batches(self) -> Path:
        return self.root / "receipts/batches.json"

    @property
    def lock(self) -> Path:
        return self.root / ".lock"

    def log(self, stage: str, job: str) -> Path:
        return self.root / "logs" / stage / f"{job}.log"

    def table(self, name: str) -> dict[str, Path]:
        return {suffix: self.root / "tables" / f"{name}.{suffix}" for suffix in TABLE_FORMATS}

    def figure(self, name: str) -> dict[str, Path]:
        return {suffix: self.root / "figures" / f"{name}.{suffix}" for suffix in FIGURE_FORMATS}

    @property
    def metrics(self) -> Path:
        return self.root / "metrics.csv"

    @property
    def runs(self) -> Path:
        return self.root / "runs.csv"

    @property
    def scores(self) -> Path:
        return self.root / "scores.json"

    @property
    def statistics(self) -> Path:
        return self.root / "statistics.csv"

    @property
    def ledger(self) -> Path:
        return self.root / "ledger.csv"

    @property
    def plan(self) -> Path:
        return self.root / "plan.txt"

    @property
    def report(self) -> Path:
        return self.root / "report.html"
