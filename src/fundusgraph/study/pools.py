"""From a pool's entry in the config to its `DatasetSpec`."""

from collections.abc import Sequence

from fundusgraph.core.errors import ConfigError
from fundusgraph.study.dataset_specs import DatasetSpec, DatasetUse, Pool
from fundusgraph.study.datasets import Entry
from fundusgraph.study.documents import lookup

_KEYS = ("pool", "leave_out", "reader", "title", "caveat", "recipe", "train_only")


def pooled_dataset(
    name: str, entry: Entry, members: Sequence[DatasetUse], place: str
) -> DatasetSpec:
    """Check that the members can be pooled, and return the spec of the pool."""
    if idle := [key for key in entry if key not in _KEYS]:
        raise ConfigError(f"{place}: '{idle[0]}' has no effect on a pool. Set it on each member.")
    datasets = {member.dataset.name: member.dataset for member in members}
    first, *others = datasets.values()
    for other in others:
        if (other.grades, other.fundus) != (first.grades, first.fundus):
            raise ConfigError(
                f"{place}: '{first.name}' and '{other.name}' differ in their grades, or in their "
                "kind of picture. Give them one scale with 'grades' and 'grade_map'."
            )
    if len({member.protocol.folds for member in members}) > 1:
        raise ConfigError(
            f"{place}: its members differ in their 'split.folds', so a split would test some eyes "
            "once and others again. Give every member the same number, or none."
        )
    train_only = entry.get("train_only") or {}
    for member in members:
        if (named := member.protocol.train_only) and named.name != train_only.get("seen_by"):
            raise ConfigError(
                f"{place}: its member '{member.dataset.name}' has a 'train_only' that the pool "
                f"lacks. Give the pool 'train_only: {{seen_by: {named.name}}}' too."
            )
    if masked := [dataset.name for dataset in datasets.values() if dataset.masks]:
        raise ConfigError(f"{place}: a pool cannot use the 'masks' of '{masked[0]}'. Remove them.")
    titles = [dataset.title for key, dataset in datasets.items() if key != entry.get("leave_out")]
    title = " and ".join(titles)
    if left_out := entry.get("leave_out"):
        other = lookup(datasets, left_out, "member in 'leave_out'", place)
        title = f"{other.title}'s training set, left out of a pool with {title}"
    return DatasetSpec(
        name=name,
        title=entry.get("title", title),
        reader="pool",
        views=max(dataset.views for dataset in datasets.values()),
        grades=first.grades,
        credit=" ".join(filter(None, (dataset.credit for dataset in datasets.values()))),
        caveat=entry.get("caveat", ""),
        fundus=first.fundus,
        pool=Pool(tuple(members), left_out),
    )
