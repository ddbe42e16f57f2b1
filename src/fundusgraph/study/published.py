"""What the papers print and claim, as config/published/ holds it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from fundusgraph.core.errors import ConfigError
from fundusgraph.study.dataset_specs import DatasetSpec
from fundusgraph.study.documents import check, lookup, read_yaml, workflow_root
from fundusgraph.study.split_protocol import SplitProtocol

T = TypeVar("T")


@dataclass(frozen=True)
class PublishedDataset:
    """A dataset as a paper uses it.

    `protocol` is None if the paper names no split. `kind` is fundus, generated or other.
    """

    name: str
    title: str
    protocol: SplitProtocol | None = None
    test_eyes: int | None = None
    comparable: bool = True
    kind: str = "fundus"

    def matches(self, dataset: DatasetSpec) -> bool:
        """Whether a study's dataset is this one."""
        return self.name == dataset.name or (self.name == dataset.reader and not dataset.generated)


@dataclass(frozen=True)
class PublishedMethod:
    """A method's settings, as far as the paper gives them.

    `backbone` is how the network's name begins. With `best_of`, it is whichever of those methods
    scores highest. `differences` are the ways in which ours departs from it under any settings.
    """

    label: str
    size: int
    backbone: str = ""
    recipe: Mapping[str, Any] = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=dict)
    segmenters: Mapping[str, Any] = field(default_factory=dict)
    best_of: tuple[str, ...] = ()
    differences: tuple[str, ...] = ()


@dataclass(frozen=True)
class Note:
    """A remark on printed scores that do not add up, or that are `derived` from the text.

    It applies to all datasets, rows or columns unless it names some.
    """

    text: str
    derived: bool = False
    dataset: str | None = None
    rows: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()

    def concerns(self, dataset: str, row: str, column: str) -> bool:
        """Whether the note applies to this cell."""
        return (
            self.dataset in (None, dataset)
            and row in (self.rows or [row])
            and column in (self.columns or [column])
        )


@dataclass(frozen=True)
class PublishedTable:
    """A table of a paper. `printed` has a score for each column, by dataset and method.

    `readings` gives the metrics that a column may mean, where the paper leaves it in doubt.
    """

    title: str
    columns: tuple[str, ...]
    printed: Mapping[str, Mapping[str, list[float | None]]]
    readings: Mapping[str, list[str]] = field(default_factory=dict)
    notes: tuple[Note, ...] = ()


@dataclass(frozen=True)
class PublishedFigure:
    """A figure of a paper, with the values that are `printed` in it."""

    title: str
    kind: str
    dataset: str
    row: str
    printed: Mapping[str, float]
    readings: Mapping[str, list[str]] = field(default_factory=dict)
    lesions: str = "segmented"


@dataclass(frozen=True)
class Claim:
    """A paper's claim: that its method beats each of `rivals`, or what its `figure` shows.

    `stand_ins` take the rivals' place in a study that has none of them.
    """

    text: str
    figure: str = ""
    table: str = ""
    dataset: str = ""
    metric: str = ""
    rivals: tuple[str, ...] = ()
    stand_ins: tuple[str, ...] = ()


@dataclass(frozen=True)
class Paper:
    """What a paper prints and claims.

    `proposed` is its own method, and `splits` the number of splits that its scores are the mean of.
    """

    name: str
    title: str
    proposed: str
    splits: int
    datasets: Mapping[str, PublishedDataset]
    methods: Mapping[str, PublishedMethod]
    tables: Mapping[str, PublishedTable]
    figures: Mapping[str, PublishedFigure]
    claims: Mapping[str, Claim]

    def lead(self, claim: Claim, rival: str) -> float | None:
        """Return the proposed method's printed lead over a rival, as a fraction, or None.

        A stand-in, or a rival without a score, gets the smallest lead over the claim's rivals.
        """
        table = self.tables[claim.table]
        if claim.metric not in table.columns:
            return None
        column, rows = table.columns.index(claim.metric), table.printed[claim.dataset].items()
        printed = {name: value for name, row in rows if (value := row[column]) is not None}
        rivals = [
            value
            for name, value in printed.items()
            if {name, *self.methods[name].best_of}.intersection(claim.rivals)
        ]
        theirs = printed.get(rival, max(rivals, default=None))
        if theirs is None or printed.get(self.proposed, theirs) <= theirs:
            return None
        return (printed[self.proposed] - theirs) / 100


def published_files(config_dir: Path | None = None) -> list[Path]:
    """List the papers' files: those of `config_dir`, and shipped ones of other names."""
    folders = (root / "published" for root in (workflow_root() / "config", config_dir) if root)
    found = {path.name: path for folder in folders for path in sorted(folder.glob("*.yaml"))}
    return list(found.values())


def load_paper(path: Path) -> Paper:
    """Read and check a paper's file."""
    document = read_yaml(path)
    check(document, "paper", path, "published")

    def entries(key: str) -> list[tuple[str, dict[str, Any]]]:
        return list(document.get(key, {}).items())

    paper = Paper(
        name=document["name"],
        title=document["title"],
        proposed=document["proposed"],
        splits=document["splits"],
        datasets={name: _dataset(name, **entry) for name, entry in entries("datasets")},
        methods={
            name: _built(PublishedMethod, {"size": document["size"], **entry})
            for name, entry in entries("methods")
        },
        tables={
            name: _built(
                PublishedTable,
                {**entry, "notes": [_built(Note, n) for n in entry.get("notes", ())]},
            )
            for name, entry in entries("tables")
        },
        figures={name: _built(PublishedFigure, entry) for name, entry in entries("figures")},
        claims={name: _built(Claim, entry) for name, entry in entries("claims")},
    )
    _require_known_names(paper, path)
    return paper


def _built(kind: type[T], entry: Mapping[str, Any]) -> T:
    """Build a dataclass from a config entry, with its lists as tuples."""
    return kind(
        **{key: tuple(value) if isinstance(value, list) else value for key, value in entry.items()}
    )


def _dataset(name: str, split: Mapping[str, Any] | None = None, **entry: Any) -> PublishedDataset:
    unsaid = {"train_on": (), "validation_fraction": 0}
    protocol = _built(SplitProtocol, {**unsaid, **split}) if split else None
    return PublishedDataset(name, protocol=protocol, **entry)


def _require_known_names(paper: Paper, path: Path) -> None:
    lookup(paper.methods, paper.proposed, "method", f"{path}, 'proposed'")
    for name, method in paper.methods.items():
        for row in method.best_of:
            lookup(paper.methods, row, "method", f"{path}, method '{name}'")
    for name, table in paper.tables.items():
        _require_whole_table(paper, table, f"{path}, table '{name}'")
    for name, figure in paper.figures.items():
        lookup(paper.datasets, figure.dataset, "dataset", f"{path}, figure '{name}'")
        lookup(paper.methods, figure.row, "method", f"{path}, figure '{name}'")
    for name, claim in paper.claims.items():
        if not claim.figure:
            place = f"{path}, claim '{name}'"
            printed = lookup(paper.tables, claim.table, "table", place).printed
            lookup(printed, claim.dataset, "dataset", place)
            for row in claim.rivals:
                lookup(paper.methods, row, "method", place)


def _require_whole_table(paper: Paper, table: PublishedTable, place: str) -> None:
    for dataset, rows in table.printed.items():
        lookup(paper.datasets, dataset, "dataset", place)
        for row, scores in rows.items():
            lookup(paper.methods, row, "method", place)
            if len(scores) != len(table.columns):
                raise ConfigError(
                    f"{place}: '{row}' has {len(scores)} figures for {len(table.columns)} "
                    "columns. Write null where the paper prints none."
                )
    cells = [
        (dataset, row, column)
        for dataset, rows in table.printed.items()
        for row in rows
        for column in table.columns
    ]
    for note in table.notes:
        if not any(note.concerns(*cell) for cell in cells):
            raise ConfigError(
                f"{place}: the note '{note.text}' concerns no figure. Correct its dataset, rows "
                "or columns."
            )
