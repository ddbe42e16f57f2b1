"""How a table was made: the command, code, data, hardware and settings of its runs."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from fundusgraph.core.progress import duration
from fundusgraph.reporting.results import RowResult
from fundusgraph.study.plan import Study
from fundusgraph.study.provenance import command_for
from fundusgraph.study.specs import RunSpec

_UNKNOWN = "not recorded"


def describe_origins(
    study: Study, table: str, results: Sequence[RowResult]
) -> dict[str, list[str]]:
    """Map headings such as "Commit" to the distinct values among a table's runs."""
    runs = [run for result in results for run in result.splits.values()]
    models = [run.predictions.record["model"] for run in runs if run.run.has_model]
    # Rows can share a run, as when one model is tested on two datasets.
    time = duration(sum({model["run"]: model["seconds"] for model in models}.values()))
    if any(run.run.chosen_by for run in runs):
        time += ", without the candidates that no sweep chose"
    found: dict[str, Iterable[str]] = {
        "Command": [command_for(study, table)],
        "Commit": (
            f"{model.get('commit') or _UNKNOWN} (version {model['fundusgraph']})"
            for model in models
        ),
        "Data checksum": (
            f"{run.run.dataset.title}: {run.predictions.record['dataset_checksum']}" for run in runs
        ),
        "Splits": (
            f"{run.run.dataset.title}: {', '.join(_phrases(run.run.split.protocol.settings))}"
            for run in runs
        ),
        "Hardware": (describe_hardware(model["hardware"]) for model in models),
        "Training time": [time] if models else [],
    }
    distinct = {heading: list(dict.fromkeys(lines)) for heading, lines in found.items()}
    return {heading: lines for heading, lines in distinct.items() if lines}


def describe_settings(results: Sequence[RowResult]) -> tuple[str, list[tuple[RowResult, str]]]:
    """The settings that all the trained rows share, and the further settings of each row."""
    trained = [result for result in results if result.splits and result.first.run.has_model]
    by_row = list(map(_row_phrases, trained))
    first = by_row[0] if by_row else []
    shared = [phrase for phrase in first if all(phrase in phrases for phrases in by_row)]
    others = (", ".join(phrase for phrase in phrases if phrase not in shared) for phrases in by_row)
    return ", ".join(shared), [pair for pair in zip(trained, others, strict=True) if pair[1]]


def describe_hardware(hardware: Mapping[str, Any]) -> str:
    """A model record's device, precision, threads and torch version, in one line."""
    text = f"{hardware['device']}, {hardware['precision']}, threads: {hardware['threads']}"
    return f"{text}, torch {hardware['torch']}" if "torch" in hardware else text


def _row_phrases(result: RowResult) -> list[str]:
    """A row's settings. One that a sweep chose in only some splits names them."""
    splits: dict[str, list[str]] = {}
    for number, split in result.splits.items():
        for phrase in _phrases(_settings(split.run)):
            splits.setdefault(phrase, []).append(str(number))
    return [
        phrase
        if len(numbers) == len(result.splits)
        else f"{phrase} in split{'s' * (len(numbers) > 1)} {' and '.join(numbers)}"
        for phrase, numbers in splits.items()
    ]


def _settings(run: RunSpec) -> dict[str, Any]:
    return {**run.recipe.settings, "model": run.model.target, "settings": run.model.settings}


def _phrases(settings: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    """Flatten nested settings to `key.subkey=value`, leaving out the empty ones."""
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from _phrases(value, f"{prefix}{key}.")
        elif isinstance(value, list | tuple):
            yield from [f"{prefix}{key}=[{' '.join(map(str, value))}]"] * bool(value)
        elif value is not None:
            yield f"{prefix}{key}={value}"
