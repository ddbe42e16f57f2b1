"""What made a table, from the records of its runs."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from fundusgraph.core.progress import duration
from fundusgraph.reporting.results import RowResult
from fundusgraph.study.plan import Study
from fundusgraph.study.provenance import command_for

_UNKNOWN = "not recorded"


def origins(study: Study, table: str, results: Sequence[RowResult]) -> dict[str, list[str]]:
    """Under each heading, the distinct answers among the table's runs."""
    runs = [run for result in results for run in result.splits.values()]
    made = [run.predictions.record["model"] for run in runs if run.run.has_model]
    found: dict[str, Iterable[str]] = {
        "Command": [command_for(study, table)],
        "Commit": (f"{it.get('commit') or _UNKNOWN} (version {it['fundusgraph']})" for it in made),
        "Data checksum": (
            f"{it.run.dataset.title}: {it.predictions.record['dataset_checksum']}" for it in runs
        ),
        "Splits": (
            f"{it.run.dataset.title}: {in_words(it.run.split.protocol.settings)}" for it in runs
        ),
        "Hardware": (describe_hardware(it["hardware"]) for it in made),
        "Training time": [duration(sum(it["seconds"] for it in made))] if made else [],
    }
    distinct = {heading: list(dict.fromkeys(lines)) for heading, lines in found.items()}
    return {heading: lines for heading, lines in distinct.items() if lines}


def settings_of(results: Sequence[RowResult]) -> tuple[str, list[tuple[RowResult, str]]]:
    """The settings that all the trained rows share, and each one's others."""
    trained = [it for it in results if it.splits and it.first.run.has_model]
    own = [list(_phrases(_settings(it))) for it in trained]
    shared = [phrase for phrase in own[0] if all(phrase in it for it in own)] if own else []
    others = (", ".join(phrase for phrase in it if phrase not in shared) for it in own)
    return ", ".join(shared), [it for it in zip(trained, others, strict=True) if it[1]]


def describe_hardware(hardware: Mapping[str, Any]) -> str:
    text = f"{hardware['device']}, {hardware['precision']}, threads: {hardware['threads']}"
    return f"{text}, torch {hardware['torch']}" if "torch" in hardware else text


def in_words(settings: Mapping[str, Any]) -> str:
    return ", ".join(_phrases(settings))


def _settings(result: RowResult) -> dict[str, Any]:
    run = result.first.run
    return {**run.recipe.settings, "model": run.model.target, "settings": run.model.settings}


def _phrases(settings: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from _phrases(value, f"{prefix}{key}.")
        elif isinstance(value, list | tuple):
            yield from [f"{prefix}{key}=[{' '.join(map(str, value))}]"] * bool(value)
        elif value is not None:
            yield f"{prefix}{key}={value}"
