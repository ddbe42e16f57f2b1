"""The verdict on each of a paper's claims, from the paired tests."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

from fundusgraph.metrics.intervals import LEVEL, holm
from fundusgraph.reporting.comparability import (
    LEVELS,
    NOT_IN_STUDY,
    Comparability,
    DatasetRows,
    assess_comparability,
    match_datasets,
    may_leak_grade,
)
from fundusgraph.reporting.notes import joined
from fundusgraph.reporting.significance import PairedTest, Statistics
from fundusgraph.study.dataset_specs import DatasetSpec
from fundusgraph.study.plan import Study
from fundusgraph.study.published import Claim, Paper
from fundusgraph.study.rows import UNTRAINED

SUPPORTED, UNSUPPORTED, UNDECIDED, NOT_RUN = "supported", "not supported", "undecided", "not run"
NO_EFFECT, TOO_FEW = "no effect of the published size", "too few eyes to say"
VERDICTS = (SUPPORTED, UNSUPPORTED, NO_EFFECT, TOO_FEW, UNDECIDED, NOT_RUN)
_SYNTHETIC = "synthetic data says nothing about real eyes"


@dataclass(frozen=True)
class ClaimResult:
    """The verdict on one claim, and what it rests on.

    Attributes:
        verdict: One of `VERDICTS`, or None on synthetic data.
        dataset: The dataset that the claim was tested on.
        comparability: How our experiment differs from the paper's, if the claim was tested.
        tests: The paired test against each rival, by the rival's label.
        published: The paper's lead over each of those rivals, where it prints one.
    """

    claim: Claim
    verdict: str | None
    reason: str
    dataset: DatasetSpec | None = None
    comparability: Comparability | None = None
    tests: Mapping[str, PairedTest] = field(default_factory=dict)
    published: Mapping[str, float] = field(default_factory=dict)


def judge_claim(claim: Claim, paper: Paper, study: Study, statistics: Statistics) -> ClaimResult:
    """Judge a claim on the first dataset that tests it, preferring those that cannot leak."""
    if claim.figure:
        return _judge_figure_claim(claim, study)
    datasets = match_datasets(study, paper, claim.table)[claim.dataset]
    results = [_judge_table_claim(claim, paper, study, ours, statistics) for ours in datasets]
    tested = [result for result in results if result.comparability]
    sound = [
        result for result in tested if result.dataset and not may_leak_grade(result.dataset, paper)
    ]
    if sound and len(sound) < len(tested):
        return replace(sound[0], reason=f"{sound[0].reason}; views that may leak are left aside")
    synthetic = [result for result in results if result.verdict is None]
    return next(chain(sound, tested, synthetic, results), ClaimResult(claim, NOT_RUN, NOT_IN_STUDY))


def _judge_figure_claim(claim: Claim, study: Study) -> ClaimResult:
    figure = study.figures.get(claim.figure)
    if not figure or not any(row.runs for row in figure.rows):
        reason = figure.rows[0].not_run if figure and figure.rows else NOT_IN_STUDY
        return ClaimResult(claim, NOT_RUN, reason)
    if figure.dataset.synthetic:
        return ClaimResult(claim, None, _SYNTHETIC, figure.dataset)
    reason = "no paired test bears on it, so judge it from the figure"
    return ClaimResult(claim, UNDECIDED, reason, figure.dataset)


def _judge_table_claim(
    claim: Claim, paper: Paper, study: Study, ours: DatasetRows, statistics: Statistics
) -> ClaimResult:
    table, rows = study.tables[claim.table], ours.rows
    proposed = rows.get(paper.proposed) if table.proposed == paper.proposed else None
    if not (proposed and proposed.runs):
        untested = f"the table does not test {paper.name} against its other rows"
        return ClaimResult(claim, NOT_RUN, proposed.not_run if proposed else untested)
    tests = statistics.paired_tests(table, ours.dataset.name, claim.metric)
    listed = [name for name in claim.rivals if name in rows]
    rivals = claim.rivals if listed else [name for name in claim.stand_ins if name in rows]
    tested = [name for name in rivals if name in rows and rows[name].runs]
    if not tested:
        reasons = dict.fromkeys(rows[name].not_run for name in rivals if name in rows)
        return ClaimResult(claim, NOT_RUN, joined(reasons) or f"its rivals are {NOT_IN_STUDY}")
    if ours.dataset.synthetic:
        return ClaimResult(claim, None, _SYNTHETIC, ours.dataset)

    data = paper.datasets[claim.dataset]
    names = [proposed.name, *tested]
    by_label = {
        rows[name].label: assess_comparability(paper, data, name, statistics.result(rows[name]))
        for name in names
    }
    labels = joined(rows[name].label for name in tested)
    more = [] if listed else [f"{labels} in place of the paper's rivals"]
    unfair = [name for name in tested if UNTRAINED in rows[name].departures]
    fair = [name for name in tested if name in tests and name not in unfair]
    found = {rows[name].label: tests[name] for name in fair}
    published = {rows[name].label: lead for name in fair if (lead := paper.lead(claim, name))}
    lacking = [
        rows[name].label if name in rows else paper.methods[name].label
        for name in rivals
        if name not in tests and name not in unfair
    ]
    verdict, reason = _verdict(found, published, lacking, [rows[name].label for name in unfair])
    if any(test.splits == 1 for test in found.values()):
        verdict = UNDECIDED
        reason += "; but one split cannot tell a better method from a luckier run"
    if may_leak_grade(ours.dataset, paper):
        verdict, reason = UNDECIDED, "the generated views may carry the true grade"
    comparability = _combined_comparability(by_label).with_differences(more)
    return ClaimResult(claim, verdict, reason, ours.dataset, comparability, found, published)


def _verdict(
    tests: Mapping[str, PairedTest],
    published: Mapping[str, float],
    lacking: Sequence[str],
    unfair: Sequence[str],
) -> tuple[str, str]:
    """The verdict and its reason. The claim is to beat every rival, so a better one refutes it.

    `lacking` are the rivals that were not run, and `unfair` those without their pretrained weights.
    """
    if better := [label for label, test in tests.items() if test.sign < 0]:
        return UNSUPPORTED, f"behind {joined(better)}"
    close = [label for label, test in tests.items() if test.estimate and not test.sign]
    untested = [*lacking, *(label for label, test in tests.items() if not test.estimate)]
    ahead = [label for label, test in tests.items() if test.sign > 0]
    smaller = _smaller_than_published(tests, published)
    reasons = {
        "ahead of": ahead,
        "no difference shown from": close,
        "any lead is smaller than the published one over": smaller,
        "no test against": untested,
        "no fair test, for lack of its pretrained weights, against": unfair,
    }
    reason = "; ".join(f"{words} {joined(labels)}" for words, labels in reasons.items() if labels)
    if any(label in smaller for label in close):
        return NO_EFFECT, reason
    if any(label in published for label in close):
        return TOO_FEW, reason
    return (UNDECIDED if close or untested or unfair else SUPPORTED), reason


def _smaller_than_published(
    tests: Mapping[str, PairedTest], published: Mapping[str, float]
) -> list[str]:
    """The rivals over which our lead is significantly smaller than the published one.

    Holm's correction applies, because any one rival decides the claim.
    """
    adjusted = holm(
        {
            label: test.estimate.p_against(published[label])
            for label, test in tests.items()
            if test.estimate and label in published
        }
    )
    below = (label for label in published if tests[label].difference < published[label])
    return [label for label in below if adjusted.get(label, 1) <= LEVEL]


def _combined_comparability(by_label: Mapping[str, Comparability]) -> Comparability:
    """The lowest level of several rows. A difference names its rows, unless it holds for all."""
    rows: dict[str, list[str]] = {}
    for label, comparability in by_label.items():
        for difference in comparability.differences:
            rows.setdefault(difference, []).append(label)
    differences = (
        text if len(labels) == len(by_label) else f"{text} ({joined(labels)})"
        for text, labels in rows.items()
    )
    level = max((comparability.level for comparability in by_label.values()), key=LEVELS.index)
    return Comparability(level, tuple(differences))
