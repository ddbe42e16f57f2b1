"""A stage, and the changes to its items that Snakemake cannot see.

Snakemake compares the times of a rule's inputs and outputs. That misses three things:

- A user's file that is replaced by an older one, and a changed setting that no id covers. So a
  stage stores a fingerprint of these outside inputs.
- A deleted file of weights or pixels. Rules declare only the records beside such files, because
  Snakemake copies each `update()` output before every job.
- A failed job. Snakemake puts its old `update()` outputs back with a new time, so they would pass
  for current. So an item is marked as pending until its job succeeds.

An item has one small state file, which holds either the mark or the fingerprint.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fundusgraph.core import formats
from fundusgraph.core.files import PATH_LIST, read_path_list
from fundusgraph.core.hashing import files_under, short_digest, stat_fingerprint
from fundusgraph.core.search import entries
from fundusgraph.study.archive import Archive, Archived
from fundusgraph.study.dataset_specs import DatasetSpec, GeneratorSet
from fundusgraph.study.layout import Layout, given_segmenter, packed_segmenter
from fundusgraph.study.plan import Study
from fundusgraph.study.sources import lacking
from fundusgraph.study.specs import (
    CHECK_VERSION,
    AnalysisSpec,
    FindingsSpec,
    RunSpec,
    SegmenterSet,
    SegmenterSpec,
    SplitSpec,
)

PENDING, FORCED = "pending", "forced"


@dataclass(frozen=True)
class Stage:
    """One step of the workflow, which is both a rule and a `fundusgraph` command.

    Attributes:
        items: Gives a study's items by id.
        build: Builds one item, given a `fundusgraph.stages.Job`.
        files: Gives the files that an item stores. The first is an output of the stage's rule.
        outside_inputs: Gives the paths and settings that an item rests on and no rule makes.
        fetches: Whether the stage itself puts those inputs in place.
        claims_folder: Whether the command, run by hand, marks the results folder as its study's.
        archived: Whether the setting `keep` adds its results to the study's archive.
    """

    name: str
    summary: str
    items: Callable[[Study], Mapping[str, Any]]
    build: Callable[[Any, Any], None]
    files: Callable[[Layout, Any], Sequence[Path]] = lambda layout, item: ()
    outside_inputs: Callable[[Study, Any], Sequence[object]] = lambda study, item: ()
    fetches: bool = False
    claims_folder: bool = False
    archived: bool = False

    def fingerprint(self, study: Study, item: object) -> str:
        """Summarise the item's outside inputs. The text is empty if there are none."""
        return "\n".join(map(_fingerprint, filter(None, self.outside_inputs(study, item))))

    def state_after(self, study: Study, item: object, started: float) -> str:
        """The state of an item whose job began at `started`, and has succeeded.

        It stays pending if the user has changed one of its files since, as the job may have read
        the earlier content.
        """
        inputs = () if self.fetches else self.outside_inputs(study, item)
        paths = (path for value in inputs if isinstance(value, Path) for path in _paths(value))
        root = study.layout.root.absolute()
        for file in (file for path in paths for file in files_under(path)):
            if not file.is_relative_to(root) and file.exists() and file.stat().st_ctime > started:
                return PENDING
        return self.fingerprint(study, item)

    def state(self, layout: Layout, name: str) -> str:
        """Read the item's state: `PENDING`, `FORCED`, or the fingerprint that it was built with."""
        path = layout.state(self.name, name)
        return path.read_text() if path.exists() else ""

    def set_state(self, layout: Layout, name: str, state: str) -> None:
        """Store the item's state. A write that is cut short can only make the item stale."""
        path = layout.state(self.name, name)
        if state:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(state)
        else:
            path.unlink(missing_ok=True)

    def is_stale(self, study: Study, name: str, item: object) -> bool:
        """Whether the item's output exists, and its job must run all the same."""
        output, *others = self.files(study.layout, item)
        return output.exists() and (
            not all(path.exists() for path in others)
            or self.state(study.layout, name) != self.fingerprint(study, item)
        )

    def discard(self, layout: Layout, item: object) -> None:
        """Delete the item's files, so that `build` starts afresh."""
        for path in self.files(layout, item):
            # In a copied results folder, a shard still lists the pictures of the original.
            if path.absolute().is_relative_to(layout.root.absolute()):
                path.unlink(missing_ok=True)


def _fingerprint(value: object) -> str:
    if not isinstance(value, Path):
        return str(value)
    return short_digest(list(map(stat_fingerprint, _paths(value))))


def _paths(path: Path) -> list[Path]:
    return read_path_list(path) if path.suffix == PATH_LIST else [path.absolute()]


def archivable_files(layout: Layout, item: Archived) -> list[Path]:
    """The files of a run's predictions, of an analysis, or of a set of segmenters' scores."""
    if isinstance(item, RunSpec):
        return formats.PREDICTIONS.paths(layout.predictions(item))
    if isinstance(item, AnalysisSpec):
        return formats.ANALYSIS.paths(layout.analysis(item))
    return formats.SEGMENTER_SCORES.paths(layout.segmenter_scores(item))


def prediction_files(layout: Layout, run: RunSpec) -> list[Path]:
    """A run's predictions, and the card and segmenters that predicting adds to its model."""
    if run.kind != "trained":
        return archivable_files(layout, run)
    model, networks = layout.model(run), run.findings.segmenters.networks if run.findings else ()
    segmenters = (packed_segmenter(model, network.task) for network in networks)
    return [*archivable_files(layout, run), *formats.CARD.paths(model), *segmenters]


def findings_files(layout: Layout, spec: FindingsSpec) -> list[Path]:
    """A dataset's findings, with its lesion masks if a model asks for those."""
    folder = layout.findings(spec)
    masks = formats.LESION_MASKS.paths(folder) if spec.mask_size else []
    return [*formats.FINDINGS.paths(folder), *masks]


def download_inputs(study: Study, dataset: DatasetSpec) -> list[object]:
    """The names of the dataset's archives that are still to fetch or unpack."""
    return [source.name for source in lacking(dataset.sources, study.layout.source(dataset))]


def manifest_inputs(study: Study, dataset: DatasetSpec) -> list[object]:
    """A dataset's files, and the settings that decide whether it passes its check."""
    layout, table = study.layout, dataset.table
    # A user's folder may hold anything else as well, even these results.
    photographs = layout.photograph_list(dataset) if table else layout.source(dataset)
    settings = [CHECK_VERSION, dataset.allow, dataset.published, dataset.fundus]
    settings += [study.protocol(dataset).settings, table and str(table.root.absolute())]
    return [photographs, *dataset.label_files, short_digest(settings)]


def base_inputs(study: Study, generators: GeneratorSet) -> list[object]:
    """A base model's files: in the hub's cache, in a user's folder, or beside its record."""
    parts = entries(study.layout.base_model(generators))
    tiny = [Path(entry) for entry in parts if entry.is_dir()]
    return [study.layout.base_files(generators), generators.base_folder, *tiny]


def split_inputs(study: Study, split: SplitSpec) -> list[object]:
    """The segmenters whose training photographs the split keeps out of its test set."""
    named = split.protocol.train_only
    return list(map(given_segmenter, named.weights if named else ()))


def segmenter_inputs(study: Study, spec: SegmenterSpec) -> list[object]:
    """A segmenter's starting weights, and its datasets, as an optional one may come or go."""
    datasets = [*(use.dataset for use in study.training_sets(spec)), *study.segmented_by(spec)]
    weights = [spec.recipe.backbone.weights_file, *_given_weights([spec.encoder_of])]
    return [*weights, *sorted({dataset.id for dataset in datasets})]


def score_inputs(study: Study, segmenters: SegmenterSet) -> list[object]:
    """The user's weights among the segmenters, and the datasets that they are scored on."""
    datasets = sorted(use.dataset.id for use in study.training_sets(segmenters))
    return [*_given_weights(segmenters.networks), *datasets]


def findings_inputs(study: Study, spec: FindingsSpec) -> list[object]:
    """The user's weights among the segmenters, and the dataset's ready masks."""
    return [*_given_weights(spec.segmenters.networks), spec.dataset.masks]


def restore_inputs(study: Study, item: Archived) -> list[object]:
    """A run's folder in the archive. Its analyses are only ever replaced together with it."""
    return [Archive.of(study).run(item)] if isinstance(item, RunSpec) else []


def _given_weights(networks: Iterable[SegmenterSpec | None]) -> list[Path]:
    return [network.weights for network in networks if network and network.weights]
