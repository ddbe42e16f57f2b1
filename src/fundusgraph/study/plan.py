"""A resolved study: its tables and figures, and the runs that their rows need."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from fundusgraph.study.generation import GeneratorSet, GeneratorSpec, Shard
from fundusgraph.study.layout import Layout
from fundusgraph.study.model_code import ModelCode
from fundusgraph.study.ready import Shipment
from fundusgraph.study.resources import Resources
from fundusgraph.study.results_folder import ResultsFolder
from fundusgraph.study.settings import Settings
from fundusgraph.study.sources import is_at_hand
from fundusgraph.study.specs import (
    AnalysisSpec,
    CacheSpec,
    DatasetSpec,
    FindingsSpec,
    RunSpec,
    SegmenterSet,
    SegmenterSpec,
    SplitProtocol,
    Teacher,
)

LEFT_OUT = "left out by the setting 'rows'"
LESION_FIGURES = ("faithfulness", "degradation", "attribution")
# A list of those that are safe, so that a new kind is left out until someone has thought about it.
WITHOUT_PHOTOGRAPHS = ("tsne", *LESION_FIGURES)


@dataclass(frozen=True)
class Row:
    """A model variant on a dataset.

    `runs` maps each split to its candidates: one run, or one for each view, of which validation
    data picks the best. It is empty if the row is not run, and `not_run` then says why. Under
    a protocol without validation data, `view_choosers` are the same runs with some held out.

    `departures` are the ways in which it is not the published method, each as a short phrase.
    `label` ends in the `remark` on them, which also follows any label that a table gives the row.

    In external validation, `source` is the row whose models are tested on this row's dataset.
    """

    name: str
    label: str
    dataset: DatasetSpec
    runs: Mapping[int, tuple[RunSpec, ...]]
    not_run: str = LEFT_OUT
    departures: tuple[str, ...] = ()
    caveat: str = ""
    remark: str = ""
    obtain_weights: str = ""
    resources: str = field(default="standard", repr=False)
    source: "Row | None" = field(default=None, repr=False)
    view_choosers: Mapping[int, tuple[RunSpec, ...]] = field(default_factory=dict, repr=False)

    @property
    def findings(self) -> FindingsSpec | None:
        return next((runs[0].findings for runs in self.runs.values()), None)


@dataclass(frozen=True)
class TableSpec:
    """`marks` maps the heading of a tick column to the rows that it ticks.

    `beside` are further sections with the same columns, each on a dataset of its own.
    `proposed` names the row that is tested against the others on its dataset, if any.
    """

    id: str
    caption: str
    dataset: DatasetSpec
    rows: tuple[Row, ...]
    columns: tuple[str, ...]
    marks: Mapping[str, tuple[str, ...]]
    labels: Mapping[str, str]
    heading: str = ""
    beside: tuple["TableSpec", ...] = ()
    proposed: str | None = None

    @property
    def all_rows(self) -> list[Row]:
        return [row for section in (self, *self.beside) for row in section.rows]


@dataclass(frozen=True)
class Sweep:
    """A row for each pair of values of two settings. The second changes fastest."""

    grid: Mapping[str, tuple[float, ...]]
    metric: str
    plot: str
    rows: tuple[Row, ...]


@dataclass(frozen=True)
class FigureSpec:
    """`pictured` are the datasets whose photographs it shows; if none, `not_pictured` says why."""

    id: str
    kind: str
    caption: str
    dataset: DatasetSpec
    rows: tuple[Row, ...]
    lesions: str = "segmented"
    pictured: tuple[Teacher, ...] = ()
    not_pictured: str = LEFT_OUT
    columns: tuple[str, ...] = ()
    sweeps: tuple[Sweep, ...] = ()

    @property
    def all_rows(self) -> list[Row]:
        return [*self.rows, *(row for sweep in self.sweeps for row in sweep.rows)]

    def analysis(self, run: RunSpec) -> AnalysisSpec:
        return AnalysisSpec(self.kind, run, self.lesions)

    @property
    def analyses(self) -> list[AnalysisSpec]:
        """What it needs beyond predictions."""
        if self.kind == "high_nodes":  # Maps cannot be averaged over splits, so one has to do.
            return [self.analysis(row.runs[min(row.runs)][0]) for row in self.rows if row.runs]
        runs = runs_of(self.rows if self.kind in LESION_FIGURES else ())
        return list(map(self.analysis, runs.values()))


@dataclass(frozen=True)
class Absence:
    """A dataset or a file that is not there. `name` is the same on every machine."""

    name: str
    cure: str


@dataclass(frozen=True)
class Compute:
    """How the work is run. None of it enters a run's id. No `threads` means every core."""

    runs_per_job: int = 1
    threads: int | None = None
    device: str = "auto"
    precision: str = "auto"


@dataclass(frozen=True)
class Study:
    """`absences` are the inputs for lack of which some rows are not run.

    A `shipment` is what it makes ready for the package.
    """

    name: str
    title: str
    layout: Layout
    compute: Compute
    tables: Mapping[str, TableSpec]
    figures: Mapping[str, FigureSpec]
    download: bool = True
    settings: Settings | None = None
    absences: Mapping[str, Absence] = field(default_factory=dict)
    resources: Resources = field(default_factory=Resources)
    shipment: Shipment | None = None
    folder: ResultsFolder | None = None
    code: ModelCode | None = None

    def claim_folder(self) -> None:
        """Record whose results these are, and of which code. Loading a study writes nothing."""
        if self.folder:
            self.folder.claim()
        if self.code:
            self.code.save()

    @cached_property
    def rows(self) -> list[Row]:
        """Every row once, however many tables and figures show it."""
        shown = [row for table in self.tables.values() for row in table.all_rows]
        shown += [row for figure in self.figures.values() for row in figure.all_rows]
        needed = (it for row in shown for it in (row.source, row) if it)
        return list({(row.dataset.name, row.name): row for row in needed}.values())

    @cached_property
    def runs(self) -> dict[str, RunSpec]:
        return runs_of(self.rows)

    @property
    def trained(self) -> dict[str, RunSpec]:
        """Less those whose predictions were made elsewhere, or with other runs' models."""
        return {name: it for name, it in self.runs.items() if it.kind == "trained"}

    @property
    def caches(self) -> dict[str, CacheSpec]:
        return {it.cache.id: it.cache for it in self.runs.values() if it.has_model}

    @property
    def findings(self) -> dict[str, FindingsSpec]:
        used = (run.findings for row in self.rows for run in runs_of([row]).values())
        return {findings.id: findings for findings in used if findings}

    @property
    def segmenter_sets(self) -> dict[str, SegmenterSet]:
        sets = [it.segmenters for it in self.findings.values()]
        sets += [self.shipment.segmenters] if self.shipment else []
        return {it.id: it for it in sets}

    @property
    def scored_sets(self) -> dict[str, SegmenterSet]:
        """A set made wholly of the user's weights needs no annotated data, and is not scored."""
        return {name: it for name, it in self.segmenter_sets.items() if it.teachers}

    @property
    def segmenters(self) -> dict[str, SegmenterSpec]:
        """Those to train, each after the one whose encoder it takes."""
        sets = self.segmenter_sets.values()
        return {it.id: it for own in sets for it in own.networks if not it.weights}

    @property
    def analyses(self) -> dict[str, AnalysisSpec]:
        return {it.id: it for figure in self.figures.values() for it in figure.analyses}

    @property
    def datasets(self) -> dict[str, DatasetSpec]:
        """Those that are graded, then those that only teach or are only shown."""
        return {use.dataset.id: use.dataset for use in self._uses}

    @property
    def photographed(self) -> dict[str, DatasetSpec]:
        return {name: it for name, it in self.datasets.items() if not it.assembled}

    @property
    def assembled(self) -> dict[str, DatasetSpec]:
        return {name: it for name, it in self.datasets.items() if it.assembled}

    @property
    def generated(self) -> dict[str, DatasetSpec]:
        return {name: it for name, it in self.datasets.items() if it.generated}

    @property
    def shards(self) -> dict[str, Shard]:
        made = (it.generated for it in self.datasets.values() if it.generated)
        return {name: shard for it in made for name, shard in it.shards.items()}

    @property
    def generators(self) -> dict[str, GeneratorSpec]:
        made = (it.generated for it in self.datasets.values() if it.generated)
        return {name: spec for it in made for name, spec in it.generators.items()}

    @property
    def bases(self) -> dict[str, GeneratorSet]:
        """For each base model, a set of generators that starts from it."""
        return {it.set.base_id: it.set for it in self.generators.values()}

    def protocol(self, dataset: DatasetSpec) -> SplitProtocol:
        return next(it.protocol for it in self._uses if it.dataset.name == dataset.name)

    def teachers(self, spec: SegmenterSpec | SegmenterSet) -> list[Teacher]:
        """Less the optional ones that are not on disk."""
        return [
            it
            for it in spec.teachers
            if not it.optional
            or it.dataset.synthetic
            or is_at_hand(it.dataset.sources, self.layout.source(it.dataset))
        ]

    def segmented_by(self, spec: SegmenterSpec) -> list[DatasetSpec]:
        """The graded datasets whose test photographs the segmenter must never see."""
        uses = self.findings.values()
        own = [it.dataset for it in uses if spec.id in (n.id for n in it.segmenters.networks)]
        return list({origin.id: origin for dataset in own for origin in dataset.origins}.values())

    @property
    def _uses(self) -> list[Teacher]:
        splits = [runs[0].split for row in self.rows for runs in row.runs.values()]
        uses = [Teacher(split.dataset, split.protocol) for split in splits]
        uses += [it for own in self.segmenter_sets.values() for it in self.teachers(own)]
        uses += [it for figure in self.figures.values() for it in figure.pictured]
        uses += [member for it in uses if it.dataset.pool for member in it.dataset.pool.members]
        sets = [it.dataset.generated.set for it in uses if it.dataset.generated]
        uses += [it for own in sets for it in (own.source, own.teacher)]
        return list({it.dataset.name: it for it in uses}.values())

    @property
    def synthetic(self) -> bool:
        return any(dataset.synthetic for dataset in self.datasets.values())


def runs_of(rows: Iterable[Row]) -> dict[str, RunSpec]:
    """The distinct runs behind these rows by id, a split at a time, with any ensemble's."""
    runs = [
        run
        for row in rows
        for number, candidates in row.runs.items()
        for run in (*candidates, *row.view_choosers.get(number, ()))
    ]
    runs = [needed for run in runs for needed in (*run.members, run)]
    return {run.id: run for run in sorted(runs, key=lambda run: run.split.number)}
