"""The workflow's settings: which study, where the files are, and what to run it on."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Self

from fundusgraph.core.errors import ConfigError
from fundusgraph.study.documents import check, read_yaml, workflow_root
from fundusgraph.study.overrides import as_assignments, is_recipe_key, recipe_overrides


@dataclass(frozen=True)
class Settings:
    """config/config.yaml, with whatever `--config` changed. Empty `rows` or `splits` means all.

    Naming any `tables` or `figures` leaves out all others of both. `recipe` holds the recipe keys
    that the command line overrides.
    """

    study: str = "demo"
    data_root: Path = Path("data")
    results: Path = Path("results")
    rows: tuple[str, ...] = ()
    splits: tuple[int, ...] = ()
    from_predictions: bool = False
    device: str | None = None
    precision: str | None = None
    config_dir: Path = field(default_factory=lambda: workflow_root() / "config")
    download: bool = True
    tables: tuple[str, ...] = ()
    figures: tuple[str, ...] = ()
    protocol: str | None = None
    fetch: tuple[str, ...] = ()
    reference: Path = Path("results/reference")
    keep: bool = False
    scored_on: str | None = None
    recipe: Mapping[str, Any] = field(default_factory=dict)
    torch: str = "cu130"

    @classmethod
    def load(cls, overrides: Mapping[str, Any], config_dir: Path | None = None) -> Self:
        """Read config.yaml in `config_dir`, lay `overrides` over it, and validate both."""
        config_dir = config_dir or workflow_root() / "config"
        defaults = read_yaml(config_dir / "config.yaml")
        check(defaults, "config", config_dir / "config.yaml")
        recipe = recipe_overrides(overrides, [setting.name for setting in fields(cls)])
        given = {key: value for key, value in overrides.items() if not is_recipe_key(key)}
        check(given, "config", "the settings given with --config")
        values = {**defaults, **given}
        keep = values.get("keep") in (True, "true")
        if keep and recipe:
            raise ConfigError(
                "An archive holds the runs that the study file describes, so keep=true cannot go "
                f"with {', '.join(recipe)} on the command line. Set that in the study's recipes, "
                "or give keep=false."
            )
        splits = _items(values.get("splits"))
        if not all(re.fullmatch("[0-9]+", item) for item in splits):
            raise ConfigError(
                f"splits={values['splits']} is not a list of split numbers. "
                "Write splits=1 or splits=1,2."
            )
        return cls(
            study=str(values.get("study", cls.study)),
            data_root=Path(str(values.get("data_root", cls.data_root))).expanduser(),
            results=Path(str(values.get("results", cls.results))).expanduser(),
            rows=tuple(_items(values.get("rows"))),
            splits=tuple(map(int, splits)),
            # Snakemake hands `--config from_predictions=true` over as text.
            from_predictions=values.get("from_predictions") in (True, "true"),
            device=values.get("device"),
            precision=values.get("precision"),
            config_dir=config_dir,
            download=values.get("download", True) in (True, "true"),
            tables=tuple(_items(values.get("tables"))),
            figures=tuple(_items(values.get("figures"))),
            protocol=values.get("protocol"),
            fetch=tuple(_items(values.get("fetch"))),
            reference=Path(str(values.get("reference", cls.reference))).expanduser(),
            scored_on=values.get("scored_on"),
            keep=keep,
            recipe=recipe,
            torch=values.get("torch", cls.torch),
        )

    def as_arguments(self) -> list[str]:
        """The options with which a `fundusgraph` command resolves this same study."""
        options = {
            "study": self.study,
            "data-root": self.data_root,
            "results": self.results,
            "config-dir": self.config_dir,
            "device": self.device,
            "precision": self.precision,
            "download": None if self.download else "false",
            "protocol": self.protocol,
            "fetch": ",".join(self.fetch) or None,
            "from-predictions": "true" if self.from_predictions else None,
            "reference": None if self.reference == Settings.reference else self.reference,
            "keep": "true" if self.keep else None,
            "scored-on": self.scored_on,
        }
        given = [f"--{name}={value}" for name, value in options.items() if value is not None]
        return [*given, *(f"--set={text}" for text in as_assignments(self.recipe))]

    def selection_arguments(self) -> list[str]:
        """The options that narrow the study."""
        return [f"--{name}={value}" for name, value in self.selection.items()]

    @property
    def selection(self) -> dict[str, str]:
        """The settings that narrow the study and are not empty, each as comma-separated text."""
        lists = {name: getattr(self, name) for name in ("rows", "splits", "tables", "figures")}
        return {name: ",".join(map(str, items)) for name, items in lists.items() if items}


def _items(value: object) -> list[str]:
    """Read a setting that is a YAML list, one value, or values with commas between them."""
    if value is None:
        return []
    parts = value if isinstance(value, list) else str(value).split(",")
    return [text for part in parts if (text := str(part).strip())]
