"""The distinct networks of a study, each with the work that it has left."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from fundusgraph.core.formats import GENERATOR, MODEL, SEGMENTER
from fundusgraph.core.hashing import short_digest
from fundusgraph.planning.census import Census
from fundusgraph.study.generation import GeneratorSet
from fundusgraph.study.plan import Study, runs_of
from fundusgraph.study.specs import RunSpec, SegmenterSpec


@dataclass(frozen=True)
class Network:
    """`kind` is grader, segmenter, tuning or sampling, and `spec` is one use of it.

    `items` are the eyes or pictures that it has yet to take, over all epochs, or None if a
    dataset's size is unknown. `unfinished` counts the sets of weights that it has yet to store.
    """

    id: str
    kind: str
    label: str
    spec: RunSpec | SegmenterSpec | GeneratorSet
    items: int | None
    unfinished: int


def networks_of(study: Study, census: Census) -> list[Network]:
    """Runs that differ only in their split or view share one."""
    found: dict[str, Network] = {}
    for use in (*_segmenters(study, census), *_generators(study, census), *_graders(study, census)):
        if before := found.get(use.id):
            items = None if before.items is None or use.items is None else before.items + use.items
            use = replace(before, items=items, unfinished=before.unfinished + use.unfinished)
        found[use.id] = use
    return list(found.values())


def _graders(study: Study, census: Census) -> Iterator[Network]:
    owners = {name: row for row in reversed(study.rows) for name in runs_of([row])}
    for name, run in study.trained.items():
        settings = {key: run.settings[key] for key in ("model", "recipe")}
        settings |= {"code": run.code} if run.code else {}
        own = short_digest([settings, len(run.views), len(run.dataset.grades)])
        views = f", {len(run.views)} views" * (len(run.views) > 1)
        label = f"{owners[name].label}, {run.recipe.preparation.size} px{views}"
        eyes = census.training_eyes(run.dataset, run.split.protocol)
        items, done = eyes and eyes * run.recipe.epochs, MODEL.path(study.layout.model(run))
        yield _use("grader", own, label, run, items, done)


def _segmenters(study: Study, census: Census) -> Iterator[Network]:
    for name, spec in study.segmenters.items():
        # Only some photographs have masks, so before the check this is an upper bound.
        counts = [census.training_eyes(it.dataset, it.protocol) for it in study.teachers(spec)]
        pictures = spec.method.samples or (sum(filter(None, counts)) if all(counts) else None)
        label = f"The {spec.task} segmenter, {spec.recipe.preparation.size} px"
        items, done = pictures and pictures * spec.recipe.epochs, study.layout.segmenter(spec)
        yield _use("segmenter", name, label, spec, items, SEGMENTER.path(done))


def _generators(study: Study, census: Census) -> Iterator[Network]:
    for spec in study.generators.values():
        own, done = spec.set, GENERATOR.path(study.layout.generator(spec))
        name = short_digest([own.base_id, own.size, repr(own.tuning)])
        items = own.tuning.steps * 2 * own.tuning.batch_size
        yield _use("tuning", name, f"DreamBooth, {own.size} px", own, items, done)
    for shard in study.shards.values():
        own, views = shard.generated.set, len(shard.generated.views)
        name = short_digest([own.base_id, own.size, repr(own.sampling)])
        eyes = census.eyes(own.source.dataset)
        pictures = eyes and round(eyes * views / own.sampling.shards)
        label, done = f"Generating views, {own.size} px", study.layout.shard(shard)
        yield replace(_use("sampling", name, label, own, pictures, done), unfinished=0)


def _use(
    kind: str,
    name: str,
    label: str,
    spec: RunSpec | SegmenterSpec | GeneratorSet,
    items: int | None,
    result: Path,
) -> Network:
    done = result.exists()
    return Network(f"{kind}-{name}", kind, label, spec, 0 if done else items, int(not done))
