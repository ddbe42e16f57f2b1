"""Matching a study's rows to a paper's, and listing how the two experiments differ."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from fundusgraph.metrics.folds import OUT_OF_FOLD
from fundusgraph.reporting.notes import joined
from fundusgraph.reporting.results import RowResult
from fundusgraph.study.dataset_specs import DatasetSpec
from fundusgraph.study.plan import Row, Study
from fundusgraph.study.published import Paper, PublishedDataset, PublishedMethod
from fundusgraph.study.rows import UNTRAINED
from fundusgraph.study.split_protocol import SplitProtocol

COMPARABLE, ROUGHLY, INCOMPARABLE = LEVELS = "comparable", "roughly comparable", "not comparable"
NOT_IN_STUDY = "not in this study"
_RECIPE = {
    "optimiser": "optimiser",
    "learning_rate": "learning rate",
    "batch_size": "batch size",
    "epochs": "epochs:",
}


@dataclass(frozen=True)
class Comparability:
    """How comparable our score is with a published one: one of `LEVELS`, and the differences."""

    level: str
    differences: tuple[str, ...] = ()

    def with_differences(self, more: Sequence[str]) -> "Comparability":
        """A copy with these differences added. With any, the level is at most "roughly"."""
        level = ROUGHLY if more and self.level == COMPARABLE else self.level
        return Comparability(level, tuple(dict.fromkeys([*self.differences, *more])))


def assess_comparability(
    paper: Paper, data: PublishedDataset, method: str, result: RowResult
) -> Comparability:
    """Compare a row that has been run with the paper's experiment on `method` and `data`."""
    dataset = result.row.dataset
    if dataset.synthetic:
        return Comparability(INCOMPARABLE, ("synthetic data",))
    if data.matches(dataset):
        comparability = Comparability(COMPARABLE if data.comparable else INCOMPARABLE)
        comparability = comparability.with_differences([*_data_differences(data, result)])
    else:
        comparability = Comparability(INCOMPARABLE, (f"{dataset.title}, not {data.title}",))
    found = [*result.row.departures, result.row.caveat, dataset.caveat]
    if result.folds:
        found.append(f"{OUT_OF_FOLD}, on {len(result.splits)} of {result.folds} folds")
    elif (splits := len(result.splits)) < paper.splits:
        found.append(f"the mean of {splits} of the paper's {paper.splits} splits")
    if method in paper.methods and result.first.run.has_model:
        found += _method_differences(paper.methods[method], result)
    return comparability.with_differences([text.removesuffix(".") for text in found if text])


def _dataset_kind(dataset: DatasetSpec, paper: Paper) -> str:
    """The dataset's kind as the published files name it: `fundus`, `generated` or `other`.

    A user's copy of generated views is known only by its name.
    """
    if dataset.generated:
        return "generated"
    named = (published.kind for published in paper.datasets.values() if published.matches(dataset))
    return next(named, "fundus" if dataset.fundus else "other")


def may_leak_grade(dataset: DatasetSpec, paper: Paper) -> bool:
    """Whether the dataset's views were generated in a way that can give the grade away."""
    if generated := dataset.generated:
        return generated.by_grade or generated.probe
    return _dataset_kind(dataset, paper) == "generated"


def _data_differences(data: PublishedDataset, result: RowResult) -> Iterator[str]:
    dataset = result.row.dataset
    if dataset.table:
        yield "labels from a table of the user's"
    if generated := dataset.generated:
        yield "views of our own generation" + ", which reads no grade" * (not generated.by_grade)
    eyes = {len(test.ids) for test in result.tests(result.splits)}
    if data.test_eyes and eyes != {data.test_eyes}:
        yield f"{joined(f'{count:,}' for count in sorted(eyes))} test eyes, not {data.test_eyes:,}"
    if data.protocol:
        yield from _split_differences(result.first.run.split.protocol, data.protocol)
    else:
        yield "a split of our own, as the paper names none"
    if result.picks_view:
        yield "the view is chosen on validation data, not on the test set"


def _split_differences(ours: SplitProtocol, theirs: SplitProtocol) -> Iterator[str]:
    if ours.validated != theirs.validated:
        yield f"{'' if ours.validated else 'no '}validation data held out to choose the epoch"
    if set(ours.train_on) != set(theirs.train_on):
        yield f"trained on {_subsets(ours.train_on)}, not {_subsets(theirs.train_on)}"
    if _tested_on(ours) != _tested_on(theirs):
        yield f"tested on {_tested_on(ours)}, not {_tested_on(theirs)}"
    if ours.train_fraction != theirs.train_fraction:
        yield f"{ours.train_fraction:.0%} of the training set used, not {theirs.train_fraction:.0%}"
    if ours.by != theirs.by:
        yield f"split by {ours.by}, not by {theirs.by}"


def _tested_on(protocol: SplitProtocol) -> str:
    if protocol.folds:
        return f"each of {protocol.folds} folds"
    drawn = protocol.train_on and not protocol.test_on
    return f"a drawn {protocol.test_fraction:.0%}" if drawn else _subsets(protocol.test_on)


def _subsets(names: Iterable[str]) -> str:
    return " and ".join(f"'{name}'" for name in sorted(names)) or "the table's own subset"


def _method_differences(method: PublishedMethod, result: RowResult) -> Iterator[str]:
    run = result.first.run
    recipe, backbone = run.recipe, run.recipe.backbone
    yield from method.differences
    if not backbone.name.startswith(method.backbone):
        yield f"backbone {backbone.name}, not {method.backbone}"
    if recipe.preparation.size != method.size:
        yield f"{recipe.preparation.size} px, not {method.size}"
    if not method.recipe:
        yield "the paper gives no recipe for the methods that it compares with"
        return
    if backbone.weights == "random":
        yield UNTRAINED
    elif file := backbone.weights_file:
        yield f"weights from {file.name}"
    for key, value in method.recipe.items():
        if (ours := getattr(recipe, key)) != value:
            yield f"{_RECIPE[key]} {ours}, not {value}"
    for key, value in method.settings.items():
        if (ours := run.model.settings.get(key, "unset")) != value:
            yield f"{key} {ours}, not {value}"
    if method.segmenters:
        yield from _segmenter_differences(method, result)


def _segmenter_differences(method: PublishedMethod, result: RowResult) -> Iterator[str]:
    findings, size = result.row.findings, method.segmenters["size"]
    networks = findings.segmenters.networks if findings else ()
    if result.row.dataset.masks or not networks or any(network.weights for network in networks):
        yield "segmenters or masks that the study did not make"
    trained = [network for network in networks if not network.weights]
    if sizes := sorted({network.recipe.preparation.size for network in trained} - {size}):
        yield f"segmenters at {joined(sizes)} px, not {size}"
    # An optional dataset is trained on only where it is on disk, which only the record tells.
    record = result.first.predictions.record
    sources = record.get("findings", {}).get("sources", {}).get("lesions", "")
    if unseen := [title for title in method.segmenters["datasets"] if title not in sources]:
        yield f"the lesion segmenter did not learn from {joined(unseen)}"


@dataclass(frozen=True)
class DatasetRows:
    """One dataset of our table, and the table's rows on it by name."""

    dataset: DatasetSpec
    rows: dict[str, Row]

    @property
    def run(self) -> bool:
        """Whether any of the rows has been run."""
        return any(row.runs for row in self.rows.values())


def match_datasets(study: Study, paper: Paper, table: str) -> dict[str, list[DatasetRows]]:
    """Map each dataset of a paper's table to the datasets of our table that stand in for it.

    The paper's dataset itself comes first. Any other stands in for only one of the same kind, so
    that one experiment is never counted twice: the first that has nothing run, or else the first.
    """
    ours: dict[str, DatasetRows] = {}
    for row in study.tables[table].all_rows if table in study.tables else ():
        ours.setdefault(row.dataset.name, DatasetRows(row.dataset, {})).rows[row.name] = row
    printed = [paper.datasets[name] for name in paper.tables[table].printed]
    found = {
        data.name: [ours.pop(name) for name in list(ours) if data.matches(ours[name].dataset)]
        for data in printed
    }
    for rows in ours.values():
        kind = _dataset_kind(rows.dataset, paper)
        if alike := [found[data.name] for data in printed if data.kind == kind]:
            unserved = (matched for matched in alike if not any(rows.run for rows in matched))
            next(unserved, alike[0]).append(rows)
    return found
