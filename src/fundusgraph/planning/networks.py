"""The distinct networks that a study trains or runs, each with its remaining work."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from fundusgraph.core.formats import GENERATOR, MODEL, SEGMENTER
from fundusgraph.core.hashing import short_digest
from fundusgraph.planning.counts import DatasetCounts
from fundusgraph.study.dataset_specs import GeneratorSet
from fundusgraph.study.plan import Study, runs_of
from fundusgraph.study.specs import RunSpec, SegmenterSpec


@dataclass(frozen=True)
class Network:
    """A network's remaining work. `kind` is grader, segmenter, tuning or sampling.

    `spec` is one use of the network. `items` counts the eyes or pictures left over all epochs, or
    is None if a dataset's size is unknown. `unfinished` counts the sets of weights left to store.
    """

    id: str
    kind: str
    label: str
    spec: RunSpec | SegmenterSpec | GeneratorSet
    items: int | None
    unfinished: int


def networks_of(study: Study, counts: DatasetCounts) -> list[Network]:
    """List the study's networks. Runs that differ only in their split or view share one."""
    found: dict[str, Network] = {}
    for network in (
        *_segmenters(study, counts),
        *_generators(study, counts),
        *_graders(study, counts),
    ):
        if before := found.get(network.id):
            items = (
                None
                if before.items is None or network.items is None
                else before.items + network.items
            )
            network = replace(
                before, items=items, unfinished=before.unfinished + network.unfinished
            )
        found[network.id] = network
    return list(found.values())


def _graders(study: Study, counts: DatasetCounts) -> Iterator[Network]:
    owners = {name: row for row in reversed(study.rows) for name in runs_of([row], candidates=True)}
    for name, run in study.trained.items():
        settings = {key: run.settings[key] for key in ("model", "recipe")}
        settings |= {"code": run.code} if run.code else {}
        network_id = short_digest([settings, len(run.views), len(run.dataset.grades)])
        views = f", {len(run.views)} views" * (len(run.views) > 1)
        label = f"{owners[name].label}, {run.recipe.preparation.size} px{views}"
        eyes = counts.training_eyes(run.dataset, run.split.protocol)
        items, done = eyes and eyes * run.recipe.epochs, MODEL.path(study.layout.model(run))
        yield _use("grader", network_id, label, run, items, done)


def _segmenters(study: Study, counts: DatasetCounts) -> Iterator[Network]:
    for name, spec in study.segmenters.items():
        # Only some photographs have masks, so before the check this is an upper bound.
        eyes = [
            counts.training_eyes(source.dataset, source.protocol)
            for source in study.training_sets(spec)
        ]
        pictures = spec.method.samples or (sum(filter(None, eyes)) if all(eyes) else None)
        label = f"The {spec.task} segmenter, {spec.recipe.preparation.size} px"
        items, done = pictures and pictures * spec.recipe.epochs, study.layout.segmenter(spec)
        yield _use("segmenter", name, label, spec, items, SEGMENTER.path(done))


def _generators(study: Study, counts: DatasetCounts) -> Iterator[Network]:
    for spec in study.generators.values():
        generators, done = spec.set, GENERATOR.path(study.layout.generator(spec))
        name = short_digest([generators.base_id, generators.size, repr(generators.tuning)])
        items = generators.tuning.steps * 2 * generators.tuning.batch_size
        yield _use("tuning", name, f"DreamBooth, {generators.size} px", generators, items, done)
    for shard in study.shards.values():
        generators, views = shard.generated.set, len(shard.generated.views)
        name = short_digest([generators.base_id, generators.size, repr(generators.sampling)])
        eyes = counts.eyes(generators.source.dataset)
        pictures = eyes and round(eyes * views / generators.sampling.shards)
        label, done = f"Generating views, {generators.size} px", study.layout.shard(shard)
        yield replace(_use("sampling", name, label, generators, pictures, done), unfinished=0)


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
