"""The threads, memory and time that jobs ask for, from config/resources.yaml."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from fundusgraph.study.documents import check, merge, read_yaml, workflow_root


@dataclass(frozen=True)
class ResourceRequest:
    """What one job asks a scheduler for. `fixed` names the values that the study itself sets."""

    threads: int
    memory_gb: float
    minutes: int
    fixed: frozenset[str] = field(default=frozenset(), compare=False, repr=False)

    def corrected(self, **measured: Any) -> Self:
        """Return the request with measured values, in place of those that are only guesses."""
        return replace(self, **{key: measured[key] for key in measured.keys() - self.fixed})

    @classmethod
    def in_turn(cls, parts: Sequence[Self]) -> Self:
        """Combine the requests of work that is done in turn: the most memory, and all the time."""
        return cls(
            max(part.threads for part in parts),
            max(part.memory_gb for part in parts),
            sum(part.minutes for part in parts),
        )


@dataclass(frozen=True)
class Resources:
    """The request for one item of each stage, and for training each kind of model."""

    stages: Mapping[str, ResourceRequest] = field(default_factory=dict)
    models: Mapping[str, ResourceRequest] = field(default_factory=dict)
    longest_minutes: int = 1320

    @classmethod
    def load(cls, config_dir: Path, overrides: Mapping[str, Any]) -> Self:
        """Read resources.yaml under a study's `overrides`, whose `all` goes over every entry."""
        layers = []
        for folder in dict.fromkeys([workflow_root() / "config", config_dir]):
            if (path := folder / "resources.yaml").exists():
                layers.append(read_yaml(path))
                check(layers[-1], "resources", path)
        settings = merge(*layers, overrides)

        def fixed(group: str, name: str) -> frozenset[str]:
            return frozenset([*settings.get("all", {}), *overrides.get(group, {}).get(name, {})])

        def requests(group: str, base: Mapping[str, Any]) -> dict[str, ResourceRequest]:
            return {
                name: ResourceRequest(
                    **merge(base, entry, settings.get("all", {})), fixed=fixed(group, name)
                )
                for name, entry in settings[group].items()
            }

        models = requests("models", settings["models"]["standard"])
        return cls(requests("stages", {}), models, settings["longest_minutes"])

    def minutes(self, request: ResourceRequest, attempt: int) -> int:
        """Return the time limit of a job's attempt, which grows with each retry."""
        return min(request.minutes * attempt, self.longest_minutes)
