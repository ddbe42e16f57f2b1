"""A model's `sweep`: its grid of settings, and the run that chooses among them in each split."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

from fundusgraph.core.errors import ConfigError
from fundusgraph.study.datasets import Entry
from fundusgraph.study.documents import check, merge
from fundusgraph.study.overrides import describe_value, is_recipe_key, nearest_recipe_key
from fundusgraph.study.recipe_layers import flatten, nest
from fundusgraph.study.specs import RunSpec

MOST_CANDIDATES = 256

# The values to try, by keys such as `recipe.learning_rate` and `settings.dropout`.
Grid = Mapping[str, tuple[Any, ...]]


def sweep_grid(entry: Entry, overrides: Mapping[str, Any], place: str) -> Grid:
    """Read and check a model's sweep, less the recipe keys that the command line overrides."""
    grid: dict[str, tuple[Any, ...]] = {}
    fixed = dict(flatten(overrides, "recipe."))
    for written, values in flatten(entry.get("sweep") or {}):
        if values is None:  # A study takes back a key of the study that it extends.
            continue
        if not (isinstance(values, list) and values):
            raise ConfigError(
                f"{place}: '{written}' has no list of values. Write it as in {written}: [1, 2]."
            )
        if (key := _full_key(written, entry, place)) in grid:
            raise ConfigError(f"{place}: '{written}' is swept twice. Take one out.")
        if key not in fixed:
            numbers = all(isinstance(value, int | float) for value in values)
            grid[key] = tuple(sorted(values) if numbers else values)
    if (count := math.prod(map(len, grid.values()))) > MOST_CANDIDATES:
        raise ConfigError(
            f"{place}: its {count:,} combinations would each be trained in every split, and the "
            f"limit is {MOST_CANDIDATES}. Sweep fewer keys at once, or fewer values."
        )
    for key, tried in grid.items():
        for value in tried:
            changed = entry_at(entry, {key: value})
            check(changed.get("swept_recipe", {}), "recipe", place)
            check(changed, "resolved_model", place)
    return grid


def points(grid: Grid) -> list[dict[str, Any]]:
    """Every combination of the grid's values. The last key changes fastest."""
    return [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]


def entry_at(entry: Entry, point: Mapping[str, Any]) -> Entry:
    """A model's entry with the settings of one point of its grid."""
    changes = (
        nest(f"swept_{key}" if key.startswith("recipe.") else key, value)
        for key, value in point.items()
    )
    return merge(entry, *changes)


def tuned_run(candidates: Sequence[RunSpec], select_by: str, place: str) -> RunSpec:
    """The run that predicts with whichever of the candidates has the best validation score."""
    if len({run.id for run in candidates}) < len(candidates):
        raise ConfigError(
            f"{place}: two of its combinations are the same run. Take out the repeated value, and "
            "give files of weights different names."
        )
    first = candidates[0]
    return replace(
        first, recipe=replace(first.recipe, select_by=select_by), candidates=(*candidates,)
    )


def describe_point(point: Mapping[str, Any]) -> dict[str, str]:
    """A point's keys and values as a table shows them. A prefix stays only to tell keys apart."""
    short = [key.partition(".")[2] or key for key in point]
    names = short if len(set(short)) == len(short) else list(point)
    return {
        name: describe_value(name, value) for name, value in zip(names, point.values(), strict=True)
    }


def _full_key(key: str, entry: Entry, place: str) -> str:
    """Prefix a sweep's key with `recipe.` or `settings.`, unless it has such a prefix."""
    if key.startswith(("recipe.", "settings.")):
        return key
    settings = entry.get("settings", {})
    is_setting = key.partition(".")[0] in settings
    if is_recipe_key(key):
        if is_setting:
            raise ConfigError(
                f"{place}: '{key}' is both a recipe key and one of the model's settings. Write "
                f"recipe.{key} or settings.{key}."
            )
        return f"recipe.{key}"
    # The class's own arguments are known only once a job imports it, which then checks them.
    if not is_setting and (meant := nearest_recipe_key(key, list(map(str, settings)), cutoff=0.85)):
        raise ConfigError(
            f"{place}: unknown key '{key}'. Did you mean '{meant}'? If it is an argument of the "
            f"model's class, write settings.{key}."
        )
    return f"settings.{key}"
