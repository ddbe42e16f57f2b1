"""How a row's recipe is merged from its layers, and which layer set each value."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from fundusgraph.study.documents import overlay_recipe
from fundusgraph.study.recipe import Recipe


@dataclass(frozen=True)
class RecipeLayer:
    """Some of a recipe's settings, with a phrase that says where in the config they stand."""

    origin: str
    settings: Mapping[str, Any]
    tiny: bool = False


def merge_recipe(layers: Iterable[RecipeLayer]) -> Recipe:
    """Merge the layers into one recipe, each over those before it."""
    settings: dict[str, Any] = {}
    for layer in layers:
        settings = overlay_recipe(settings, layer.settings, layer.tiny)
    return Recipe.from_settings(settings)


def trace_recipe(layers: Sequence[RecipeLayer]) -> list[tuple[str, Any, str]]:
    """List each setting of the merged recipe as its dotted key, its value and its origin."""
    last_set = {
        key: (value, layer.origin) for layer in layers for key, value in flatten(layer.settings)
    }
    traced = []
    for key, value in flatten(asdict(merge_recipe(layers))):
        given, origin = last_set.get(key, (value, "the default"))
        if given != value:
            origin = f"the default, as {origin} set it for another backbone"
        traced.append((key, value, origin))
    return traced


def flatten(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the values of nested mappings, each with its dotted key."""
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", list(value) if isinstance(value, tuple) else value


def nest(key: str, value: object) -> dict[str, Any]:
    """Put a value under a dotted key, so that `a.b` gives `{a: {b: value}}`."""
    first, dot, rest = key.partition(".")
    return {first: nest(rest, value) if dot else value}
