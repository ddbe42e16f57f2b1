"""Names for runs that a person can read, in the terminal and in TensorBoard."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from itertools import chain
from typing import Any

from fundusgraph.study.plan import Study
from fundusgraph.study.specs import RunSpec

# Well below the 255 bytes that a file system allows.
_LONGEST_PART = 100


def variant_name(study: Study, run: RunSpec) -> str:
    """Name a run's dataset, its row, and the settings in which that row's runs differ.

    The name is also a relative path, such as `phantom/single_view/view=2`.
    """
    parts = [run.model.target.partition(":")[2]]  # A member of an ensemble may be in no row.
    for row in study.rows:
        shown = chain(*row.runs.values(), *row.view_choosers.values())
        runs = [candidate for each in shown for candidate in each.alternatives]
        if any(other.id == run.id for other in runs):
            everyone = list(map(_settings, runs))
            varied = [
                f"{key}={value}"
                for key, value in _settings(run).items()
                if any(other.get(key) != value for other in everyone)
            ]
            parts = [row.name, ",".join(varied)]
            break
    safe = (re.sub(r"[^\w=,.@+-]+", "_", part).strip("._") for part in (run.dataset.name, *parts))
    return "/".join(part[:_LONGEST_PART] for part in safe if part)


def run_name(study: Study, run: RunSpec) -> str:
    """Name a run, as in `phantom/mvgfdr/split1-3516f4`. That ends with the start of its hash."""
    return f"{variant_name(study, run)}/split{run.split.number}-{run.id.rpartition('-')[2][:6]}"


def _settings(run: RunSpec) -> dict[str, object]:
    views = ",".join(str(view + 1) for view in run.views)
    return dict([*_flat(asdict(run.recipe)), *_flat(run.model.settings), ("view", views)])


def _flat(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, object]]:
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
