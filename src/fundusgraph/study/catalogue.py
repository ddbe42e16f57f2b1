"""The models, datasets, segmenters and recipes of config/, with a study's own on top."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fundusgraph.core.errors import ConfigError, suggest
from fundusgraph.study.datasets import Entry, dataset_spec, split_protocol, with_defaults
from fundusgraph.study.documents import check, lookup, merge, read_yaml
from fundusgraph.study.segmenters import segmenter_set
from fundusgraph.study.specs import DatasetSpec, Recipe, SegmenterSet, SplitProtocol, Teacher


class Catalogue:
    def __init__(self, config_dir: Path, study: Mapping[str, Any], source: Path) -> None:
        self._source = source
        self._recipes = {"default": {}, **study.get("recipes", {})}
        self._models = merge(_entries(config_dir, "models"), study.get("models", {}))
        self._dataset_layers = [_entries(config_dir, "datasets"), study.get("datasets", {})]
        datasets = merge(*self._dataset_layers)
        self._datasets = {name: with_defaults(entry) for name, entry in datasets.items()}
        # A config folder of the user's own need not have segmenters.
        has_sets = (config_dir / "segmenters.yaml").exists()
        shipped = _entries(config_dir, "segmenters") if has_sets else {}
        self._segmenters = merge(shipped, study.get("segmenters", {}))
        self._papers_splits = study.get("protocol") == "paper"
        # Resolving all now catches a misspelt name, which would otherwise be an unused entry.
        for name in self._models:
            self.model(name, str(source))
        for name in self._datasets:
            self._dataset_entry(name, str(source))
        entries = [*self._models.values(), *self._datasets.values()]
        used = {entry.get("recipe", "default") for entry in entries} | {"default"}
        for name in sorted(used):
            lookup(self._recipes, name, "recipe", str(source))
        inherited = set(study.get("inherited", ()))
        if unused := sorted(self._recipes.keys() - used - inherited):
            raise ConfigError(
                f"{source}: no model or dataset names the recipe '{unused[0]}', so it would have "
                f"no effect. {suggest(unused[0], used)}"
            )
        named = {entry["segmenters"] for entry in entries if entry.get("segmenters")}
        if unused := sorted(self._segmenters.keys() - shipped.keys() - named - inherited):
            raise ConfigError(
                f"{source}: no model names the segmenters '{unused[0]}', so they would have no "
                f"effect. {suggest(unused[0], named)}"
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
        return dataset_spec(name, entry, f"{self._source}, dataset '{name}'")

    def protocol(self, dataset: str) -> SplitProtocol:
        place = f"{self._source}, dataset '{dataset}'"
        layers = [layer.get(dataset, {}) for layer in self._dataset_layers]
        return split_protocol(layers, self._papers_splits, place)

    def recipe(self, dataset: str, model: Entry) -> Recipe:
        """The default recipe, under the dataset's, under the model's."""
        entry = self._datasets[dataset]
        names = ["default", entry.get("recipe"), model.get("recipe")]
        layers = [self._recipes[name] for name in names if name]
        if not entry.get("fundus", True):
            layers.append({"preparation": {"crop": False}})
        return Recipe.from_settings(merge(*layers))

    def segmenters(self, name: str, crop: bool, place: str) -> SegmenterSet:
        entry = lookup(self._segmenters, name, "set of segmenters", place)
        place = f"{self._source}, segmenters '{name}'"
        needed = entry.get("datasets", [])
        teachers = [
            Teacher(self.dataset(dataset, place), self.protocol(dataset), dataset not in needed)
            for dataset in dict.fromkeys([*needed, *entry.get("optional_datasets", [])])
        ]
        return segmenter_set(name, entry, teachers, crop, place)

    def _dataset_entry(self, name: str, place: str) -> Entry:
        entry = lookup(self._datasets, name, "dataset", place)
        place = f"{self._source}, dataset '{name}'"
        if "reader" not in entry:
            complete = {key: 0 for key, other in self._datasets.items() if "reader" in other}
            lookup(complete, name, "dataset", f"{place} has neither 'labels' nor 'reader'")
        check(entry, "resolved_dataset", place)
        return entry


def _entries(config_dir: Path, kind: str) -> dict[str, Entry]:
    path = config_dir / f"{kind}.yaml"
    entries = read_yaml(path)
    check(entries, kind, path)
    return entries


def _is_complete(model: Entry) -> bool:
    return "model" in model or "extends" in model
