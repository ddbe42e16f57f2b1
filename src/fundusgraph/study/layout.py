"""Where each result of a study lives. Only the rules' outputs spell these paths again."""

from dataclasses import dataclass
from pathlib import Path

from fundusgraph.core.files import PATH_LIST
from fundusgraph.core.formats import MANIFEST, SEGMENTER
from fundusgraph.core.hashing import short_digest
from fundusgraph.core.search import entries, walk
from fundusgraph.study.dataset_specs import (
    DatasetSpec,
    Generated,
    GeneratorSet,
    GeneratorSpec,
    Shard,
)
from fundusgraph.study.specs import (
    AnalysisSpec,
    CacheSpec,
    FindingsSpec,
    RunSpec,
    SegmenterSet,
    SegmenterSpec,
    SplitSpec,
)

TABLE_FORMATS = ("csv", "md", "tex")
FIGURE_FORMATS = ("png", "pdf")


def given_segmenter(path: Path) -> Path:
    """A user's file of weights, or the segmenter's folder if the file lies in one."""
    # The folder also knows which photographs its weights have seen.
    in_folder = path.name == "weights.safetensors" and SEGMENTER.path(path.parent).exists()
    return path.parent if in_folder else path


def packed_segmenter(model: Path, task: str) -> Path:
    """The path of the copy of a segmenter's weights in a model's folder."""
    return model / "segmenters" / task / "weights.safetensors"


@dataclass(frozen=True)
class Layout:
    """The paths in a study's results folder. `root` is <results>/<study>."""

    root: Path
    data_root: Path

    def source(self, dataset: DatasetSpec) -> Path:
        """The folder of a dataset's photographs. Phantoms lie in the results, not the data root."""
        if dataset.generated:
            return self.generated(dataset.generated)
        if dataset.phantom:
            return self.root / "data/phantoms" / dataset.id
        if dataset.table:
            return dataset.table.root
        local = self.data_root / Path(dataset.folder or dataset.name).expanduser()
        # What DVC has pulled stands in for a dataset that the data root lacks.
        for pulled in (self.published_datasets / local.name, self.restricted_datasets / local.name):
            if (first := next(walk(pulled), None)) and first.is_file() and not entries(local):
                return pulled
        return local

    @property
    def published_datasets(self) -> Path:
        """The datasets that DVC pushes and pulls, so that it never writes into the data root."""
        return self.root / "datasets"

    @property
    def restricted_datasets(self) -> Path:
        """The datasets whose licences forbid passing them on. DVC keeps only their checksums."""
        return self.root / "restricted"

    @property
    def shared_folders(self) -> list[Path]:
        """The folders that dvc.yaml names."""
        names = ("predictions", "models", "segmenters", "generators")
        folders = [self.root / name for name in (*names, "data/phantoms", "data/generated")]
        return [*folders, self.published_datasets, self.restricted_datasets]

    def table_manifests(self) -> list[Path]:
        """The folders of the stored manifests that were made from users' label tables."""
        lists = self.root.glob(f"data/checks/*/photographs{PATH_LIST}")
        folders = (self.root / "data/manifests" / path.parent.name for path in lists)
        return [folder for folder in folders if MANIFEST.path(folder).exists()]

    def manifest(self, dataset: DatasetSpec) -> Path:
        return self.root / "data/manifests" / dataset.id

    def manifest_files(self, dataset: DatasetSpec) -> list[Path]:
        """A manifest's record, and its lists of photographs and annotations."""
        return [*MANIFEST.paths(self.manifest(dataset)), self.manifest(dataset) / "annotations.csv"]

    def downloaded(self, dataset: DatasetSpec) -> Path:
        """An empty file that stands for the dataset in the rules, which must never delete that."""
        return self.root / "data/downloads" / f"{dataset.id}.done"

    def check(self, dataset: DatasetSpec) -> Path:
        return self.root / "data/checks" / dataset.id

    def photograph_list(self, dataset: DatasetSpec) -> Path:
        """The list of the photographs that a user's label table names."""
        return self.check(dataset) / f"photographs{PATH_LIST}"

    def check_summary(self, dataset: DatasetSpec) -> Path:
        """The folder of a check's counts, which name no patient and go with the predictions."""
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
        """The folder of frozen backbones' cached features, which all runs share."""
        return self.root / "data/features"

    @property
    def quality(self) -> Path:
        return self.root / "quality"

    @property
    def shipment(self) -> Path:
        """The folder of the ready models, laid out as the package holds them."""
        return self.root / "weights"

    def segmenter(self, spec: SegmenterSpec) -> Path:
        """A segmenter's folder in the results, or the user's folder or file of weights."""
        return given_segmenter(spec.weights) if spec.weights else self.root / "segmenters" / spec.id

    def segmenter_scores(self, segmenters: SegmenterSet) -> Path:
        return self.root / "predictions/segmenters" / segmenters.id

    def findings(self, findings: FindingsSpec) -> Path:
        return self.root / "data/findings" / findings.id

    def base_model(self, generators: GeneratorSet) -> Path:
        """The folder of a base model's record, and of its files if it is the tiny one."""
        return self.root / "generators" / generators.base_id

    def base_files(self, generators: GeneratorSet) -> Path:
        """A list of the base model's files, which may lie in the hub's cache."""
        return self.base_model(generators) / f"files{PATH_LIST}"

    def generator(self, spec: GeneratorSpec) -> Path:
        return self.root / "generators" / spec.id

    def generated(self, generated: Generated) -> Path:
        return self.root / "data/generated" / generated.pictures_id

    def shard(self, shard: Shard) -> Path:
        """The list of a shard's generated pictures."""
        return self.root / "data/generated/shards" / f"{shard.id}{PATH_LIST}"

    @property
    def checkpoints(self) -> Path:
        return self.root / "checkpoints"

    def checkpoint(self, run: RunSpec | SegmenterSpec | GeneratorSpec) -> Path:
        return self.checkpoints / run.id

    @property
    def tensorboard(self) -> Path:
        """The folder of the runs' live curves."""
        return self.root / "tensorboard"

    def model_check(self, name: str) -> Path:
        """The file that says that a user's model has passed its check."""
        return self.root / "model_checks" / f"{name}.txt"

    def model(self, run: RunSpec) -> Path:
        return self.root / "models" / run.trained.id

    def superseded(self, run: RunSpec, weights: str) -> Path:
        """The folder that a model moves to when retrained, by the checksum of its weights."""
        return self.root / "superseded" / f"{run.id}-{weights[:8]}"

    @property
    def code(self) -> Path:
        """The folder of the fingerprints of users' model code, for readers without that code."""
        return self.root / "predictions/code"

    def predictions(self, run: RunSpec) -> Path:
        """The folder of a run's predictions, by the model and the dataset that it is tested on."""
        return self.root / "predictions" / run.trained.id / run.dataset.name

    def analysis(self, analysis: AnalysisSpec) -> Path:
        return self.root / "predictions/analyses" / analysis.id

    @property
    def absences(self) -> Path:
        """The folder that records the inputs that the study lacked."""
        return self.root / "predictions/absences"

    def measurement(self, network: str) -> Path:
        return self.root / "measurements" / network

    def state(self, stage: str, item: str) -> Path:
        """The file that marks an item as pending, or holds the fingerprint of its inputs."""
        return self.root / ".state" / stage / f"{item}.txt"

    def item_lock(self, stage: str, item: str) -> Path:
        """The lock that a process holds while it builds the item."""
        return self.root / ".state" / stage / f"{item}.lock"

    def forced(self, output: Path) -> Path:
        """The mark on a job's output that the user wants built anew, and so not copied."""
        return self.state("forced", short_digest(output.relative_to(self.root).as_posix()))

    @property
    def shared_locks(self) -> Path:
        """The folder of the locks that keep two studies from training one network at once."""
        return self.root.parent / ".locks"

    @property
    def lock(self) -> Path:
        """The lock that Snakemake holds while it runs the study."""
        return self.root / ".lock"

    def log(self, stage: str, job: str) -> Path:
        return self.root / "logs" / stage / f"{job}.log"

    def table(self, name: str) -> dict[str, Path]:
        return {suffix: self.root / "tables" / f"{name}.{suffix}" for suffix in TABLE_FORMATS}

    def figure(self, name: str) -> dict[str, Path]:
        return {suffix: self.root / "figures" / f"{name}.{suffix}" for suffix in FIGURE_FORMATS}

    def sweep(self, name: str) -> dict[str, Path]:
        """The files of a sweep's table and plot."""
        suffixes = (*TABLE_FORMATS, *FIGURE_FORMATS)
        return {suffix: self.root / "sweeps" / f"{name}.{suffix}" for suffix in suffixes}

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
