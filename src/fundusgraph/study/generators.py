"""From entries in the config to a `GeneratorSet`, and to the datasets that it generates."""

import re
from pathlib import Path

from fundusgraph.core.errors import ConfigError
from fundusgraph.study.dataset_specs import DatasetSpec, DatasetUse, Generated, GeneratorSet
from fundusgraph.study.datasets import Entry
from fundusgraph.study.generation import TINY, Pretraining, Sampling, Tuning

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
# `views` and `grades` follow from the generators, and serve a label table that takes its place.
_DATASET_KEYS = ("reader", "generated", "title", "credit", "caveat", "recipe", "views", "grades")


def anchor_base(entry: Entry, beside: Path) -> None:
    """Resolve a base model's folder against the study file's. A folder outranks a hub name."""
    if "base" in entry:
        folder = beside / Path(entry["base"].replace("\\", "/")).expanduser()
        named = entry["base"] == TINY or (
            _HUB_NAME.fullmatch(entry["base"]) and not folder.exists()
        )
        entry["base_folder"] = None if named else folder


def generator_set(
    name: str, entry: Entry, teacher: DatasetUse, source: DatasetUse, place: str
) -> GeneratorSet:
    """Resolve the entry of a set of generators."""
    spec = GeneratorSet(
        name=name,
        teacher=teacher,
        source=source,
        **{key: entry[key] for key in ("base", "base_folder", "size", "seed") if key in entry},
        pretraining=Pretraining(**entry.get("pretraining", {})),
        tuning=Tuning(**entry.get("tuning", {})),
        sampling=Sampling(**entry.get("sampling", {})),
    )
    if teacher.dataset.views < 2 or source.dataset.views != 1:
        raise ConfigError(
            f"{place}: the teacher needs several views and the source one, but "
            f"'{teacher.dataset.name}' has {teacher.dataset.views} and '{source.dataset.name}' "
            f"has {source.dataset.views}. Name other datasets."
        )
    if spec.sampling.steps * spec.sampling.strength < 1:
        raise ConfigError(
            f"{place}: sampling.steps times sampling.strength is below 1, which leaves no step to "
            "take. Raise either."
        )
    return spec


def generated_dataset(name: str, entry: Entry, generators: GeneratorSet, place: str) -> DatasetSpec:
    """Resolve the entry of a dataset whose views are generated."""
    source, teacher = generators.source.dataset, generators.teacher.dataset
    if idle := [key for key in entry if key not in _DATASET_KEYS]:
        raise ConfigError(
            f"{place}: '{idle[0]}' has no effect on a generated dataset, which has the eyes and "
            f"splits of '{source.name}'. Set it there."
        )
    settings = entry["generated"]
    generated = Generated(generators, settings["protocol"], settings.get("probe", False))
    if generated.by_grade and len(teacher.grades) != len(source.grades):
        raise ConfigError(
            f"{place}: by_grade needs one scale, but '{teacher.name}' has {len(teacher.grades)} "
            f"grades and '{source.name}' {len(source.grades)}. Set the protocol to label_free."
        )
    credits = dict.fromkeys(filter(None, [source.credit, teacher.credit]))
    return DatasetSpec(
        name=name,
        title=entry.get("title", name),
        reader="generated",
        views=len(generated.views) + (not generated.probe),
        grades=source.grades,
        credit=entry.get("credit", " ".join(credits)),
        caveat=entry.get("caveat", source.caveat),
        fundus=source.fundus,
        generated=generated,
    )
