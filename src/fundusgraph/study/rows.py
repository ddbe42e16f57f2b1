"""From a model's entry and a dataset to a `Row`, with its runs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from fundusgraph.core.errors import ConfigError
from fundusgraph.study.availability import Availability
from fundusgraph.study.catalogue import Catalogue
from fundusgraph.study.dataset_specs import DatasetSpec
from fundusgraph.study.datasets import Entry
from fundusgraph.study.documents import check, merge
from fundusgraph.study.model_code import ModelCode
from fundusgraph.study.plan import LEFT_OUT, Row
from fundusgraph.study.ready import READY, ready_grader, unless_own
from fundusgraph.study.recipe import Recipe
from fundusgraph.study.specs import FindingsSpec, ModelSpec, RunSpec, SplitSpec
from fundusgraph.study.split_protocol import SplitProtocol
from fundusgraph.study.tuning import entry_at, points, sweep_grid, tuned_run

UNTRAINED = "no pretraining"
TUNED, OVERRIDDEN = "tuned by a sweep", "an overridden recipe"
ON_REQUEST = "run only on request, with the setting 'rows' or 'tables'"


def anchor_predictions(entry: Entry, beside: Path) -> None:
    """Record in `entry` that its `predictions` and `start_from` paths are relative to `beside`."""
    if "predictions" in entry:
        entry["predictions_folder"] = beside
    if entry.get("start_from"):
        entry["start_folder"] = beside


def external_name(row: str, trained_on: str) -> str:
    """Return the name of a row whose models were trained on another dataset."""
    return f"{row}@{trained_on}"


class RowMaker:
    """Builds the rows of a study, each with its runs.

    Only the rows in `wanted` get runs, or all if it is empty. Those in `on_request` get runs only
    if they are wanted by name. With `availability`, rows whose data or weights are absent are
    skipped.
    """

    def __init__(
        self,
        catalogue: Catalogue,
        code: ModelCode,
        splits: Sequence[int],
        wanted: Sequence[str],
        availability: Availability | None,
        on_request: Sequence[str] = (),
    ) -> None:
        self._code, self._on_request = code, on_request
        self._catalogue, self._splits = catalogue, splits
        # An external row needs its source.
        self._wanted = {*wanted, *(name.partition("@")[0] for name in wanted)}
        self._availability = availability
        self._made: dict[tuple[str, str], Row] = {}

    def row(self, name: str, dataset: str, place: str) -> Row:
        """Return the row of a model that is trained and tested on one dataset."""
        if (name, dataset) not in self._made:
            entry = self._catalogue.model(name, place)
            self._made[name, dataset] = self._make(name, entry, dataset, place)
        return self._made[name, dataset]

    def external(self, name: str, trained_on: str, dataset: str, place: str) -> Row:
        """Return a row that tests one dataset's models on the test set of another."""
        source, entry = self.row(name, trained_on, place), self._catalogue.model(name, place)
        target = self._catalogue.dataset(dataset, place)
        if "predictions" in entry or target is source.dataset:
            raise ConfigError(
                f"{place}: 'trained_on' needs a model, and another dataset than '{dataset}', for "
                f"'{name}'. Take the row out, or 'trained_on'."
            )
        if len(target.grades) != len(source.dataset.grades):
            raise ConfigError(
                f"{place}: '{trained_on}' and '{dataset}' have different numbers of grades, so "
                "one's models cannot be scored on the other. Take 'trained_on' out."
            )

        def tested(run: RunSpec, entry: Entry = entry) -> RunSpec:
            split = _split(target, self._catalogue.protocol(dataset), run.split.number, place)
            if run.members:
                entries = (self._catalogue.model(member, place) for member in entry["ensemble"])
                return _ensemble_run(tuple(map(tested, run.members, entries)), run.recipe)
            findings = self._findings(name, entry, target, run.recipe, place)
            views = tuple(range(target.views))
            external = replace(run, split=split, views=views, findings=findings, model_of=run)
            candidates = tuple(tested(each, entry) for each in run.candidates)
            return replace(external, candidates=candidates)

        runs = {
            number: tuple(map(tested, candidates)) for number, candidates in source.runs.items()
        }
        remark = f", from {source.dataset.title}"
        row = replace(source, name=external_name(name, trained_on), dataset=target, runs=runs)
        row = replace(row, label=row.label + remark, remark=row.remark + remark, source=source)
        if self._wanted and row.name not in self._wanted:
            return replace(row, runs={}, not_run=LEFT_OUT)
        if self._availability and (reason := self._availability.of_row(row)):
            return replace(row, runs={}, not_run=reason)
        return row

    def variant(
        self, name: str, dataset: str, settings: Mapping[str, float], splits: int | None, place: str
    ) -> Row:
        """Return a row with other model settings, for a sweep, on at most `splits` splits."""
        changes = {"settings": settings, **({"splits": splits} if splits else {})}
        entry = merge(self._catalogue.model(name, place), changes)
        if entry.keys() & {"predictions", "ensemble"}:
            raise ConfigError(f"{place}: '{name}' has no settings to sweep. Name a model last.")
        if "sweep" in entry:
            raise ConfigError(
                f"{place}: '{name}' has a sweep of its own. Name a model with fixed settings last."
            )
        check(entry, "resolved_model", place)
        entry["label"] += "".join(f", {key} {value}" for key, value in settings.items())
        variant = "-".join([name, *(f"{key}{value}" for key, value in settings.items())])
        return self._make(variant, entry, dataset, place)

    def _make(self, name: str, entry: Entry, dataset_name: str, place: str) -> Row:
        """Build a row of any kind, and leave out its runs if it is not to be run."""
        dataset = self._catalogue.dataset(dataset_name, place)
        if "predictions" in entry:
            row = self._imported(name, entry, dataset, place)
        elif "ensemble" in entry:
            row = self._ensemble(name, entry, dataset, place)
        else:
            row = self._trained(name, entry, dataset, place)
        if self._wanted and name not in self._wanted:
            return replace(row, runs={})
        if not self._wanted and name in self._on_request:
            return replace(row, runs={}, not_run=ON_REQUEST)
        if not row.runs:
            return replace(row, not_run="it has none of the splits that were asked for")
        if self._availability and (reason := self._availability.of_row(row)):
            return replace(row, runs={}, not_run=reason)
        return row

    def _numbers(self, most: int | None) -> list[int]:
        """Return the numbers of the wanted splits, up to `most`."""
        return [number for number in self._splits if number <= (most or number)]

    def _imported(self, name: str, entry: Entry, dataset: DatasetSpec, place: str) -> Row:
        """Build a row whose predictions are read from a file."""
        written = entry["predictions"].replace("\\", "/").replace("{dataset}", dataset.name)
        protocol, views = self._catalogue.protocol(dataset.name), tuple(range(dataset.views))
        model = ModelSpec("elsewhere:Imported", settings={"file": written})
        runs = {}
        # One file shown as five splits would pass for five runs that agree.
        for number in self._numbers(entry.get("splits") if "{split}" in written else 1):
            file = Path(written.replace("{split}", str(number))).expanduser()
            file = entry.get("predictions_folder", Path()) / file
            split = _split(dataset, protocol, number, place)
            runs[number] = (RunSpec(model, Recipe(), split, views, imported=file),)
        departures = ("predictions made elsewhere",)
        caveat = entry.get("caveat", "")
        return Row(name, entry["label"], dataset, runs, departures=departures, caveat=caveat)

    def _ensemble(self, name: str, entry: Entry, dataset: DatasetSpec, place: str) -> Row:
        """Build a row that averages other rows' predictions."""
        rows = []
        for member in entry["ensemble"]:
            member_entry = self._catalogue.model(member, place)
            if member_entry.keys() & {"predictions", "ensemble"} or member_entry.get("each_view"):
                raise ConfigError(
                    f"{place}: the ensemble '{name}' cannot take '{member}', which is not one "
                    "trained model for each split. Take it out of the ensemble."
                )
            rows.append(self._trained(member, member_entry, dataset, place))
        recipe = Recipe(decision=self._catalogue.recipe(dataset.name, entry).decision)
        shared = [number for number in rows[0].runs if all(number in row.runs for row in rows)]
        runs = {n: (_ensemble_run(tuple(row.runs[n][0] for row in rows), recipe),) for n in shared}
        departures = dict.fromkeys(
            text for row in rows for text in ("an ensemble", *row.departures)
        )
        labels = (row.label + " (tuned on validation data)" * bool(row.grid) for row in rows)
        caveat = f"The mean of the probabilities of {', '.join(labels)}."
        caveat = f"{caveat} {entry.get('caveat', '')}".strip()
        row = Row(name, entry["label"], dataset, runs, departures=(*departures,), caveat=caveat)
        return replace(row, overrides=self._catalogue.overrides)

    def _trained(self, name: str, entry: Entry, dataset: DatasetSpec, place: str) -> Row:
        """Build a row whose models the study trains."""
        views = tuple(range(dataset.views))
        if len(views) < entry.get("min_views", 1):
            raise ConfigError(
                f"{place}: '{name}' needs {entry['min_views']} views of an eye, and "
                f"'{dataset.name}' has {len(views)}. Take the row out, or correct the dataset's "
                "'views'."
            )
        candidates = [(view,) for view in views] if entry.get("each_view") else [views]
        protocol = self._catalogue.protocol(dataset.name)
        validated = self._catalogue.protocol(dataset.name, validated=len(candidates) > 1)
        if len(candidates) > 1 and not validated.validated:
            raise ConfigError(
                f"{place}: '{name}' picks its view on validation data, and '{dataset.name}' has "
                "none. Set its split.validation_fraction above 0, or take the row out."
            )
        in_sweep = f"{place}, the sweep of '{name}'"
        grid = sweep_grid(entry, self._catalogue.overrides, in_sweep)
        if grid and not protocol.validated:
            raise ConfigError(
                f"{in_sweep}: it chooses on validation data, and '{dataset.name}' has none. Set "
                "its split.validation_fraction above 0, or take the sweep out."
            )
        recipe = self._catalogue.recipe(dataset.name, entry)
        splits = [_split(dataset, protocol, n, place) for n in self._numbers(entry.get("splits"))]
        makers = [
            self._run_maker(name, entry_at(entry, point), dataset, place) for point in points(grid)
        ]
        runs = {
            split.number: tuple(make(split, chosen) for make in makers for chosen in candidates)
            for split in splits
        }
        if grid:
            runs = {n: (tuned_run(tried, recipe.select_by, in_sweep),) for n, tried in runs.items()}
            if len(candidates) > 1:  # The view is chosen with the settings, and only it is tested.
                grid = {**grid, "view": tuple(view + 1 for view in views)}
        # Were the row's own runs to hold eyes out, it would learn from fewer than its rivals.
        choosers = {
            number: tuple(
                replace(run, split=SplitSpec(dataset, validated, number)) for run in alternatives
            )
            for number, alternatives in runs.items()
            if validated != protocol
        }
        layers = self._catalogue.recipe_layers(dataset.name, entry)
        row = Row(name, entry["label"], dataset, runs, view_choosers=choosers, recipe_layers=layers)
        row = replace(row, grid=grid, overrides=self._catalogue.overrides)
        return _described(row, entry, recipe)

    def _run_maker(
        self, name: str, entry: Entry, dataset: DatasetSpec, place: str
    ) -> Callable[[SplitSpec, tuple[int, ...]], RunSpec]:
        """Return a function that gives the run of a model's entry on a split and some views."""
        recipe = self._catalogue.recipe(dataset.name, entry)
        model = ModelSpec(entry["model"], entry.get("version", 1), entry.get("settings", {}))
        findings = self._findings(name, entry, dataset, recipe, place)
        written = (entry.get("start_from") or "").replace("\\", "/")
        start = entry.get("start_folder", Path()) / Path(written).expanduser() if written else None
        if start and written == READY:
            start = unless_own(start, ready_grader())
        return lambda split, views: self._code.identified(
            RunSpec(model, recipe, split, views, findings, None, start, written)
        )

    def _findings(
        self, name: str, entry: Entry, dataset: DatasetSpec, recipe: Recipe, place: str
    ) -> FindingsSpec | None:
        """Return the spec of the segmenters' output that the model reads, if it reads any."""
        if not entry.get("segmenters"):
            if entry.get("lesion_masks"):
                raise ConfigError(f"{place}: '{name}' has lesion_masks. Name its 'segmenters'.")
            return None
        if not dataset.fundus:
            raise ConfigError(
                f"{place}: '{dataset.name}' holds no fundus photographs, so a model with "
                "segmenters cannot grade it. Take the row out."
            )
        preparation = recipe.preparation
        segmenters = self._catalogue.segmenters(entry["segmenters"], preparation.crop, place)
        if dataset.masks:
            landmarks = tuple(
                network for network in segmenters.networks if network.task != "lesions"
            )
            segmenters = replace(segmenters, networks=landmarks)
        mask_size = preparation.size if entry.get("lesion_masks") else None
        return FindingsSpec(dataset, segmenters, preparation.crop, mask_size)


def _split(dataset: DatasetSpec, protocol: SplitProtocol, number: int, place: str) -> SplitSpec:
    # A pool that leaves a member out has no folds of its own, though its members may.
    folds = (dataset.pool.members[0].protocol if dataset.pool else protocol).folds
    if folds and number > folds:
        raise ConfigError(
            f"{place}: '{dataset.name}' has {folds} folds, and so no split {number}. Set the "
            f"study's 'splits' to {folds}, or raise the dataset's 'split.folds'."
        )
    return SplitSpec(dataset, protocol, number)


def _ensemble_run(members: tuple[RunSpec, ...], recipe: Recipe) -> RunSpec:
    model = ModelSpec("mean:Ensemble", settings={"members": [run.id for run in members]})
    return RunSpec(model, recipe, members[0].split, members[0].views, members=members)


def _described(row: Row, entry: Entry, recipe: Recipe) -> Row:
    """Add to the row a label and remarks that say how it departs from the published method."""
    names_backbone = "backbone" in entry.get("method_recipe", {}) and not entry.get("from_scratch")
    tuned = bool(entry.get("start_from"))
    bare = names_backbone and recipe.backbone.weights == "random" and not tuned
    remarks = ["tiny"] * ("tiny" in entry) + [UNTRAINED] * bare + ["fine-tuned"] * tuned
    remark = f" ({', '.join(remarks)})" if remarks else ""
    label = entry.get("label_without_weights", row.label) if bare else row.label
    approximate = ["an approximation of the method"] * entry.get("approximate", False)
    changed = [TUNED] * bool(row.grid) + [OVERRIDDEN] * bool(row.overrides)
    return replace(
        row,
        label=label + remark,
        remark=remark,
        departures=(*approximate, *remarks, *changed),
        caveat="" if "tiny" in entry else entry.get("caveat", ""),  # It is of the full size.
        obtain_weights=entry.get("obtain_weights", ""),
        resources=entry.get("resources", row.resources),
    )
