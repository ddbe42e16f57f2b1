"""From a dataset's entry in the config to its `DatasetSpec` and `SplitProtocol`."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from fundusgraph.core.errors import ConfigError
from fundusgraph.study.dataset_specs import ICDR, IDENTIFIERS, DatasetSpec, LabelTable, PhantomSpec
from fundusgraph.study.documents import lookup, merge
from fundusgraph.study.sources import Source
from fundusgraph.study.split_protocol import SplitProtocol

Entry = dict[str, Any]

_TABLE_KEYS = [field.name for field in fields(LabelTable)]


def anchor_paths(entry: Entry, beside: Path) -> None:
    """Resolve the paths in a dataset's entry against the folder of the study file."""
    options = entry.get("options", {})
    places = [(entry, key) for key in ("labels", "images", "masks")]
    places += [(options, key) for key in _files(options)]
    for holder, key in places:
        if isinstance(holder.get(key), str):
            holder[key] = str(beside / Path(holder[key].replace("\\", "/")).expanduser())


def with_defaults(entry: Entry) -> Entry:
    """Fill in the reader and the defaults that an entry's kind implies.

    A user's own dataset needs only `labels`, which also take a generated dataset's place.
    """
    if "labels" in entry:
        defaults = {"reader": "table", "views": 1, "grades": list(ICDR), "split": {}}
        return {**defaults, **{key: value for key, value in entry.items() if key != "generated"}}
    if "pool" in entry:
        return {**entry, "reader": "pool"}
    return {**entry, "reader": "generated"} if "generated" in entry else entry


def dataset_spec(name: str, entry: Entry, place: str) -> DatasetSpec:
    """Resolve the entry of a dataset that is read from a folder or a table, or drawn."""
    is_table = entry["reader"] == "table"
    misplaced = ["folder", "sources", "options"] if is_table else _TABLE_KEYS
    if "leave_out" in entry:
        raise ConfigError(f"{place}: 'leave_out' is for a dataset with a 'pool'. Take it out.")
    if wrong := [key for key in misplaced if key in entry]:
        raise ConfigError(
            f"{place}: '{wrong[0]}' has no effect with the reader '{entry['reader']}'. "
            + ("Take it out." if is_table else "For a table of your own, use another dataset name.")
        )
    options = entry.get("options", {})
    sources = {key: source for key, source in entry.get("sources", {}).items() if source}
    return DatasetSpec(
        name=name,
        title=entry.get("title", name),
        reader=entry["reader"],
        views=entry["views"],
        grades=tuple(map(str, entry["grades"])),
        folder=entry.get("folder"),
        phantom=PhantomSpec(**entry["phantom"]) if entry["reader"] == "phantom" else None,
        obtain=entry.get("obtain", ""),
        credit=entry.get("credit", ""),
        caveat=entry.get("caveat", ""),
        table=label_table(entry, place) if is_table else None,
        options={**options, **{key: Path(options[key]) for key in _files(options)}},
        sources=tuple(
            Source(key, alone=len(sources) == 1, **{"obtain": entry.get("obtain", ""), **source})
            for key, source in sources.items()
        ),
        published={subset: tuple(n) for subset, n in entry.get("published", {}).items()},
        allow=tuple(entry.get("allow", ())),
        fundus=entry.get("fundus", True),
        masks=Path(entry["masks"]) if entry.get("masks") else None,
    )


def stand_in(dataset: DatasetSpec) -> DatasetSpec:
    """Return the spec of phantoms in a real dataset's layout, without its credit or sources."""
    title = f"Phantoms in {dataset.title}'s layout"
    return replace(
        dataset, stand_in=True, title=title, credit="", caveat="", sources=(), published={}
    )


def label_table(entry: Entry, place: str) -> LabelTable:
    """Resolve the settings for reading a user's table of labels."""
    settings = {key: entry[key] for key in _TABLE_KEYS if key in entry}
    if "pattern" in settings:
        check_pattern(settings["pattern"], place)
    settings |= {key: Path(settings[key]) for key in ("labels", "images") if key in settings}
    if "sheet" in settings:
        settings["sheet"] = str(settings["sheet"])
    settings["grade_map"] = {str(k): v for k, v in entry.get("grade_map", {}).items()}
    settings["columns"] = {k: v or "" for k, v in entry.get("columns", {}).items()}
    return LabelTable(**settings)


def split_protocol(layers: Sequence[Entry], papers: bool, place: str) -> SplitProtocol:
    """Resolve how a dataset is split, by our protocol or by the `papers`'.

    `layers` are the shipped entry and the study's, whose own `split` outranks the paper's.
    """
    kinds = ("split", "paper_split") if papers else ("split",)
    splits = [layer.get(kind, {}) for layer in layers for kind in kinds]
    settings = merge(*splits)
    named = {key: tuple(settings.get(key, ())) for key in ("train_on", "validate_on", "test_on")}
    for subset, count in Counter(name for names in named.values() for name in names).items():
        if count > 1:
            keys = " and ".join(key for key, names in named.items() if subset in names)
            raise ConfigError(f"{place}: '{subset}' is in both {keys}. Take it out of one.")
    if any(named.values()) and not named["train_on"]:
        raise ConfigError(f"{place}: the split names subsets, but none in train_on. Add it.")
    if folds := settings.get("folds"):
        if any(split.get("folds") and "test_fraction" in split for split in splits):
            raise ConfigError(f"{place}: 'test_fraction' has no effect beside 'folds'. Remove it.")
        everything = tuple(name for names in named.values() for name in names)
        named = {**dict.fromkeys(named, ()), "train_on": everything}
        settings["test_fraction"] = 1 / folds
    return SplitProtocol(**{**settings, **named})


def _files(options: Mapping[str, Any]) -> list[str]:
    """Return the keys of those of a reader's options that name a file."""
    return [key for key in options if str(key).endswith("_file")]


def check_pattern(pattern: str, place: str) -> None:
    """Raise unless `pattern` is a regular expression whose groups name known identifiers."""
    example = r"Write it like '(?P<patient>\d+)_(?P<eye>left|right)'."
    try:
        groups = re.compile(pattern).groupindex
    except re.error as error:
        raise ConfigError(f"{place}: 'pattern' cannot be read ({error}). {example}") from None
    if not groups:
        raise ConfigError(f"{place}: 'pattern' has no named group. {example}")
    for group in groups:
        lookup(dict.fromkeys(IDENTIFIERS), group, "group in 'pattern'", place)
