"""Which rows a study with `skip_absent` leaves out, because their data or weights are not there."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from fundusgraph.core.formats import ABSENCES, PREDICTIONS
from fundusgraph.study.dataset_specs import DatasetSpec
from fundusgraph.study.layout import Layout
from fundusgraph.study.plan import Absence, Row, Study, runs_of
from fundusgraph.study.settings import Settings
from fundusgraph.study.sources import is_at_hand, lacking
from fundusgraph.study.specs import RunSpec


class Availability:
    """Finds out whether the data and weights of a row are present.

    It looks at the disk, or with `from_predictions` at what the study recorded when it ran.
    `absences` gathers everything that it has found missing.
    """

    def __init__(self, settings: Settings, layout: Layout) -> None:
        self._settings, self._layout = settings, layout
        self._recorded = _recorded(layout) if settings.from_predictions else None
        self._lacks: dict[str, list[Absence]] = {}
        self.absences: dict[str, Absence] = {}

    def of_row(self, row: Row) -> str:
        """Return why the row cannot be run, or an empty string if it can."""
        runs = list(runs_of([row], candidates=True).values())
        stored = (PREDICTIONS.path(self._layout.predictions(run)).exists() for run in runs)
        if not runs or (self._recorded is not None and any(stored)):
            return ""
        absent = [missing for dataset in _datasets_of(row) for missing in self._dataset(dataset)]
        first = (run for run in runs if run.split.number == runs[0].split.number)
        for file in dict.fromkeys(path for run in first for path in _files_of(run) if path):
            absent += self._file(file, row.obtain_weights)
        return self._reason(absent)

    def of_dataset(self, dataset: DatasetSpec) -> str:
        """Return why the dataset cannot be used, or an empty string if it can."""
        return self._reason(
            absence for origin in _origins(dataset) for absence in self._dataset(origin)
        )

    def _dataset(self, dataset: DatasetSpec) -> list[Absence]:
        """Return the dataset's absence, if any. It is cached, as it takes a search of the disk."""
        if dataset.name not in self._lacks:
            folder = self._layout.source(dataset)
            there = self._is_there(dataset, folder)
            self._lacks[dataset.name] = (
                [] if there else [Absence(dataset.title, how_to_get(dataset, folder))]
            )
        return self._lacks[dataset.name]

    def _is_there(self, dataset: DatasetSpec, folder: Path) -> bool:
        if self._recorded is not None:
            return dataset.title not in self._recorded
        # A user's own table that is not there is a mistake, which the preflight reports.
        given = dataset.synthetic or dataset.table or dataset.name in self._settings.fetch
        return bool(given) or is_at_hand(dataset.sources, folder)

    def _file(self, file: Path, obtain: str) -> Iterator[Absence]:
        if not file.is_file() if self._recorded is None else file.name in self._recorded:
            yield Absence(file.name, f"{obtain} It is sought at {file.absolute()}.".strip())

    def _reason(self, absent: Iterable[Absence]) -> str:
        by_name = {absence.name: absence for absence in absent}
        self.absences |= by_name
        return (
            f"{' and '.join(by_name)} {'are' if len(by_name) > 1 else 'is'} absent"
            if by_name
            else ""
        )


def how_to_get(dataset: DatasetSpec, folder: Path) -> str:
    """Return instructions for obtaining a missing dataset."""
    needed = [source for source in lacking(dataset.sources, folder) if not source.optional]
    cures = list(dict.fromkeys(source.obtain for source in needed if source.obtain))
    cures += [replace(source, obtain="").by_hand(folder) for source in needed]
    if needed and all(source.scriptable for source in needed):
        cures.append(f"Or let the workflow download it, with --config fetch={dataset.name}.")
    return " ".join(cures) or f"{dataset.obtain} Put it in {folder.absolute()}.".strip()


def record_absences(study: Study) -> None:
    """Store which inputs were missing, so that tables can be rebuilt alike elsewhere.

    A study that is narrowed has not looked for everything, so the rest of the record stays.
    """
    used = {dataset.title for dataset in study.datasets.values()}
    files = (file for run in study.all_runs.values() for file in _files_of(run))
    used |= {file.name for file in files if file}
    before = _recorded(study.layout)
    if (names := (before - used) | study.absences.keys()) != before:
        ABSENCES.write(study.layout.absences, {"absent": sorted(names)})


def _files_of(run: RunSpec) -> list[Path | None]:
    return [None if run.start_from else run.recipe.backbone.weights_file, run.imported]


def _recorded(layout: Layout) -> set[str]:
    exists = ABSENCES.path(layout.absences).exists()
    return set(ABSENCES.read(layout.absences)["absent"]) if exists else set()


def _origins(dataset: DatasetSpec) -> list[DatasetSpec]:
    made = dataset.generated
    return [made.set.source.dataset, made.set.teacher.dataset] if made else dataset.origins


def _datasets_of(row: Row) -> list[DatasetSpec]:
    sets = (run.findings.segmenters for run in runs_of([row]).values() if run.findings)
    training_sets = [use for segmenters in sets for use in segmenters.training_sets]
    return [*_origins(row.dataset), *(use.dataset for use in training_sets if not use.optional)]
