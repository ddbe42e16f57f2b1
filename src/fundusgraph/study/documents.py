"""Config files: reading YAML, checking it against a schema, and laying one over another."""

import math
import re
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any

import yaml
from jsonschema import Draft202012Validator, ValidationError, validators

from fundusgraph.core.errors import ConfigError, listing, suggest
from fundusgraph.study.recipe import BackboneSpec

MAX_BYTES = 1_000_000


def workflow_root() -> Path:
    """Return the folder with the Snakefile: inside an installed package, or else the checkout."""
    package = Path(__file__).parents[1]
    return package / "_workflow" if (package / "_workflow").is_dir() else package.parents[1]


class _Loader(yaml.SafeLoader):
    """A YAML loader that refuses a repeated key, where PyYAML would silently keep the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(
                        problem=f"'{key.value}' is set twice", problem_mark=key.start_mark
                    )
                seen.add(key.value)
        return super().construct_mapping(node, deep)


# YAML 1.1 takes 1e-5 for text, and that is how everybody writes a learning rate.
_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"), None
)

# JSON Schema lets 8.0 pass as an integer and NaN as a number in any range; our code would not.
_Validator = validators.extend(  # type: ignore[no-untyped-call]
    Draft202012Validator,
    type_checker=Draft202012Validator.TYPE_CHECKER.redefine_many(
        {
            "integer": lambda _, value: type(value) is int,
            "number": lambda _, value: type(value) in (int, float) and math.isfinite(value),
        }
    ),
)


def read_yaml(path: Path) -> Any:
    """Read a config file, or raise a `ConfigError` that says what is wrong with it."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ConfigError(f"{path} is over {MAX_BYTES:,} bytes. Is it really a config file?")
        with path.open("rb") as file:
            return yaml.load(file, _Loader)
    except OSError as error:
        raise ConfigError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    except yaml.reader.ReaderError:
        raise ConfigError(f"{path} is not Unicode text. Save it as UTF-8.") from None
    except yaml.YAMLError as error:
        raise ConfigError(f"{path} is not valid YAML. Correct this:\n{error}") from None


def check(document: Any, kind: str, source: object, schema: str = "config") -> None:
    """Raise one error that lists every way in which `document` breaks the schema for `kind`."""
    if found := faults(document, kind, schema):
        raise ConfigError(f"Correct {source}:{listing(found)}")


def faults(document: Any, kind: str, schema: str = "config") -> list[str]:
    """List the ways in which `document` breaks the schema for `kind`, each as a sentence."""
    validator = _Validator({**_schema(schema), "$ref": f"#/$defs/{kind}"})
    return sorted({line for error in validator.iter_errors(document) for line in _explain(error)})


def merge(*layers: Mapping[str, Any], recipes: bool = True) -> dict[str, Any]:
    """Merge nested mappings key by key. Later ones win, and lists are replaced whole.

    Recipes among them follow `overlay_recipe`. A constructor's arguments, under `settings` or
    `options`, hold no recipe of ours, whatever their names are.
    """
    merged: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            if not (isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)):
                merged[key] = value
            elif recipes and key in ("recipe", "method_recipe", "shrink"):
                merged[key] = overlay_recipe(merged[key], value)
            else:
                ours = recipes and key not in ("settings", "options")
                merged[key] = merge(merged[key], value, recipes=ours)
    return merged


def overlay_recipe(
    below: Mapping[str, Any], above: Mapping[str, Any], tiny: bool = False
) -> dict[str, Any]:
    """Merge two recipes key by key, but for what was set for one network and would spoil another.

    If `above` names another backbone, it inherits nothing of `backbone`. If it names another
    backbone or other weights, it does not inherit `frozen_stages`. The backbone that a `tiny`
    recipe names is another network than the full-size one of that name.
    """
    lower = {**asdict(BackboneSpec()), **below.get("backbone", {})}
    upper = above.get("backbone", {})
    dropped = set()
    if "name" in upper and (tiny or upper["name"] != lower["name"]):
        dropped = {"backbone", "frozen_stages"}
    elif upper.get("weights", lower["weights"]) != lower["weights"]:
        dropped = {"frozen_stages"}
    return merge({key: value for key, value in below.items() if key not in dropped}, above)


def lookup(entries: Mapping[str, Any], name: str, what: str, place: str) -> Any:
    """Return `entries[name]`, or raise a `ConfigError` that suggests the nearest known name.

    `what` is the kind of thing that is sought, and `place` is where the config names it.
    """
    if name not in entries:
        raise ConfigError(f"{place}: unknown {what} '{name}'. {suggest(name, entries)}")
    return entries[name]


@cache
def _schema(name: str) -> dict[str, Any]:
    return read_yaml(workflow_root() / f"workflow/schemas/{name}.schema.yaml")


def _explain(error: ValidationError) -> Iterator[str]:
    """Turn one of jsonschema's errors into sentences for the user."""
    place = ".".join(map(str, error.absolute_path)) or "top level"
    schema: Any = error.schema
    instance: Any = error.instance
    if error.validator == "additionalProperties":
        known = schema["properties"]
        for key in instance.keys() - known.keys():
            yield f"{place}: unknown key '{key}'. {suggest(key, known)}"
    elif error.validator == "enum":
        yield f"{place}: unknown value '{instance}'. {suggest(instance, schema['enum'])}"
    elif "description" in schema and error.validator in ("pattern", "anyOf", "type"):
        yield f"{place}: {instance!r} is not {schema['description']}."
    else:
        yield f"{place}: {error.message}."
