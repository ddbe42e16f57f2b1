"""A resolved study: its tables and figures, and the runs that their rows need."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from fundusgraph.study.dataset_specs import (
    DatasetSpec,
    DatasetUse,
    GeneratorSet,
    GeneratorSpec,
    Shard,
)
from fundusgraph.study.layout import Layout
from fundusgraph.study.model_code import ModelCode
from fundusgraph.study.ready import Shipment
from fundusgraph.study.recipe_layers import RecipeLayer
from fundusgraph.study.resources import Resources
from fundusgraph.study.results_folder import ResultsFolder
from fundusgraph.study.settings import Settings
from fundusgraph.study.sources import is_at_hand
from fundusgraph.study.specs import (
    AnalysisSpec,
    CacheSpec,
    FindingsSpec,
    RunSpec,
    SegmenterSet,
    SegmenterSpec,
)
from fundusgraph.study.split_protocol import SplitProtocol
from fundusgraph.study.tuning import Grid

LEFT_OUT = "left out by the setting 'rows'"
LESION_FIGURES = ("faithfulness", "degradation", "attribution")
# These are drawn from the predictions alone, and so can show the validation eyes too.
PREDICTION_FIGURES = ("roc", "confusion", "calibration")
# A list of those that are safe, so that a new kind is left out until someone has thought about it.
WITHOUT_PHOTOGRAPHS = ("tsne", *LESION_FIGURES, *PREDICTION_FIGURES)
# The columns that describe a network, and are no metric of its predictions.
SIZE_COLUMNS = ("parameters", "multiply_adds")


@dataclass(frozen=True)
class Row:
    """A model variant on a dataset.

    `runs` maps each split to its candidates: one run, or one for each view, of which validation
    data picks the best. It is empty if the row is not run, and `not_run` then says why. Under
    a protocol without validation data, `view_choosers` are the same runs with some held out.

    `departures` are the ways in which it is not the published method, each as a short phrase.
    `label` ends in the `remark` on them, which also follows any label that a table gives the row.

    In external validation, `source` is the row whose models are tested on this row's dataset.

    A row with a sweep has one tuned run in each split, whose candidates are the points of `grid`.
    `overrides` are the recipe keys that the command line has set.
    `scored_on` names the eyes whose scores are shown: "test" or "validation".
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
    scored_on: str = field(default="test", kw_only=True)
    resources: str = field(default="standard", repr=False)
    source: "Row | None" = field(default=None, repr=False)
    view_choosers: Mapping[int, tuple[RunSpec, ...]] = field(default_factory=dict, repr=False)
    recipe_layers: tuple[RecipeLayer, ...] = field(default=(), repr=False)
    grid: Grid = field(default_factory=dict)
    overrides: Mapping[str, Any] = field(default_factory=dict)

    @property
    def findings(self) -> FindingsSpec | None:
        """The spec of the segmenters' output that the row's model reads, if any."""
        return next((runs[0].findings for runs in self.runs.values()), None)


@dataclass(frozen=True)
class TableSpec:
    """A table of the study: rows on one dataset, with metrics as columns.

    `marks` maps the heading of a tick column to the rows that it ticks.

    `beside` are further sections with the same columns, each on a dataset of its own. `proposed`
    names the row that is tested against the others on its dataset, if any. `intervals` and
    `significance` add the report's intervals and marks to the Markdown and the LaTeX.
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
    intervals: bool = False
    significance: bool = False

    @property
    def metrics(self) -> list[str]:
        """The columns that score predictions."""
        return [name for name in self.columns if name not in SIZE_COLUMNS]

    @property
    def scored_on(self) -> str:
        """The eyes whose scores it shows: "test" or "validation"."""
        return self.rows[0].scored_on

    @property
    def all_rows(self) -> list[Row]:
        """The rows of all its sections."""
        return [row for section in (self, *self.beside) for row in section.rows]


@dataclass(frozen=True)
class Sweep:
    """A grid over two model settings, with a row for each pair. The second changes fastest."""

    grid: Mapping[str, tuple[float, ...]]
    metric: str
    plot: str
    rows: tuple[Row, ...]


@dataclass(frozen=True)
class FigureSpec:
    """A figure of the study.

    `pictured` are the datasets whose photographs it shows. If there are none, `not_pictured` says
    why.
    """

    id: str
    kind: str
    caption: str
    dataset: DatasetSpec
    rows: tuple[Row, ...]
    lesions: str = "segmented"
    pictured: tuple[DatasetUse, ...] = ()
    not_pictured: str = LEFT_OUT
    columns: tuple[str, ...] = ()
    sweeps: tuple[Sweep, ...] = ()

    @property
    def all_rows(self) -> list[Row]:
        """Its own rows, and those of its sweeps."""
        return [*self.rows, *(row for sweep in self.sweeps for row in sweep.rows)]

    def analysis(self, run: RunSpec) -> AnalysisSpec:
        """Return the spec of the analysis that this figure needs of a run."""
        return AnalysisSpec(self.kind, run, self.lesions)

    @property
    def analyses(self) -> list[AnalysisSpec]:
        """The analyses of trained models that it needs, beyond the runs' predictions."""
        if self.kind == "high_nodes":  # Maps cannot be averaged over splits, so one has to do.
            return [self.analysis(row.runs[min(row.runs)][0]) for row in self.rows if row.runs]
        runs = runs_of(self.rows if self.kind in LESION_FIGURES else ())
        return list(map(self.analysis, runs.values()))


@dataclass(frozen=True)
class Absence:
    """A dataset or a file that is missing, and how to get it. `name` holds no path."""

    name: str
    cure: str


@dataclass(frozen=True)
class Compute:
    """Where and how jobs run. None of it enters a run's id. No `threads` means every core."""

    runs_per_job: int = 1
    threads: int | None = None
    device: str = "auto"
    precision: str = "auto"


@dataclass(frozen=True)
class Study:
    """A resolved study: its tables and figures, and all that must be built for them.

    Most properties map ids to specs. `absences` are the missing inputs for which rows are skipped,
    and `shipment` is what the study builds for the package.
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
        """Record in the results folder which study file, and which model code, it belongs to."""
        if self.folder:
            self.folder.claim()
        if self.code:
            self.code.save()

    @cached_property
    def rows(self) -> list[Row]:
        """Every row once, however many tables and figures show it; as tested, if any tests it."""
        shown = [row for table in self.tables.values() for row in table.all_rows]
        shown += [row for figure in self.figures.values() for row in figure.all_rows]
        needed = [part for row in shown for part in (row.source, row) if part]
        # The last of a name is kept. Being an external test's source does not open a test set.
        needed += [row.source for row in shown if row.source]
        needed += [row for row in shown if row.runs]
        needed += [row for row in shown if row.scored_on == "test"]
        return list({(row.dataset.name, row.name): row for row in needed}.values())

    @cached_property
    def runs(self) -> dict[str, RunSpec]:
        """Every run that a row needs."""
        return runs_of(self.rows)

    @property
    def trained(self) -> dict[str, RunSpec]:
        """The runs that train a model, with the candidates of sweeps."""
        return {name: run for name, run in self.all_runs.items() if run.kind == "trained"}

    @cached_property
    def all_runs(self) -> dict[str, RunSpec]:
        """`runs`, and the candidates of sweeps, which get predictions only if they are chosen."""
        return runs_of(self.rows, candidates=True)

    @property
    def sweeps(self) -> dict[str, Row]:
        """The rows that are tuned by a sweep, by the name of its table and plot."""
        tuned = (row for row in self.rows if row.grid and row.runs and not row.source)
        return {f"{row.name}.{row.dataset.name}": row for row in tuned}

    @property
    def sweep_files(self) -> list[Path]:
        """The tables and plots of all its sweeps."""
        return [path for name in self.sweeps for path in self.layout.sweep(name).values()]

    @property
    def caches(self) -> dict[str, CacheSpec]:
        """The caches of prepared pictures that the runs read."""
        return {run.cache.id: run.cache for run in self.all_runs.values() if run.has_model}

    @property
    def findings(self) -> dict[str, FindingsSpec]:
        """The segmenters' output that the runs read."""
        runs = (run for row in self.rows for run in runs_of([row], candidates=True).values())
        return {run.findings.id: run.findings for run in runs if run.findings}

    @property
    def segmenter_sets(self) -> dict[str, SegmenterSet]:
        """The sets of segmenters that the study uses or ships."""
        sets = [spec.segmenters for spec in self.findings.values()]
        sets += [self.shipment.segmenters] if self.shipment else []
        return {spec.id: spec for spec in sets}

    @property
    def scored_sets(self) -> dict[str, SegmenterSet]:
        """The sets of segmenters that it scores: those with a network that it trains."""
        return {name: spec for name, spec in self.segmenter_sets.items() if spec.training_sets}

    @property
    def segmenters(self) -> dict[str, SegmenterSpec]:
        """The segmenters to train, each after the one whose encoder it takes."""
        sets = self.segmenter_sets.values()
        return {
            network.id: network for spec in sets for network in spec.networks if not network.weights
        }

    @property
    def analyses(self) -> dict[str, AnalysisSpec]:
        """The analyses that the figures need."""
        return {
            analysis.id: analysis
            for figure in self.figures.values()
            for analysis in figure.analyses
        }

    @property
    def datasets(self) -> dict[str, DatasetSpec]:
        """Every dataset: the graded ones, then those for segmenters, figures and generators."""
        return {use.dataset.id: use.dataset for use in self._uses}

    @property
    def photographed(self) -> dict[str, DatasetSpec]:
        """The datasets that are read from a folder, or drawn as phantoms."""
        return {name: dataset for name, dataset in self.datasets.items() if not dataset.assembled}

    @property
    def assembled(self) -> dict[str, DatasetSpec]:
        """The datasets that are made from others: pools and generated ones."""
        return {name: dataset for name, dataset in self.datasets.items() if dataset.assembled}

    @property
    def generated(self) -> dict[str, DatasetSpec]:
        """The datasets whose views are generated."""
        return {name: dataset for name, dataset in self.datasets.items() if dataset.generated}

    @property
    def shards(self) -> dict[str, Shard]:
        """The parts into which view generation is divided, a job for each."""
        made = (dataset.generated for dataset in self.datasets.values() if dataset.generated)
        return {name: shard for generated in made for name, shard in generated.shards.items()}

    @property
    def generators(self) -> dict[str, GeneratorSpec]:
        """The diffusion models to fine-tune."""
        made = (dataset.generated for dataset in self.datasets.values() if dataset.generated)
        return {name: spec for generated in made for name, spec in generated.generators.items()}

    @property
    def bases(self) -> dict[str, GeneratorSet]:
        """For each base model, a set of generators that starts from it."""
        return {generator.set.base_id: generator.set for generator in self.generators.values()}

    def protocol(self, dataset: DatasetSpec) -> SplitProtocol:
        """Return how the study splits a dataset."""
        return next(use.protocol for use in self._uses if use.dataset.name == dataset.name)

    def training_sets(self, spec: SegmenterSpec | SegmenterSet) -> list[DatasetUse]:
        """Return a segmenter's training datasets, without optional ones that are not on disk."""
        return [
            use
            for use in spec.training_sets
            if not use.optional
            or use.dataset.synthetic
            or is_at_hand(use.dataset.sources, self.layout.source(use.dataset))
        ]

    def segmented_by(self, spec: SegmenterSpec) -> list[DatasetSpec]:
        """Return the graded datasets whose test photographs a segmenter must never see."""
        uses = self.findings.values()
        graded = [
            findings.dataset
            for findings in uses
            if spec.id in (network.id for network in findings.segmenters.networks)
        ]
        return list(
            {origin.id: origin for dataset in graded for origin in dataset.origins}.values()
        )

    @property
    def _uses(self) -> list[DatasetUse]:
        """Each dataset of the study with its split protocol."""
        splits = [runs[0].split for row in self.rows for runs in row.runs.values()]
        uses = [DatasetUse(split.dataset, split.protocol) for split in splits]
        uses += [use for spec in self.segmenter_sets.values() for use in self.training_sets(spec)]
        uses += [use for figure in self.figures.values() for use in figure.pictured]
        uses += [member for use in uses if use.dataset.pool for member in use.dataset.pool.members]
        sets = [use.dataset.generated.set for use in uses if use.dataset.generated]
        uses += [use for spec in sets for use in (spec.source, spec.teacher)]
        return list({use.dataset.name: use for use in uses}.values())

    @property
    def synthetic(self) -> bool:
        """Whether any of its datasets rests on phantoms."""
        return any(dataset.synthetic for dataset in self.datasets.values())


def runs_of(rows: Iterable[Row], candidates: bool = False) -> dict[str, RunSpec]:
    """Return the distinct runs of these rows by id, in split order, with ensembles' members.

    With `candidates`, those of sweeps are included.
    """
    runs = [
        run
        for row in rows
        for number, by_view in row.runs.items()
        for run in (*by_view, *row.view_choosers.get(number, ()))
    ]
    runs = [needed for run in runs for needed in (*run.members, run)]
    if candidates:
        runs = [needed for run in runs for needed in (*run.candidates, run)]
    return {run.id: run for run in sorted(runs, key=lambda run: run.split.number)}
