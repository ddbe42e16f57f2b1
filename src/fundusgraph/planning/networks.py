"""The work that a study has left: its tasks, and the distinct networks that they run."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from fundusgraph.core.formats import FINDINGS, GENERATOR, MODEL, SEGMENTER, Record
from fundusgraph.planning.copies import Copies
from fundusgraph.planning.counts import DatasetCounts
from fundusgraph.study.dataset_specs import GeneratorSet
from fundusgraph.study.measurements import Measurable, job_kind, network_id
from fundusgraph.study.plan import Study, runs_of
from fundusgraph.study.specs import FindingsSpec, RunSpec, SegmenterSpec


@dataclass(frozen=True)
class Work:
    """The eyes or pictures to train on or generate, over all epochs, and those to predict.

    `items` is None if a dataset's size is unknown.
    """

    items: int | None = 0
    predicted: int = 0

    def __add__(self, other: "Work") -> "Work":
        items = None if self.items is None or other.items is None else self.items + other.items
        return Work(items, self.predicted + other.predicted)

    def __bool__(self) -> bool:
        return self != Work()

    def hours(self, measurement: Record) -> float | None:
        """The hours that it takes at a measured pace, or None if pace or size is unknown."""
        if not self:
            return 0.0
        if self.items is None or "seconds" not in measurement:
            return None
        # Earlier releases measured no prediction, which is never slower than training.
        predicting = measurement[
            "predict_seconds" if "predict_seconds" in measurement else "seconds"
        ]
        return (self.items * measurement["seconds"] + self.predicted * predicting) / 3600


@dataclass(frozen=True)
class Network:
    """A network's remaining work. `kind` is grader, segmenter, tuning or sampling.

    `spec` is one use of the network. `unfinished` counts the sets of weights left to store. `jobs`
    has the work of one job of each kind, whether that is done or not.
    """

    id: str
    label: str
    spec: RunSpec | SegmenterSpec | GeneratorSet
    work: Work
    unfinished: int = 0
    jobs: Mapping[str, Work] = field(default_factory=dict)

    @property
    def kind(self) -> str:
        return self.id.partition("-")[0]

    @property
    def items(self) -> int | None:
        return self.work.items


def tasks_of(study: Study, counts: DatasetCounts) -> dict[str, Network]:
    """Each use of a network, by the id of the run, segmenter, generator or shard that it makes.

    A segmenter's pass over a dataset is a task too, named by `segmenting_id`.
    """
    copies, kinds = Copies(study, counts), (_segmenters, _generators, _graders)
    return dict(task for tasks in kinds for task in tasks(study, counts, copies))


def segmenting_id(findings: FindingsSpec, segmenter: SegmenterSpec) -> str:
    """The id of the task in which one segmenter looks at all photographs of a dataset."""
    return f"{findings.id}/{segmenter.id}"


def networks_of(study: Study, counts: DatasetCounts) -> list[Network]:
    """List the study's networks. Runs that differ only in their split or view share one."""
    return merged(tasks_of(study, counts).values())


def merged(tasks: Iterable[Network]) -> list[Network]:
    """Add up the tasks of each network."""
    found: dict[str, Network] = {}
    for task in tasks:
        if before := found.get(task.id):
            work, unfinished = before.work + task.work, before.unfinished + task.unfinished
            task = replace(
                before, work=work, unfinished=unfinished, jobs={**before.jobs, **task.jobs}
            )
        found[task.id] = task
    return list(found.values())


def _graders(study: Study, counts: DatasetCounts, copies: Copies) -> Iterator[tuple[str, Network]]:
    owners = {name: row for row in reversed(study.rows) for name in runs_of([row], candidates=True)}
    for name, run in study.trained.items():
        views, epochs = len(run.views), run.recipe.epochs
        label = f"{owners[name].label}, {run.recipe.preparation.size} px"
        label += f", {views} views" * (views > 1)
        train, validation, test = counts.parts(run.dataset, run.split.protocol)
        # Validation follows each epoch, and the test set is graded with each number of views.
        work = Work(train * epochs or None, validation * (epochs + 1) + test * views)
        yield name, _task(copies, run, label, run, work, MODEL.path(study.layout.model(run)))


def _segmenters(
    study: Study, counts: DatasetCounts, copies: Copies
) -> Iterator[tuple[str, Network]]:
    tasks = {}
    for name, spec in study.segmenters.items():
        # Only some photographs have masks, so this is an upper bound.
        eyes = [counts.parts(use.dataset, use.protocol)[0] for use in study.training_sets(spec)]
        pictures = spec.method.samples or (sum(eyes) if all(eyes) else 0)
        label = f"The {spec.task} segmenter, {spec.recipe.preparation.size} px"
        work, done = Work(pictures * spec.recipe.epochs or None), study.layout.segmenter(spec)
        tasks[name] = _task(copies, spec, label, spec, work, SEGMENTER.path(done))
    yield from tasks.items()
    for findings in study.findings.values():
        if FINDINGS.path(study.layout.findings(findings)).exists():
            continue
        photographs = (counts.eyes(findings.dataset) or 0) * findings.dataset.views
        for spec in findings.segmenters.networks:
            if task := tasks.get(spec.id):
                passes = 2 if findings.segmenters.half_turn and spec.task == "lesions" else 1
                work = Work(0 if photographs else None, photographs * passes)
                yield segmenting_id(findings, spec), Network(task.id, task.label, spec, work)


def _generators(
    study: Study, counts: DatasetCounts, copies: Copies
) -> Iterator[tuple[str, Network]]:
    for name, spec in study.generators.items():
        made, done = spec.set, GENERATOR.path(study.layout.generator(spec))
        work = Work(made.tuning.steps * 2 * made.tuning.batch_size)
        yield name, _task(copies, spec, f"DreamBooth, {made.size} px", made, work, done)
    for name, shard in study.shards.items():
        made, views = shard.generated.set, len(shard.generated.views)
        eyes = counts.eyes(made.source.dataset)
        work = Work(eyes and round(eyes * views / made.sampling.shards))
        label, done = f"Generating views, {made.size} px", study.layout.shard(shard)
        yield name, replace(_task(copies, shard, label, made, work, done), unfinished=0)


def _task(
    copies: Copies,
    item: Measurable,
    label: str,
    spec: RunSpec | SegmenterSpec | GeneratorSet,
    work: Work,
    result: Path,
) -> Network:
    """The task that makes `result`. If that is copied from another study, it costs only disk."""
    done, jobs = result.exists(), {job_kind(item): work}
    left = Work() if done or result in copies else work
    return Network(network_id(item), label, spec, left, int(not done), jobs)
