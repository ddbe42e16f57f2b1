"""A verdict on each of a paper's claims, from the paired tests."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

from fundusgraph.metrics.uncertainty import LEVEL, holm
from fundusgraph.reporting.comparability import LEVELS, Match, compare, leaks
from fundusgraph.reporting.notes import joined
from fundusgraph.reporting.placing import ABSENT, Place, places
from fundusgraph.reporting.significance import Comparison, Statistics
from fundusgraph.study.plan import Study
from fundusgraph.study.published import Claim, Paper
from fundusgraph.study.rows import UNTRAINED
from fundusgraph.study.specs import DatasetSpec

SUPPORTED, UNSUPPORTED, UNDECIDED, NOT_RUN = "supported", "not supported", "undecided", "not run"
NO_EFFECT, TOO_FEW = "no effect of the published size", "too few eyes to say"
VERDICTS = (SUPPORTED, UNSUPPORTED, NO_EFFECT, TOO_FEW, UNDECIDED, NOT_RUN)
_SYNTHETIC = "synthetic data says nothing about real eyes"


@dataclass(frozen=True)
class Judgement:
    """`verdict` is None on synthetic data. It rests on `dataset`, and on `tests` by label.

    `published` has the paper's lead over each of those rivals, where it prints one.
    """

    claim: Claim
    verdict: str | None
    reason: str
    dataset: DatasetSpec | None = None
    match: Match | None = None
    tests: Mapping[str, Comparison] = field(default_factory=dict)
    published: Mapping[str, float] = field(default_factory=dict)


def judge(claim: Claim, paper: Paper, study: Study, statistics: Statistics) -> Judgement:
    if claim.figure:
        return _from_figure(claim, study)
    own = places(study, paper, claim.table)[claim.dataset]
    judgements = [_from_table(claim, paper, study, place, statistics) for place in own]
    tested = [it for it in judgements if it.match]
    sound = [it for it in tested if it.dataset and not leaks(it.dataset, paper)]
    if sound and len(sound) < len(tested):
        return replace(sound[0], reason=f"{sound[0].reason}; views that may leak are left aside")
    synthetic = [it for it in judgements if it.verdict is None]
    return next(chain(sound, tested, synthetic, judgements), Judgement(claim, NOT_RUN, ABSENT))


def _from_figure(claim: Claim, study: Study) -> Judgement:
    figure = study.figures.get(claim.figure)
    if not figure or not any(row.runs for row in figure.rows):
        return Judgement(
            claim, NOT_RUN, figure.rows[0].not_run if figure and figure.rows else ABSENT
        )
    if figure.dataset.synthetic:
        return Judgement(claim, None, _SYNTHETIC, figure.dataset)
    reason = "no paired test bears on it, so judge it from the figure"
    return Judgement(claim, UNDECIDED, reason, figure.dataset)


def _from_table(
    claim: Claim, paper: Paper, study: Study, place: Place, statistics: Statistics
) -> Judgement:
    table, rows = study.tables[claim.table], place.rows
    proposed = rows.get(paper.proposed) if table.proposed == paper.proposed else None
    if not (proposed and proposed.runs):
        untested = f"the table does not test {paper.name} against its other rows"
        return Judgement(claim, NOT_RUN, proposed.not_run if proposed else untested)
    tests = statistics.comparisons(table, place.dataset.name, claim.metric)
    listed = [name for name in claim.rivals if name in rows]
    rivals = claim.rivals if listed else [name for name in claim.stand_ins if name in rows]
    tested = [name for name in rivals if name in rows and rows[name].runs]
    if not tested:
        reasons = dict.fromkeys(rows[name].not_run for name in rivals if name in rows)
        return Judgement(claim, NOT_RUN, joined(reasons) or f"its rivals are {ABSENT}")
    if place.dataset.synthetic:
        return Judgement(claim, None, _SYNTHETIC, place.dataset)

    data = paper.datasets[claim.dataset]
    names = [proposed.name, *tested]
    matches = {rows[n].label: compare(paper, data, n, statistics.result(rows[n])) for n in names}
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
    verdict, reason = _weigh(found, published, lacking, [rows[name].label for name in unfair])
    if any(it.splits == 1 for it in found.values()):
        verdict = UNDECIDED
        reason += "; but one split cannot tell a better method from a luckier run"
    if leaks(place.dataset, paper):
        verdict, reason = UNDECIDED, "the generated views may carry the true grade"
    match = _common(matches).differing(more)
    return Judgement(claim, verdict, reason, place.dataset, match, found, published)


def _weigh(
    tests: Mapping[str, Comparison],
    published: Mapping[str, float],
    lacking: Sequence[str],
    unfair: Sequence[str],
) -> tuple[str, str]:
    """The claim is that the proposed row beats every rival, so one that is better refutes it."""
    if better := [label for label, it in tests.items() if it.sign < 0]:
        return UNSUPPORTED, f"behind {joined(better)}"
    close = [label for label, it in tests.items() if it.estimate and not it.sign]
    untested = [*lacking, *(label for label, it in tests.items() if not it.estimate)]
    ahead = [label for label, it in tests.items() if it.sign > 0]
    smaller = _smaller_than_published(tests, published)
    reasons = {
        "ahead of": ahead,
        "no difference shown from": close,
        "any lead is smaller than the published one over": smaller,
        "no test against": untested,
        "no fair test, for lack of its pretrained weights, against": unfair,
    }
    reason = "; ".join(f"{words} {joined(own)}" for words, own in reasons.items() if own)
    if any(label in smaller for label in close):
        return NO_EFFECT, reason
    if any(label in published for label in close):
        return TOO_FEW, reason
    return (UNDECIDED if close or untested or unfair else SUPPORTED), reason


def _smaller_than_published(
    tests: Mapping[str, Comparison], published: Mapping[str, float]
) -> list[str]:
    """With Holm's correction, as any one rival decides. For a single one, it is the interval."""
    adjusted = holm(
        {
            label: test.estimate.p_against(published[label])
            for label, test in tests.items()
            if test.estimate and label in published
        }
    )
    below = (label for label in published if tests[label].difference < published[label])
    return [label for label in below if adjusted.get(label, 1) <= LEVEL]


def _common(matches: Mapping[str, Match]) -> Match:
    """The lowest level of the rows. A difference names its rows, unless it holds for all."""
    rows: dict[str, list[str]] = {}
    for label, match in matches.items():
        for difference in match.differences:
            rows.setdefault(difference, []).append(label)
    differences = (
        text if len(own) == len(matches) else f"{text} ({joined(own)})"
        for text, own in rows.items()
    )
    return Match(max((it.level for it in matches.values()), key=LEVELS.index), tuple(differences))
