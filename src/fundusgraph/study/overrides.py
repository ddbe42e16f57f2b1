"""Recipe keys that are overridden from the command line, and the dotted names of recipe keys."""

import difflib
import json
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, fields
from pathlib import PurePath
from typing import Any

import yaml

from fundusgraph.core.errors import ConfigError
from fundusgraph.study.documents import check, merge
from fundusgraph.study.recipe import Recipe
from fundusgraph.study.recipe_layers import flatten, nest

RECIPE_KEYS = frozenset(field.name for field in fields(Recipe))
_SOURCE = "the recipe keys given on the command line"
_WORDS = {"true": True, "false": False, "null": None}


def nearest_recipe_key(key: str, others: Collection[str] = (), cutoff: float = 0.6) -> str | None:
    """The dotted recipe key that `key` was probably meant for, unless one of `others` is nearer."""
    dotted = [name for name, _ in flatten(asdict(Recipe()))]
    known = {"lr": "learning_rate"} | {name.rpartition(".")[2]: name for name in dotted}
    known |= {name: name for name in (*dotted, *RECIPE_KEYS)}
    nearest = difflib.get_close_matches(key, [*known, *others], n=1, cutoff=cutoff)
    return known.get(nearest[0]) if nearest else None


def recipe_overrides(given: Mapping[str, Any], settings: Collection[str] = ()) -> dict[str, Any]:
    """Pick the recipe's keys out of `given`, as a checked, nested mapping with typed values.

    Args:
        given: What the command line gave. A key may be dotted, and a number may be text.
        settings: The other keys that `given` may hold. They, and their misspellings, are left out.
    """
    layers = []
    for key, value in given.items():
        if is_recipe_key(key):
            layers.append(nest(key, _typed(value)))
        elif key not in settings and (meant := nearest_recipe_key(str(key), settings)):
            group, _, leaf = meant.partition(".")
            how = f' With --config, write {group}="{{{leaf}: VALUE}}".' if leaf and settings else ""
            raise ConfigError(
                f"Correct {_SOURCE}: unknown key '{key}'. Did you mean '{meant}'?{how}"
            )
    # Without settings every key must be a recipe's, and the schema lists those.
    strays = {} if settings else {key: 0 for key in given if not is_recipe_key(key)}
    check(recipe := merge(*layers, strays), "recipe", _SOURCE)
    return recipe


def is_recipe_key(key: object) -> bool:
    """Whether the key, or its part before a dot, is one of a recipe's."""
    return str(key).partition(".")[0] in RECIPE_KEYS


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """Read texts such as `epochs=3` or `milestones=[4, 6]` as overrides of the recipe."""
    layers = []
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals:
            raise ConfigError(f"--set {assignment} gives no value. Write it as in --set epochs=3.")
        try:
            # Snakemake reads --config alike, and also leaves every scalar inside as text.
            value = yaml.load(text, yaml.BaseLoader) if text.startswith(("[", "{")) else text
        except yaml.YAMLError:
            raise ConfigError(
                f"--set {assignment}: the value is not valid YAML. Write a list as [4, 6], and a "
                "mapping as {name: value}."
            ) from None
        layers.append(recipe_overrides({key: value}))
    return merge(*layers)


def as_assignments(overrides: Mapping[str, Any]) -> list[str]:
    """Write overrides as the texts that both `--set` and Snakemake's `--config` read."""
    return [f"{key}={_as_text(value)}" for key, value in overrides.items()]


def without_folders(value: Any, key: str = "") -> Any:
    """Cut a recipe's weights file down to its name, as tables and reports are passed on."""
    if isinstance(value, Mapping):
        return {name: without_folders(inner, name) for name, inner in value.items()}
    is_path = isinstance(value, str) and str(key).endswith("weights")
    return PurePath(value).name if is_path else value


def describe_value(key: str, value: object) -> str:
    """The value of a recipe key or a model setting, as a table shows it."""
    return _as_text(without_folders(value, key))


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _typed(value: object) -> object:
    """Turn each text that spells a number, true, false or null into that value."""
    if isinstance(value, Mapping):
        return {key: _typed(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return list(map(_typed, value))
    if not isinstance(value, str):
        return value
    for number in (int, float):
        with suppress(ValueError):
            return number(value)
    return _WORDS.get(value.lower(), value)
