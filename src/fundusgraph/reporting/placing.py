"""Which of a study's rows stand in the place of a paper's."""

from dataclasses import dataclass

from fundusgraph.reporting.comparability import kind_of
from fundusgraph.study.plan import Row, Study
from fundusgraph.study.published import Paper
from fundusgraph.study.specs import DatasetSpec

ABSENT = "not in this study"


@dataclass(frozen=True)
class Place:
    """A table's rows on one dataset, by name."""

    dataset: DatasetSpec
    rows: dict[str, Row]

    @property
    def run(self) -> bool:
        return any(row.runs for row in self.rows.values())


def places(study: Study, paper: Paper, table: str) -> dict[str, list[Place]]:
    """For each dataset of the paper's table, those of our table that can answer for it.

    Its own comes first. Any other answers for a single one of its kind, so that one experiment
    is never counted as several: the first that has nothing run yet, or else the first.
    """
    ours: dict[str, Place] = {}
    for row in study.tables[table].all_rows if table in study.tables else ():
        ours.setdefault(row.dataset.name, Place(row.dataset, {})).rows[row.name] = row
    printed = [paper.datasets[name] for name in paper.tables[table].printed]
    found = {
        data.name: [ours.pop(name) for name, it in [*ours.items()] if data.matches(it.dataset)]
        for data in printed
    }
    for place in ours.values():
        if alike := [found[it.name] for it in printed if it.kind == kind_of(place.dataset, paper)]:
            next((own for own in alike if not any(it.run for it in own)), alike[0]).append(place)
    return found
