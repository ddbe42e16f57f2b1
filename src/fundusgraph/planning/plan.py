"""The plan as plain data, which is also what `--json` prints."""

import shutil
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict
from pathlib import Path

from fundusgraph.core.formats import CACHE, MEASUREMENT, PREDICTIONS, Record
from fundusgraph.planning.counts import DatasetCounts
from fundusgraph.planning.networks import Network
from fundusgraph.study.availability import Availability
from fundusgraph.study.plan import Absence, Row, Study, runs_of
from fundusgraph.study.rows import UNTRAINED

# What PNG leaves of a generated picture.
_PACKED = 0.5
# A checkpoint has the weights, Adam's two moments, and the best epoch's weights.
_CHECKPOINT = 4


def make_plan(
    study: Study,
    networks: Sequence[Network],
    counts: DatasetCounts,
    size_of: Callable[[Network], int | None],
    to_fetch: Iterable[Absence] | None,
) -> Record:
    """Describe a whole study's runs, missing inputs, disk space and hours.

    `to_fetch` lists the pretrained weights to download, or is None if they could not be looked for.
    """
    assert study.settings
    availability = Availability(study.settings, study.layout)
    absent = {(row.dataset.name, row.name): availability.of_row(row) for row in study.rows}

    def progress_of(rows: Sequence[Row]) -> Record:
        waiting = [row for row in rows if absent[row.dataset.name, row.name]]
        done = _done(study, rows)
        return {
            "runs": len(runs_of(rows)),
            "done": len(done),
            "waiting": len(runs_of(waiting).keys() - done),
            "rows": [
                {
                    "name": row.name,
                    "dataset": row.dataset.name,
                    "runs": list(runs_of([row])),
                    "done": len(_done(study, [row])),
                    "lacks": absent[row.dataset.name, row.name] or None,
                }
                for row in rows
            ],
        }

    for figure in study.figures.values():
        for use in figure.pictured:
            availability.of_dataset(use.dataset)
    costs = [_cost(study, network, size_of) for network in networks]
    fetched = None if to_fetch is None else {absence.name: asdict(absence) for absence in to_fetch}
    return {
        "study": study.name,
        "synthetic": study.synthetic,
        **{key: value for key, value in progress_of(study.rows).items() if key != "rows"},
        "segmenters": len(study.segmenters),
        "generators": len(study.generators),
        "tables": {name: progress_of(table.all_rows) for name, table in study.tables.items()},
        "figures": {name: progress_of(figure.all_rows) for name, figure in study.figures.items()},
        "absent": list(map(asdict, availability.absences.values())),
        "without_pretraining": [
            {"name": row.label, "cure": row.obtain_weights}
            for row in {row.name: row for row in study.rows}.values()
            if row.obtain_weights and UNTRAINED in row.departures and "tiny" not in row.departures
        ],
        "weights_to_fetch": None if fetched is None else list(fetched.values()),
        "disk": _disk(study, counts, costs),
        "free_bytes": shutil.disk_usage(_existing(study.layout.root)).free,
        "unknown_sizes": sorted(counts.unknown),
        "networks": costs,
    }


def _done(study: Study, rows: Iterable[Row]) -> set[str]:
    """The ids of the rows' runs that have predictions."""
    folders = {name: study.layout.predictions(run) for name, run in runs_of(rows).items()}
    return {name for name, folder in folders.items() if PREDICTIONS.path(folder).exists()}


def _cost(study: Study, network: Network, size_of: Callable[[Network], int | None]) -> Record:
    """A network's stored size, and if it has been profiled, its hours and memory."""
    folder = study.layout.measurement(network.id)
    measured = MEASUREMENT.read(folder) if MEASUREMENT.path(folder).exists() else {}
    known = "seconds" in measured and network.items is not None
    stored = measured.get("stored_bytes") or (size_of(network) if network.unfinished else 0)
    return {
        "label": network.label,
        "unfinished": network.unfinished,
        "stored_bytes": stored,
        "hours": measured["seconds"] * network.items / 3600 if known else None,
        **{key: measured.get(key) for key in ("peak_bytes", "at_once", "hardware", "failure")},
    }


def _disk(study: Study, counts: DatasetCounts, costs: Sequence[Record]) -> dict[str, int]:
    """Bytes that are yet to be written, as far as they are known."""
    layout = study.layout
    caches = study.caches.values()
    cached = sum(
        (counts.eyes(cache.dataset) or 0) * cache.dataset.views * 3 * cache.preparation.size**2
        for cache in caches
        if not CACHE.path(layout.cache(cache)).exists()
    )
    shards = (
        shard.generated for shard in study.shards.values() if not layout.shard(shard).exists()
    )
    generated = sum(
        (counts.eyes(generated.set.source.dataset) or 0)
        * len(generated.views)
        * 3
        * generated.set.size**2
        / generated.set.sampling.shards
        for generated in shards
    )
    sizes = [
        (cost["stored_bytes"] or 0, cost["unfinished"]) for cost in costs if cost["unfinished"]
    ]
    return {
        "image_caches": cached,
        "generated_views": round(_PACKED * generated),
        "weights": sum(size * count for size, count in sizes),
        "largest_checkpoint": _CHECKPOINT * max((size for size, _ in sizes), default=0),
    }


def _existing(path: Path) -> Path:
    return next(folder for folder in (path.absolute(), *path.absolute().parents) if folder.exists())
