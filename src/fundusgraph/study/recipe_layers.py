"""How a row's recipe is merged from its layers, and which layer set each value."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from fundusgraph.study.documents import merge
from fundusgraph.study.recipe import Recipe


@dataclass(frozen=True)
class RecipeLayer:
    """Some of a recipe's settings, with a phrase that says where in the config they stand.

    The backbone that a `tiny` layer names is another network than the full-size one of that name.
    """

    origin: str
    settings: Mapping[str, Any]
    tiny: bool = False


def merge_recipe(layers: Iterable[RecipeLayer]) -> Recipe:
    """Merge the layers into one recipe. Later layers win, key by key.

    What was set for one network would spoil another. So a layer that names another backbone
    inherits nothing of `backbone`, and a layer that names another backbone or other weights does
    not inherit `frozen_stages`.
    """
    settings: dict[str, Any] = {}
    for layer in layers:
        below = {"name": None, "weights": "pretrained", **settings.get("backbone", {})}
        above = layer.settings.get("backbone", {})
        another = "name" in above and (layer.tiny or above["name"] != below["name"])
        if another or above.get("weights", below["weights"]) != below["weights"]:
            settings.pop("frozen_stages", None)
        if another:
            settings.pop("backbone", None)
        settings = merge(settings, layer.settings)
    return Recipe.from_settings(settings)


def trace_recipe(layers: Sequence[RecipeLayer]) -> list[tuple[str, Any, str]]:
    """List each setting of the merged recipe as its dotted key, its value and its origin."""
    last_set = {
        key: (value, layer.origin) for layer in layers for key, value in _flatten(layer.settings)
    }
    traced = []
    for key, value in _flatten(asdict(merge_recipe(layers))):
        given, origin = last_set.get(key, (value, "the default"))
        if given != value:
            origin = f"the default, as {origin} set it for another backbone"
        traced.append((key, value, origin))
    return traced


def _flatten(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", list(value) if isinstance(value, tuple) else value
