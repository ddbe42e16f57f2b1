"""From a model's entry and a dataset to a `Row`, with its runs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from fundusgraph.core.errors import ConfigError
from fundusgraph.study.availability import Availability
from fundusgraph.study.catalogue import Catalogue
from fundusgraph.study.datasets import Entry
from fundusgraph.study.documents import check, merge
from fundusgraph.study.model_code import ModelCode
from fundusgraph.study.plan import LEFT_OUT, Row
from fundusgraph.study.ready import READY, ready_grader, unless_own
from fundusgraph.study.specs import (
    DatasetSpec,
    FindingsSpec,
    ModelSpec,
    Recipe,
    RunSpec,
    SplitProtocol,
    SplitSpec,
)

UNTRAINED = "no pretraining"
ON_REQUEST = "run only on request, with the setting 'rows' or 'tables'"


def anchor_predictions(entry: Entry, beside: Path) -> None:
    """Make a file of predictions, and a model to start from, start from the study's own folder."""
    if "predictions" in entry:
        entry["predictions_folder"] = beside
    if entry.get("start_from"):
        entry["start_folder"] = beside


def external_name(row: str, trained_on: str) -> str:
    return f"{row}@{trained_on}"


class RowMaker:
    """Empty `wanted` means every row. Without `availability`, none is skipped.

    Rows that are `on_request` are run only if they are wanted by name.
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
        if (name, dataset) not in self._made:
            entry = self._catalogue.model(name, place)
            self._made[name, dataset] = self._make(name, entry, dataset, place)
        return self._made[name, dataset]

    def external(self, name: str, trained_on: str, dataset: str, place: str) -> Row:
        """The row's models from one dataset, on the test set of another, with all its views."""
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
            return replace(run, split=split, views=views, findings=findings, model_of=run)

        runs = {number: tuple(map(tested, own)) for number, own in source.runs.items()}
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
        """The row with other settings, and at most so many splits."""
        changes = {"settings": settings, **({"splits": splits} if splits else {})}
        entry = merge(self._catalogue.model(name, place), changes)
        if entry.keys() & {"predictions", "ensemble"}:
            raise ConfigError(f"{place}: '{name}' has no settings to sweep. Name a model last.")
        check(entry, "resolved_model", place)
        entry["label"] += "".join(f", {key} {value}" for key, value in settings.items())
        own = "-".join([name, *(f"{key}{value}" for key, value in settings.items())])
        return self._make(own, entry, dataset, place)

    def _make(self, name: str, entry: Entry, dataset_name: str, place: str) -> Row:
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
        return [number for number in self._splits if number <= (most or number)]

    def _imported(self, name: str, entry: Entry, dataset: DatasetSpec, place: str) -> Row:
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
        rows = []
        for member in entry["ensemble"]:
            own = self._catalogue.model(member, place)
            if own.keys() & {"predictions", "ensemble"} or own.get("each_view"):
                raise ConfigError(
                    f"{place}: the ensemble '{name}' cannot take '{member}', which is not one "
                    "trained model for each split. Take it out of the ensemble."
                )
            rows.append(self._trained(member, own, dataset, place))
        recipe = Recipe(decision=self._catalogue.recipe(dataset.name, entry).decision)
        shared = [number for number in rows[0].runs if all(number in row.runs for row in rows)]
        runs = {n: (_ensemble_run(tuple(row.runs[n][0] for row in rows), recipe),) for n in shared}
        departures = dict.fromkeys(it for row in rows for it in ("an ensemble", *row.departures))
        caveat = f"The mean of the probabilities of {', '.join(row.label for row in rows)}."
        caveat = f"{caveat} {entry.get('caveat', '')}".strip()
        return Row(name, entry["label"], dataset, runs, departures=(*departures,), caveat=caveat)

    def _trained(self, name: str, entry: Entry, dataset: DatasetSpec, place: str) -> Row:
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
        recipe = self._catalogue.recipe(dataset.name, entry)
        model = ModelSpec(entry["model"], entry.get("version", 1), entry.get("settings", {}))
        findings = self._findings(name, entry, dataset, recipe, place)
        splits = [_split(dataset, protocol, n, place) for n in self._numbers(entry.get("splits"))]
        written = (entry.get("start_from") or "").replace("\\", "/")
        start = entry.get("start_folder", Path()) / Path(written).expanduser() if written else None
        if start and written == READY:
            start = unless_own(start, ready_grader())
        runs = {
            split.number: tuple(
                self._code.identified(
                    RunSpec(model, recipe, split, it, findings, None, start, written)
                )
                for it in candidates
            )
            for split in splits
        }
        # Were the row's own runs to hold eyes out, it would learn from fewer than its rivals.
        choosers = {
            number: tuple(replace(run, split=SplitSpec(dataset, validated, number)) for run in own)
            for number, own in runs.items()
            if validated != protocol
        }
        row = Row(name, entry["label"], dataset, runs, view_choosers=choosers)
        return _described(row, entry, recipe)

    def _findings(
        self, name: str, entry: Entry, dataset: DatasetSpec, recipe: Recipe, place: str
    ) -> FindingsSpec | None:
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
            landmarks = tuple(it for it in segmenters.networks if it.task != "lesions")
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
    """With a label that claims no more than the run is."""
    has_own = "backbone" in entry.get("method_recipe", {}) and not entry.get("from_scratch")
    tuned = bool(entry.get("start_from"))
    bare = has_own and recipe.backbone.weights == "random" and not tuned
    remarks = ["tiny"] * ("tiny" in entry) + [UNTRAINED] * bare + ["fine-tuned"] * tuned
    remark = f" ({', '.join(remarks)})" if remarks else ""
    label = entry.get("label_without_weights", row.label) if bare else row.label
    approximate = ["an approximation of the method"] * entry.get("approximate", False)
    return replace(
        row,
        label=label + remark,
        remark=remark,
        departures=(*approximate, *remarks),
        caveat="" if "tiny" in entry else entry.get("caveat", ""),  # It is of the full size.
        obtain_weights=entry.get("obtain_weights", ""),
        resources=entry.get("resources", row.resources),
    )
