"""The models, datasets and recipes that a study can name: config/, with its own on top."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fundusgraph.core.errors import ConfigError, suggest
from fundusgraph.study.documents import check, lookup, merge, read_yaml
from fundusgraph.study.specs import DatasetSpec, PhantomSpec, Recipe, SplitProtocol

Entry = dict[str, Any]


class Catalogue:
    def __init__(self, config_dir: Path, study: Mapping[str, Any], source: Path) -> None:
        self._source = source
        self._recipes = {"default": {}, **study.get("recipes", {})}
        self._models = merge(_entries(config_dir, "models"), study.get("models", {}))
        self._datasets = merge(_entries(config_dir, "datasets"), study.get("datasets", {}))
        # Resolving all now catches a misspelt name, which would otherwise be an unused entry.
        for name in self._models:
            self.model(name, str(source))
        for name in self._datasets:
            self._dataset_entry(name, str(source))
        entries = [*self._models.values(), *self._datasets.values()]
        used = {entry.get("recipe", "default") for entry in entries} | {"default"}
        for name in sorted(used):
            lookup(self._recipes, name, "recipe", str(source))
        if unused := sorted(self._recipes.keys() - used):
            raise ConfigError(
                f"{source}: no model or dataset names the recipe '{unused[0]}', so it would have "
                f"no effect. {suggest(unused[0], used)}"
            )

    def model(self, name: str, place: str) -> Entry:
        """The entry, with everything that it inherits through `extends`."""
        chain = {name: lookup(self._models, name, "model", place)}
        place = f"{self._source}, model '{name}'"
        while parent := list(chain.values())[-1].get("extends"):
            if parent in chain:
                raise ConfigError(f"{place}: it extends itself through '{parent}'. Break the loop.")
            chain[parent] = lookup(self._models, parent, "model", place)
        entry = merge(*reversed(chain.values()))
        if "model" not in entry:
            complete = {key: 0 for key, other in self._models.items() if _is_complete(other)}
            lookup(complete, name, "model", f"{place} has neither 'model' nor 'extends'")
        check(entry, "resolved_model", place)
        return {**entry, "label": chain[name].get("label", name)}

    def dataset(self, name: str, place: str) -> DatasetSpec:
        entry = self._dataset_entry(name, place)
        return DatasetSpec(
            name=name,
            title=entry.get("title", name),
            reader=entry["reader"],
            views=entry["views"],
            grades=tuple(entry["grades"]),
            folder=entry.get("folder"),
            phantom=PhantomSpec(**entry["phantom"]) if entry["reader"] == "phantom" else None,
            obtain=entry.get("obtain", ""),
            credit=entry.get("credit", ""),
        )

    def protocol(self, dataset: str) -> SplitProtocol:
        settings = self._datasets[dataset]["split"]
        train_on, test_on = tuple(settings["train_on"]), tuple(settings.get("test_on", ()))
        if both := sorted(set(train_on) & set(test_on)):
            raise ConfigError(
                f"{self._source}, dataset '{dataset}': '{both[0]}' is in both train_on and "
                "test_on. Take it out of one."
            )
        return SplitProtocol(**{**settings, "train_on": train_on, "test_on": test_on})

    def recipe(self, dataset: str, model: Entry) -> Recipe:
        """The default recipe, under the dataset's, under the model's."""
        names = ["default", self._datasets[dataset].get("recipe"), model.get("recipe")]
        return Recipe.from_settings(merge(*(self._recipes[name] for name in names if name)))

    def _dataset_entry(self, name: str, place: str) -> Entry:
        entry = lookup(self._datasets, name, "dataset", place)
        place = f"{self._source}, dataset '{name}'"
        if "reader" not in entry:
            complete = {key: 0 for key, other in self._datasets.items() if "reader" in other}
            lookup(complete, name, "dataset", f"{place} has no 'reader'")
        check(entry, "resolved_dataset", place)
        return entry


def _entries(config_dir: Path, kind: str) -> dict[str, Entry]:
    path = config_dir / f"{kind}.yaml"
    entries = read_yaml(path)
    check(entries, kind, path)
    return entries


def _is_complete(model: Entry) -> bool:
    return "model" in model or "extends" in model
