"""The threads, memory and time that a job asks for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from fundusgraph.study.documents import check, merge, read_yaml, workflow_root


@dataclass(frozen=True)
class Need:
    threads: int
    memory_gb: float
    minutes: int

    @classmethod
    def in_turn(cls, needs: Sequence[Self]) -> Self:
        """For a job that does one after another."""
        threads, memory = max(it.threads for it in needs), max(it.memory_gb for it in needs)
        return cls(threads, memory, sum(it.minutes for it in needs))


@dataclass(frozen=True)
class Resources:
    """`stages` and `models` have the need of one item, by its stage or its kind of model."""

    stages: Mapping[str, Need] = field(default_factory=dict)
    models: Mapping[str, Need] = field(default_factory=dict)
    longest_minutes: int = 2820

    @classmethod
    def load(cls, config_dir: Path, own: Mapping[str, Any]) -> Self:
        """A study's `own` go over the config's, and its `all` over every stage and kind."""
        layers = []
        for folder in dict.fromkeys([workflow_root() / "config", config_dir]):
            if (path := folder / "resources.yaml").exists():
                layers.append(read_yaml(path))
                check(layers[-1], "resources", path)
        settings = merge(*layers, own)

        def needs(group: str, base: Mapping[str, Any]) -> dict[str, Need]:
            entries = settings[group].items()
            return {name: Need(**merge(base, it, settings.get("all", {}))) for name, it in entries}

        models = needs("models", settings["models"]["standard"])
        return cls(needs("stages", {}), models, settings["longest_minutes"])

    def minutes(self, need: Need, attempt: int) -> int:
        return min(need.minutes * attempt, self.longest_minutes)
