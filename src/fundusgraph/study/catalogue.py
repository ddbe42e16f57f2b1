"""The models, datasets, recipes and segmenters that a study can name."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from fundusgraph.core.errors import ConfigError, suggest
from fundusgraph.core.formats import PHANTOMS
from fundusgraph.core.sources import is_shipped
from fundusgraph.study.dataset_specs import DatasetSpec, DatasetUse, GeneratorSet
from fundusgraph.study.datasets import Entry, dataset_spec, split_protocol, stand_in, with_defaults
from fundusgraph.study.documents import check, lookup, merge, read_yaml
from fundusgraph.study.generators import generated_dataset, generator_set
from fundusgraph.study.layout import Layout
from fundusgraph.study.pools import pooled_dataset
from fundusgraph.study.recipe import Recipe
from fundusgraph.study.recipe_layers import RecipeLayer, merge_recipe
from fundusgraph.study.segmenters import segmenter_set, train_only_set
from fundusgraph.study.specs import SegmenterSet
from fundusgraph.study.split_protocol import SplitProtocol, TrainOnly

_ENSEMBLE_KEYS = {"ensemble", "extends", "label", "caveat", "recipe"}


class Catalogue:
    """Resolves names into specs, from the files in config/ with a study's own entries on top.

    A method's `place` is where the config uses the name, for error messages. Given a `layout`, it
    notices phantoms that lie in a real dataset's folder. `overrides` are the recipe keys that the
    command line sets.
    """

    def __init__(
        self, config_dir: Path, study: Mapping[str, Any], source: Path, layout: Layout | None = None
    ) -> None:
        self._source, self._layout = source, layout
        self._stand_ins = study.get("stand_ins", False)
        self._resolved: dict[str, DatasetSpec] = {}
        self._recipes: dict[str, list[RecipeLayer]] = {"default": [], **study.get("layers", {})}
        self._shrink = study.get("shrink")
        self.overrides: Mapping[str, Any] = study.get("overrides", {})
        study_models = study.get("models", {})
        models = merge(_entries(config_dir, "models"), study_models)
        self._models = merge(_methods(config_dir, study_models), models)
        self._dataset_layers = [_entries(config_dir, "datasets"), study.get("datasets", {})]
        datasets = merge(*self._dataset_layers)
        self._datasets = {name: with_defaults(entry) for name, entry in datasets.items()}
        shipped = {kind: _sets(config_dir, kind) for kind in ("segmenters", "generators")}
        self._segmenters = merge(shipped["segmenters"], study.get("segmenters", {}))
        self._generators = merge(shipped["generators"], study.get("generators", {}))
        self._papers_splits = study.get("protocol") == "paper"
        # Resolving all now catches a misspelt name, which would otherwise be an unused entry.
        for name in models:
            self.model(name, str(source))
        for name in self._datasets:
            self._dataset_entry(name, str(source))
        entries = [*self._models.values(), *self._datasets.values()]
        used = {entry.get("recipe", "default") for entry in entries} | {"default"}
        for name in sorted(used):
            lookup(self._recipes, name, "recipe", str(source))
        shipment = study.get("ship") or {}
        sets = {entry.get("segmenters") or "" for entry in [*entries, shipment]}
        sets |= {entry["train_only"]["seen_by"] for entry in entries if entry.get("train_only")}
        inherited = set(study.get("inherited", ()))
        if unused := sorted(self._recipes.keys() - used - inherited):
            raise ConfigError(
                f"{source}: no model or dataset names the recipe '{unused[0]}', so it would have "
                f"no effect. {suggest(unused[0], used)}"
            )
        for kind, users, named in (
            ("segmenters", "model", sets),
            ("generators", "dataset", {_generators_of(e) for e in entries if "generated" in e}),
        ):
            if unused := sorted(study.get(kind, {}).keys() - {*shipped[kind], *named, *inherited}):
                raise ConfigError(
                    f"{source}: no {users} names the {kind} '{unused[0]}', so they would have no "
                    f"effect. {suggest(unused[0], named - {''})}"
                )

    def model(self, name: str, place: str) -> Entry:
        """Return a model's entry, with everything that it inherits through `extends`."""
        chain = {name: lookup(self._models, name, "model", place)}
        place = f"{self._source}, model '{name}'"
        while parent := list(chain.values())[-1].get("extends"):
            if parent in chain:
                raise ConfigError(f"{place}: it extends itself through '{parent}'. Break the loop.")
            chain[parent] = lookup(self._models, parent, "model", place)
        entry = merge(*reversed(chain.values()))
        # Predictions are one model's, and a sweep could undo the very setting that makes a variant.
        for key in ("predictions", "sweep"):
            entry.pop(key, None)
            entry |= {key: chain[name][key]} if chain[name].get(key) else {}
        if "predictions" in entry and "sweep" in entry:
            raise ConfigError(
                f"{place}: 'sweep' has no effect on a file of predictions. Remove it."
            )
        if "ensemble" in entry:
            if idle := sorted(entry.keys() - _ENSEMBLE_KEYS):
                raise ConfigError(f"{place}: '{idle[0]}' has no effect on an ensemble. Remove it.")
            return {**entry, "label": chain[name].get("label", name)}
        if self._shrink is None:
            entry.pop("tiny", None)
        entry = merge(entry, {"settings": entry.get("tiny", {}).get("settings", {})})
        if "model" not in entry and "predictions" not in entry:
            complete = {key: 0 for key, other in self._models.items() if _is_complete(other)}
            lookup(complete, name, "model", f"{place} has neither 'model' nor 'extends'")
        if is_shipped(entry.get("model", "")):  # A null takes back what a lower entry has set.
            entry["settings"] = {
                key: value for key, value in entry["settings"].items() if value is not None
            }
        if "predictions" not in entry:
            check(entry, "resolved_model", place)
        return {**entry, "label": chain[name].get("label", name)}

    def dataset(self, name: str, place: str) -> DatasetSpec:
        """Return the spec of the dataset with this name."""
        if name not in self._resolved:
            self._resolved[name] = self._dataset(name, self._dataset_entry(name, place))
        return self._resolved[name]

    def protocol(self, dataset: str, validated: bool = False) -> SplitProtocol:
        """Return how a dataset is split.

        With `validated`, a paper's protocol that has no validation set borrows that of ours.
        """
        place = f"{self._source}, dataset '{dataset}'"
        generated = "generated" in (entry := self._datasets[dataset])
        if "pool" in entry and (pool := self.dataset(dataset, place).pool):
            return replace(pool.protocol, train_only=self._train_only(dataset, place))
        if generated:
            dataset = self._generator_set(entry, place).source.dataset.name
        layers = [layer.get(dataset, {}) for layer in self._dataset_layers]
        protocol, ours = (
            split_protocol(layers, papers, place) for papers in (self._papers_splits, False)
        )
        if generated:  # The paper that trains on part of the source generates no views.
            protocol = replace(protocol, train_fraction=ours.train_fraction)
        if validated and not protocol.validated:
            protocol = replace(protocol, validation_fraction=ours.validation_fraction)
        return replace(protocol, train_only=self._train_only(dataset, place))

    def _train_only(self, dataset: str, place: str) -> TrainOnly | None:
        if not (setting := self._datasets[dataset].get("train_only")):
            return None
        name, place = setting["seen_by"], f"{place}, 'train_only'"
        entry = lookup(self._segmenters, name, "set of segmenters", place)
        return train_only_set(name, entry, place)

    def recipe_layers(self, dataset: str, model: Entry) -> tuple[RecipeLayer, ...]:
        """Return the layers of a model's recipe on a dataset, the lowest first."""
        entry = self._datasets[dataset]
        if "generated" in entry:
            source = self._generator_set(entry, dataset).source.dataset.name
            entry = {**self._datasets[source], **entry}
        fundus = self.dataset(dataset, str(self._source)).fundus
        uncropped = {} if fundus else {"preparation": {"crop": False}}
        tiny = model.get("tiny", {}).get("recipe", {})
        return (
            *self._recipes["default"],
            *self._recipes.get(entry.get("recipe", ""), ()),
            RecipeLayer("the model's method_recipe", model.get("method_recipe", {})),
            *self._recipes.get(model.get("recipe", ""), ()),
            RecipeLayer("the study's shrink", self._shrink or {}),
            RecipeLayer("the model's tiny.recipe", tiny, tiny=True),
            RecipeLayer("the model's sweep", model.get("swept_recipe", {})),
            RecipeLayer("the command line", self.overrides),
            RecipeLayer("the dataset's 'fundus: false'", uncropped),
        )

    def recipe(self, dataset: str, model: Entry) -> Recipe:
        """Return a model's merged recipe on a dataset."""
        recipe = merge_recipe(self.recipe_layers(dataset, model))
        if recipe.preparation.enhance and recipe.preparation.normalise:
            raise ConfigError(
                f"{self._source}: the recipe of '{model['label']}' has both preparation.enhance "
                "and preparation.normalise. Set one of them to false."
            )
        return recipe

    def segmenters(self, name: str, crop: bool, place: str) -> SegmenterSet:
        """Return a named set of segmenters, for pictures that are cropped or not."""
        entry = lookup(self._segmenters, name, "set of segmenters", place)
        place = f"{self._source}, segmenters '{name}'"
        needed = entry.get("datasets", [])
        training_sets = [
            self._dataset_use(dataset, place, optional=dataset not in needed)
            for dataset in dict.fromkeys([*needed, *entry.get("optional_datasets", [])])
        ]
        return segmenter_set(name, entry, training_sets, crop, place)

    def _dataset(self, name: str, entry: Entry) -> DatasetSpec:
        place = f"{self._source}, dataset '{name}'"
        if "generated" in entry:
            return generated_dataset(name, entry, self._generator_set(entry, place), place)
        if "pool" in entry:
            members = [self._dataset_use(member, place) for member in entry["pool"]]
            return pooled_dataset(name, entry, members, place)
        dataset = dataset_spec(name, entry, place)
        if dataset.phantom or dataset.table:
            return dataset
        marked = self._layout and PHANTOMS.path(self._layout.source(dataset)).exists()
        return stand_in(dataset) if self._stand_ins or marked else dataset

    def _generator_set(self, dataset: Entry, place: str) -> GeneratorSet:
        name = _generators_of(dataset)
        entry = lookup(self._generators, name, "set of generators", place)
        place = f"{self._source}, generators '{name}'"
        check(entry, "resolved_generator_set", place)
        teacher, source = (self._dataset_use(entry[key], place) for key in ("teacher", "source"))
        return generator_set(name, entry, teacher, source, place)

    def _dataset_use(self, dataset: str, place: str, optional: bool = False) -> DatasetUse:
        """Return a dataset of photographs together with its split protocol."""
        if "generated" in (entry := self._dataset_entry(dataset, place)):
            raise ConfigError(f"{place}: '{dataset}' is generated. Name a dataset of photographs.")
        if "pool" in entry:
            raise ConfigError(f"{place}: '{dataset}' is a pool. Name its members instead.")
        return DatasetUse(self.dataset(dataset, place), self.protocol(dataset), optional)

    def _dataset_entry(self, name: str, place: str) -> Entry:
        entry = lookup(self._datasets, name, "dataset", place)
        place = f"{self._source}, dataset '{name}'"
        if "reader" not in entry:
            complete = {key: 0 for key, other in self._datasets.items() if "reader" in other}
            lookup(complete, name, "dataset", f"{place} has neither 'labels' nor 'reader'")
        if "pool" not in entry:
            kind = "resolved_generated" if "generated" in entry else "resolved_dataset"
            check(entry, kind, place)
        return entry


def _entries(config_dir: Path, kind: str) -> dict[str, Entry]:
    """Read and check the file of config/ that holds one kind of entry."""
    path = config_dir / f"{kind}.yaml"
    entries = read_yaml(path)
    check(entries, kind, path)
    return entries


def _methods(config_dir: Path, study_models: Mapping[str, Entry]) -> dict[str, Entry]:
    """Read the compared methods in config/methods/.

    One whose name the study uses for a model of its own is renamed, so that it stays the parent of
    the methods that extend it.
    """
    methods: dict[str, Entry] = {}
    for path in sorted((config_dir / "methods").glob("*.yaml")):
        check(entries := read_yaml(path), "models", path)
        methods |= entries
    aside = {
        name: f"shipped {name}" for name in methods if _is_complete(study_models.get(name, {}))
    }
    for entry in methods.values():
        if entry.get("extends") in aside:
            entry["extends"] = aside[entry["extends"]]
    return {aside.get(name, name): entry for name, entry in methods.items()}


def _sets(config_dir: Path, kind: str) -> dict[str, Entry]:
    """Read the sets of segmenters or generators, which a user's config folder may lack."""
    return _entries(config_dir, kind) if (config_dir / f"{kind}.yaml").exists() else {}


def _generators_of(dataset: Entry) -> str:
    return dataset["generated"].get("generators", "default")


def _is_complete(model: Entry) -> bool:
    """Whether an entry defines a row, rather than only changing some keys of another."""
    return bool(model.keys() & {"model", "extends", "predictions", "ensemble"})
