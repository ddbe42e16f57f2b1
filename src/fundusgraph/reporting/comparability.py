"""How a row's runs differ from those behind a paper's figure."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from fundusgraph.metrics.folds import OUT_OF_FOLD
from fundusgraph.reporting.notes import joined
from fundusgraph.reporting.results import RowResult
from fundusgraph.study.published import Paper, PublishedDataset, PublishedMethod
from fundusgraph.study.rows import UNTRAINED
from fundusgraph.study.specs import DatasetSpec, SplitProtocol

COMPARABLE, ROUGHLY, INCOMPARABLE = LEVELS = "comparable", "roughly comparable", "not comparable"
_RECIPE = {
    "optimiser": "optimiser",
    "learning_rate": "learning rate",
    "batch_size": "batch size",
    "epochs": "epochs:",
}


@dataclass(frozen=True)
class Match:
    level: str
    differences: tuple[str, ...] = ()

    def differing(self, more: Sequence[str]) -> "Match":
        level = ROUGHLY if more and self.level == COMPARABLE else self.level
        return Match(level, tuple(dict.fromkeys([*self.differences, *more])))


def compare(paper: Paper, data: PublishedDataset, method: str, result: RowResult) -> Match:
    """`method` is the printed row that `result`, which must have been run, is set beside."""
    dataset = result.row.dataset
    if dataset.synthetic:
        return Match(INCOMPARABLE, ("synthetic data",))
    if data.matches(dataset):
        match = Match(COMPARABLE if data.comparable else INCOMPARABLE)
        match = match.differing([*_data_differences(data, result)])
    else:
        match = Match(INCOMPARABLE, (f"{dataset.title}, not {data.title}",))
    found = [*result.row.departures, result.row.caveat, dataset.caveat]
    if result.folds:
        found.append(f"{OUT_OF_FOLD}, on {len(result.splits)} of {result.folds} folds")
    elif (splits := len(result.splits)) < paper.splits:
        found.append(f"the mean of {splits} of the paper's {paper.splits} splits")
    if method in paper.methods and result.first.run.has_model:
        found += _method_differences(paper.methods[method], result)
    return match.differing([text.removesuffix(".") for text in found if text])


def kind_of(dataset: DatasetSpec, paper: Paper) -> str:
    """As `PublishedDataset.kind`. A user's copy of generated views is known only by its name."""
    if dataset.generated:
        return "generated"
    named = (it.kind for it in paper.datasets.values() if it.matches(dataset))
    return next(named, "fundus" if dataset.fundus else "other")


def leaks(dataset: DatasetSpec, paper: Paper) -> bool:
    """Whether a model can score on it without grading."""
    made = dataset.generated
    return (made.by_grade or made.probe) if made else kind_of(dataset, paper) == "generated"


def _data_differences(data: PublishedDataset, result: RowResult) -> Iterator[str]:
    dataset = result.row.dataset
    if dataset.table:
        yield "labels from a table of the user's"
    if made := dataset.generated:
        yield "views of our own generation" + ", which reads no grade" * (not made.by_grade)
    eyes = {len(test.ids) for test in result.tests(result.splits)}
    if data.test_eyes and eyes != {data.test_eyes}:
        yield f"{joined(f'{it:,}' for it in sorted(eyes))} test eyes, not {data.test_eyes:,}"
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
    if result.row.dataset.masks or not networks or any(it.weights for it in networks):
        yield "segmenters or masks that the study did not make"
    if sizes := sorted({it.recipe.preparation.size for it in networks if not it.weights} - {size}):
        yield f"segmenters at {joined(sizes)} px, not {size}"
    # An optional dataset teaches only where it is on disk, which the record alone tells.
    said = result.first.predictions.record.get("findings", {}).get("sources", {}).get("lesions", "")
    if unseen := [title for title in method.segmenters["datasets"] if title not in said]:
        yield f"the lesion segmenter did not learn from {joined(unseen)}"
