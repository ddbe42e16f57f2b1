"""Which rows a study with `skip_absent` leaves out, because their data or weights are not there."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from fundusgraph.core.formats import ABSENCES, PREDICTIONS
from fundusgraph.study.layout import Layout
from fundusgraph.study.plan import Absence, Row, Study, runs_of
from fundusgraph.study.settings import Settings
from fundusgraph.study.sources import is_at_hand, lacking
from fundusgraph.study.specs import DatasetSpec, RunSpec


class Availability:
    """Looks at the disk, or with `from_predictions` at what the study recorded when it ran.

    `absences` gathers all that it has found lacking.
    """

    def __init__(self, settings: Settings, layout: Layout) -> None:
        self._settings, self._layout = settings, layout
        self._recorded = _recorded(layout) if settings.from_predictions else None
        self._lacks: dict[str, list[Absence]] = {}
        self.absences: dict[str, Absence] = {}

    def of_row(self, row: Row) -> str:
        """Why it cannot be run. Empty if it can."""
        runs = list(runs_of([row]).values())
        stored = (PREDICTIONS.path(self._layout.predictions(run)).exists() for run in runs)
        if not runs or (self._recorded is not None and any(stored)):
            return ""
        absent = [it for dataset in _datasets_of(row) for it in self._dataset(dataset)]
        first = (run for run in runs if run.split.number == runs[0].split.number)
        for file in dict.fromkeys(it for run in first for it in _files_of(run) if it):
            absent += self._file(file, row.obtain_weights)
        return self._reason(absent)

    def of_dataset(self, dataset: DatasetSpec) -> str:
        return self._reason(it for own in _origins(dataset) for it in self._dataset(own))

    def _dataset(self, dataset: DatasetSpec) -> list[Absence]:
        """Kept, as both questions search its folder, and every row asks them."""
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
        own = {it.name: it for it in absent}
        self.absences |= own
        return f"{' and '.join(own)} {'are' if len(own) > 1 else 'is'} absent" if own else ""


def how_to_get(dataset: DatasetSpec, folder: Path) -> str:
    needed = [source for source in lacking(dataset.sources, folder) if not source.optional]
    cures = list(dict.fromkeys(source.obtain for source in needed if source.obtain))
    cures += [replace(source, obtain="").by_hand(folder) for source in needed]
    if needed and all(source.scriptable for source in needed):
        cures.append(f"Or let the workflow download it, with --config fetch={dataset.name}.")
    return " ".join(cures) or f"{dataset.obtain} Put it in {folder.absolute()}.".strip()


def record_absences(study: Study) -> None:
    """A study that is narrowed has not looked for everything, so the rest of the record stays."""
    used = {dataset.title for dataset in study.datasets.values()}
    files = (it for run in study.runs.values() for it in _files_of(run))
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
    teachers = [teacher for segmenters in sets for teacher in segmenters.teachers]
    return [*_origins(row.dataset), *(it.dataset for it in teachers if not it.optional)]
