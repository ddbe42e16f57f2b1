"""Sorting eyes into groups by columns of the user's table, such as the camera or the site."""

from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise

from fundusgraph.core.errors import ConfigError, DataError, suggest
from fundusgraph.data.labels.grouping import natural_order
from fundusgraph.data.spreadsheet import Sheet, column_key, parse_number
from fundusgraph.grading.cases import GradingInputs

MAX_GROUPS = 50
BLANK, MIXED = "(not given)", "(several values)"

_BLANKS = ("", "na", "n/a", "#n/a", "nan", "null", "-", "?")

# For each column, the ids of the eyes in each of its groups.
Groupings = Mapping[str, Mapping[str, Sequence[str]]]


def read_groupings(inputs: GradingInputs, columns: Iterable[str]) -> Groupings:
    """Group the labelled eyes by each column. One written as "age:50,65" is cut into bands."""
    labelled = [case for case in inputs.cases if case.label is not None]
    groupings = {}
    for column in columns:
        if not (sheet := inputs.sheet):
            raise ConfigError(
                f"--by {column} names a column, and the input is no table. List the photographs, "
                "their grades and that column in a table."
            )
        if not labelled:
            raise ConfigError(
                f"{sheet.path} has no true grades that can be scored by '{column}'. Name their "
                "column with --column grade=NAME, or their scale with --grades."
            )
        name, cuts = _parse(column, sheet, inputs.id_columns)
        if name in groupings:
            raise ConfigError(f"--by names '{name}' twice. Name each column once.")
        cells = dict(sheet.records(column_key(name)))
        texts = {line: _tidy(cells[line][0]) for case in labelled for line in case.lines}
        values, order = _banded(texts, cuts, sheet, name) if cuts else _spelt_alike(texts)
        groups: dict[str, list[str]] = {value: [] for value in (*order, MIXED, BLANK)}
        for case in labelled:
            # A cell that was merged over an eye's rows is blank in all but the first.
            first, *others = {values[line] for line in case.lines if line in values} or {BLANK}
            groups[MIXED if others else first].append(case.id)
        if len(order) > MAX_GROUPS:
            raise ConfigError(
                f"{sheet.path} has {len(order):,} values of '{name}', and the limit is "
                f"{MAX_GROUPS}. Cut numbers into bands, as in --by age:50,65, or add a column "
                "with fewer values."
            )
        groupings[name] = {value: ids for value, ids in groups.items() if ids}
    return groupings


def _parse(column: str, sheet: Sheet, id_columns: Sequence[str]) -> tuple[str, list[float]]:
    """Split an argument of --by into the name of a column that may be shown, and any cuts."""
    name, cuts = column, []
    if ":" in column and column_key(column) not in sheet.columns:
        name, _, listed = column.rpartition(":")
        numbers = [parse_number(text.strip()) for text in listed.split(",")]
        if None in numbers:
            raise ConfigError(f"--by {column} has cuts that are no numbers. Write as in age:50,65.")
        cuts = sorted({number for number in numbers if number is not None})
    if not (key := column_key(name)) or key not in sheet.columns:
        hint = suggest(name, filter(None, sheet.columns))
        raise ConfigError(f"{sheet.path} has no column '{name}' for --by. {hint}")
    if key in id_columns:
        raise ConfigError(
            f"--by {name} would put the ids of patients or photographs into a report that is made "
            "to be passed on. Choose another column. Each eye's result is in grades.csv."
        )
    return name, cuts


def _tidy(cell: str) -> str:
    """Return a cell's text with single spaces, or an empty string if it stands for no value."""
    # Invisible characters come along with pasted text, and would split a group in two.
    text = "".join(filter(str.isprintable, " ".join(cell.removeprefix("'").split()))).strip()
    return "" if text.casefold() in _BLANKS else text


def _spelt_alike(texts: Mapping[int, str]) -> tuple[dict[int, str], list[str]]:
    """Return each filled line's group, and all groups in order. "Male" and "male" are one."""
    spelt: dict[str, str] = {}
    values = {line: spelt.setdefault(text.casefold(), text) for line, text in texts.items() if text}
    return values, [spelt[key] for key in sorted(spelt, key=natural_order)]


def _banded(
    texts: Mapping[int, str], cuts: Sequence[float], sheet: Sheet, name: str
) -> tuple[dict[int, str], list[str]]:
    """Return each filled line's band, and all bands in order. A cut begins a band."""
    between = (f"{low:g} to under {high:g}" for low, high in pairwise(cuts))
    bands = [f"under {cuts[0]:g}", *between, f"{cuts[-1]:g} or more"]
    values = {}
    for line, text in texts.items():
        if (number := parse_number(text)) is not None:
            values[line] = bands[bisect_right(cuts, number)]
        elif text:
            raise DataError(
                f"{sheet.path}, line {line}: the {name} {text!r} is no number, so it lies in no "
                "band. Correct it, or leave it blank."
            )
    return values, bands
