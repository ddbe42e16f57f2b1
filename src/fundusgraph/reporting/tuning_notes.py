"""The notes under a table that say which rows were tuned, and whether a recipe was overridden."""

from collections.abc import Mapping, Sequence

from fundusgraph.metrics.definitions import METRICS
from fundusgraph.reporting.results import RowResult
from fundusgraph.study.overrides import describe_value
from fundusgraph.study.recipe_layers import flatten
from fundusgraph.study.tuning import describe_point, points


def tuning_notes(rows: Sequence[tuple[str, RowResult]]) -> list[str]:
    """Notes on the command line's overrides and on each sweep, for labelled rows that were run."""
    notes = list(dict.fromkeys(note for _, result in rows for note in override_notes(result)))
    return notes + [f"{label}: {_choices(result)}" for label, result in rows if result.row.grid]


def override_notes(result: RowResult) -> list[str]:
    """The note on the row's overridden recipe keys, if it has any."""
    overrides = {key: describe_value(key, value) for key, value in flatten(result.row.overrides)}
    return [f"Recipes are overridden from the command line: {phrase(overrides)}."] * bool(overrides)


def chosen_index(result: RowResult, split: int) -> int:
    """The position in the row's grid of the candidate that was chosen in a split."""
    candidates = [run.id for run in result.row.runs[split][0].candidates]
    return candidates.index(result.splits[split].run.id)


def selection_metric(result: RowResult) -> str:
    """The name of the validation metric by which the row's sweep chooses."""
    return result.row.runs[min(result.splits)][0].recipe.select_by


def phrase(settings: Mapping[str, str]) -> str:
    """Settings as `key=value`, with commas between them."""
    return ", ".join(f"{key}={value}" for key, value in settings.items())


def _choices(result: RowResult) -> str:
    tried = points(result.row.grid)
    winners: dict[int, list[int]] = {}
    for split in result.splits:
        winners.setdefault(chosen_index(result, split), []).append(split)
    choices = "; ".join(
        f"{phrase(describe_point(tried[index]))} in split{'s' * (len(splits) > 1)} "
        + ", ".join(map(str, splits))
        for index, splits in winners.items()
    )
    verb = "tests" if result.row.scored_on == "test" else "shows"
    return (
        f"tuned. Of {len(tried)} settings, each split {verb} only the one with the best "
        f"{METRICS[selection_metric(result)].heading} on its validation eyes: {choices}."
    )
