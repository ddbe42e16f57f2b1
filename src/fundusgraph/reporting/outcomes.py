"""What a table shows, in sentences for the report's summary: who leads, and how surely."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from fundusgraph.metrics.definitions import METRICS
from fundusgraph.reporting.notes import joined
from fundusgraph.reporting.significance import PairedTest, Statistics
from fundusgraph.reporting.summary import Cell, Table, TableLine
from fundusgraph.study.dataset_specs import DatasetSpec

# A table is described by the first of these that it shows, or else by its first metric.
_HEADLINES = ("qwk", "referable_auc", "auc_macro", "accuracy")
# A list of more rows than this is given as their number.
_MOST_NAMED = 3
_AHEAD, _BEHIND = "ahead of", "behind"

# The paired tests in one column, by the name of the row that the proposed one is tested against.
Tests = Mapping[str, PairedTest]


@dataclass(frozen=True)
class Outcome:
    """What one table shows on one dataset."""

    dataset: DatasetSpec
    text: str


def describe_outcomes(table: Table, statistics: Statistics) -> list[Outcome]:
    """Describe a table, which `summarise` made with `statistics`, on each dataset with scores."""
    spec, outcomes = table.spec, []
    by_dataset: dict[str, dict[str, TableLine]] = {}
    for section in table.sections:
        lines = {line.result.row.name: line for line in section.lines if line.result.splits}
        by_dataset.setdefault(section.spec.dataset.name, {}).update(lines)
    for lines in by_dataset.values():
        if not (metric := _headline(table, list(lines.values()))):
            continue
        dataset, column = next(iter(lines.values())).result.row.dataset, spec.columns.index(metric)
        labels = {name: _quoted(line.label) for name, line in lines.items()}
        tests = {name: statistics.paired_tests(spec, dataset.name, name) for name in spec.metrics}
        sentences = [_lead([(labels[name], lines[name].cells[column]) for name in lines], metric)]
        made = {name: test for name, test in tests.pop(metric).items() if test.estimate}
        if spec.proposed and made:
            sentences.append(_headline_tests(made, metric, labels, labels[spec.proposed]))
            sentences += _other_columns(tests, labels)
            if any(test.splits == 1 for test in made.values()):
                sentences.append("One split cannot tell a better method from a luckier run.")
        elif len(lines) > 1:
            sentences.append("No paired test compares these scores.")
        if favoured := [labels[name] for name in lines if lines[name].result.scored_on_its_choice]:
            sentences.append(
                f"These eyes chose the settings or the view of {_listed(favoured)}, which makes "
                "those scores optimistic."
            )
        if dataset.generated and (dataset.generated.by_grade or dataset.generated.probe):
            sentences.append("The generated views may leak the grade, so this measures no grading.")
        outcomes.append(Outcome(dataset, " ".join(sentences)))
    return outcomes


def _headline(table: Table, lines: Sequence[TableLine]) -> str | None:
    """The metric to describe a table by, among those in which some row has a score."""
    scored = [
        name
        for column, name in enumerate(table.spec.columns)
        if name in table.spec.metrics and any(line.cells[column].mean is not None for line in lines)
    ]
    preferred = [name for best in _HEADLINES for name in scored if name.split("_views")[0] == best]
    return next(iter(preferred or scored), None)


def _lead(cells: Sequence[tuple[str, Cell]], metric: str) -> str:
    """Name the row that the table puts in bold, with its score and its lead over the next."""
    heading, sign = METRICS[metric].heading, -1 if METRICS[metric].lower_is_better else 1
    scored = [
        (label, cell, round(100 * cell.mean, 2)) for label, cell in cells if cell.mean is not None
    ]
    scored.sort(key=lambda row: (not row[1].best, -sign * row[2]))
    if len(tied := [label for label, cell, _ in scored if cell.best]) > 1:
        return f"{_listed(tied)} tie for the best {heading}, at {scored[0][2]:z.2f}."
    # A better score that is not bold comes from fewer folds, and so from other eyes.
    label, cell, score = scored[0]
    behind = [(other, gap) for other, _, theirs in scored if (gap := sign * (score - theirs)) > 0]
    text = f"{score:z.2f}" + f" ({cell.interval})" * bool(cell.interval)
    if not (cell.best and behind):
        return f"In {heading}, {label} scores {text}."
    second, gap = behind[0]
    return f"{label} leads in {heading} with {text}, and is {gap:.2f} ahead of {second}."


def _headline_tests(tests: Tests, metric: str, labels: Mapping[str, str], proposed: str) -> str:
    """Say which rows the tests tell from the proposed one, and which they do not."""
    gaps: dict[str, list[str]] = {_AHEAD: [], _BEHIND: []}
    for name, side in _told_apart(tests, metric).items():
        gaps[side].append(f"{labels[name]} (by {100 * abs(tests[name].difference):.2f})")
    told = ", and ".join(f"{side} {_listed(rows)}" for side, rows in gaps.items() if rows)
    close = [labels[name] for name, test in tests.items() if not test.sign]
    others = f"any of {len(close)} other rows" if close[_MOST_NAMED:] else _listed(close, "or")
    if not told:
        return f"Paired tests cannot tell {proposed} from {others}."
    return (
        f"Paired tests put {proposed} {told}{f', and cannot tell it from {others}' * bool(close)}."
    )


def _other_columns(tests: Mapping[str, Tests], labels: Mapping[str, str]) -> Iterator[str]:
    """Say what the tests find in the table's other columns, if they find anything."""
    found: dict[str, dict[str, list[str]]] = {_AHEAD: {}, _BEHIND: {}}
    for metric, column in tests.items():
        for name, side in _told_apart(column, metric).items():
            found[side].setdefault(name, []).append(METRICS[metric].heading)
    told = [
        f"{side} {_listed([f'{labels[name]} ({joined(rows[name])})' for name in rows])}"
        for side, rows in found.items()
        if rows
    ]
    if told:
        yield f"In other columns they put it {', and '.join(told)}."


def _told_apart(tests: Tests, metric: str) -> dict[str, str]:
    """For each row that differs significantly, whether the proposed one is ahead or behind."""
    better = -1 if METRICS[metric].lower_is_better else 1
    signs = {name: test.sign for name, test in tests.items() if test.sign}
    return {name: _AHEAD if sign == better else _BEHIND for name, sign in signs.items()}


def _quoted(label: str) -> str:
    """A label of several words goes in quotes, as it may hold commas or an "and" of its own."""
    return f"“{label}”" if " " in label else label


def _listed(labels: Sequence[str], conjunction: str = "and") -> str:
    """Join labels, as in "A, B and C". Many are only counted."""
    if labels[_MOST_NAMED:]:
        return f"{len(labels)} rows"
    return f" {conjunction} ".join(filter(None, [joined(labels[:-1]), *labels[-1:]]))
