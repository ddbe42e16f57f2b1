"""The plan as plain data, which is also what `--json` prints."""

import shutil
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict
from pathlib import Path

from fundusgraph.core.formats import CACHE, MEASUREMENT, PREDICTIONS, Record
from fundusgraph.planning.census import Census
from fundusgraph.planning.networks import Network
from fundusgraph.study.availability import Availability
from fundusgraph.study.plan import Absence, Row, Study, runs_of
from fundusgraph.study.rows import UNTRAINED

# What PNG leaves of a generated picture.
_PACKED = 0.5
# A checkpoint has the weights, Adam's two moments, and the best epoch's weights.
_CHECKPOINT = 4


def survey(
    study: Study,
    networks: Sequence[Network],
    census: Census,
    size_of: Callable[[Network], int | None],
    to_fetch: Iterable[Absence] | None,
) -> Record:
    """`study` must be whole. `to_fetch` is None if the weights could not be looked for."""
    assert study.settings
    availability = Availability(study.settings, study.layout)
    absent = {(it.dataset.name, it.name): availability.of_row(it) for it in study.rows}

    def exhibit(rows: Sequence[Row]) -> Record:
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
        for shown in figure.pictured:
            availability.of_dataset(shown.dataset)
    costs = [_cost(study, network, size_of) for network in networks]
    fetched = None if to_fetch is None else {it.name: asdict(it) for it in to_fetch}
    return {
        "study": study.name,
        "synthetic": study.synthetic,
        **{key: value for key, value in exhibit(study.rows).items() if key != "rows"},
        "segmenters": len(study.segmenters),
        "generators": len(study.generators),
        "tables": {name: exhibit(it.all_rows) for name, it in study.tables.items()},
        "figures": {name: exhibit(it.all_rows) for name, it in study.figures.items()},
        "absent": list(map(asdict, availability.absences.values())),
        "without_pretraining": [
            {"name": row.label, "cure": row.obtain_weights}
            for row in {it.name: it for it in study.rows}.values()
            if row.obtain_weights and UNTRAINED in row.departures and "tiny" not in row.departures
        ],
        "weights_to_fetch": None if fetched is None else list(fetched.values()),
        "disk": _disk(study, census, costs),
        "free_bytes": shutil.disk_usage(_existing(study.layout.root)).free,
        "unknown_sizes": sorted(census.unknown),
        "networks": costs,
    }


def _done(study: Study, rows: Iterable[Row]) -> set[str]:
    folders = {name: study.layout.predictions(run) for name, run in runs_of(rows).items()}
    return {name for name, folder in folders.items() if PREDICTIONS.path(folder).exists()}


def _cost(study: Study, network: Network, size_of: Callable[[Network], int | None]) -> Record:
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


def _disk(study: Study, census: Census, costs: Sequence[Record]) -> dict[str, int]:
    """Bytes that are yet to be written, as far as they are known."""
    layout = study.layout
    caches = study.caches.values()
    cached = sum(
        (census.eyes(it.dataset) or 0) * it.dataset.views * 3 * it.preparation.size**2
        for it in caches
        if not CACHE.path(layout.cache(it)).exists()
    )
    shards = (it.generated for it in study.shards.values() if not layout.shard(it).exists())
    generated = sum(
        (census.eyes(it.set.source.dataset) or 0)
        * len(it.views)
        * 3
        * it.set.size**2
        / it.set.sampling.shards
        for it in shards
    )
    sizes = [(it["stored_bytes"] or 0, it["unfinished"]) for it in costs if it["unfinished"]]
    return {
        "image_caches": cached,
        "generated_views": round(_PACKED * generated),
        "weights": sum(size * count for size, count in sizes),
        "largest_checkpoint": _CHECKPOINT * max((size for size, _ in sizes), default=0),
    }


def _existing(path: Path) -> Path:
    return next(it for it in (path.absolute(), *path.absolute().parents) if it.exists())
