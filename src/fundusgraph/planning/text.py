"""Formatting a study's plan as text."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence

from fundusgraph.core.formats import Record


def as_text(plan: Record) -> str:
    """The plan as `fundusgraph plan` prints it."""
    parts = [_runs(plan), _lacks(plan), _disk(plan), _time(plan)]
    return "\n\n".join(filter(None, ("\n".join(part) for part in parts)))


def _runs(plan: Record) -> Iterator[str]:
    data = " on SYNTHETIC data" * plan["synthetic"]
    yield (
        f"The study '{plan['study']}'{data} has {plan['runs']:,} runs, of which {plan['done']:,} "
        f"are done and {plan['waiting']:,} wait for data or weights."
    )
    yield f"It also trains {plan['segmenters']} segmenters and {plan['generators']} generators.\n"
    lines = [
        [name, str(len(entry["rows"])), *(f"{entry[key]:,}" for key in ("runs", "done", "waiting"))]
        for name, entry in (*plan["tables"].items(), *plan["figures"].items())
    ]
    yield from _columns(["Table or figure", "Rows", "Runs", "Done", "Waiting"], lines)
    yield "A run that several of them show is trained once. --json names each row's runs."


def _lacks(plan: Record) -> Iterator[str]:
    if plan["absent"]:
        yield "Data and files that are not on this machine:"
        yield from _items((entry["name"], entry["cure"]) for entry in plan["absent"])
    if plan["without_pretraining"]:
        yield "Rows that start from random weights, unless you bring their own:"
        yield from _items((entry["name"], entry["cure"]) for entry in plan["without_pretraining"])
    if plan["weights_to_fetch"] is None:
        yield "Without torch, pretrained weights are neither looked for nor counted."
    elif plan["weights_to_fetch"]:
        yield "Pretrained weights that are not on this machine:"
        yield from _items((entry["name"], entry["cure"]) for entry in plan["weights_to_fetch"])
    elif not (plan["absent"] or plan["without_pretraining"]):
        yield "No data or weights are missing."


def _disk(plan: Record) -> Iterator[str]:
    disk, free = plan["disk"], plan["free_bytes"]
    total = sum(disk.values())
    yield (
        f"Disk: about {_bytes(total)} more, beside the datasets and pretrained weights. "
        f"{'Only ' * (free < total)}{_bytes(free)} is free."
    )
    for name, size in disk.items():
        yield f"  {name.replace('_', ' ').capitalize()}: {_bytes(size)}"
    unsized = [network["label"] for network in plan["networks"] if network["stored_bytes"] is None]
    if plan["weights_to_fetch"] is not None and unsized:
        yield from _items([("Not counted until it is measured", "; ".join(unsized) + ".")])
    if plan["unknown_sizes"]:
        yield from _items(
            [("Not counted until it is checked", ", ".join(plan["unknown_sizes"]) + ".")]
        )


def _time(plan: Record) -> Iterator[str]:
    tried = [network for network in plan["networks"] if network["hardware"]]
    if not tried:
        yield "For hours and memory, add --measure on the machine that will train."
        return
    measured = [network for network in tried if not network["failure"]]
    devices = {
        "{device}, {precision}, {threads} threads".format(**network["hardware"])
        for network in tried
    }
    hours = [network["hours"] for network in measured if network["hours"] is not None]
    yield (
        f"Time: about {_hours(sum(hours))} hours for {len(hours)} of {len(plan['networks'])} "
        f"networks, one after another, on {' and '.join(sorted(devices))}."
    )
    yield "That leaves out validation, checkpoints and segmenting, and any early stop.\n"
    lines = [
        [
            network["label"],
            _hours(network["hours"]),
            _bytes(network["peak_bytes"]),
            str(network["at_once"]),
        ]
        for network in measured
    ]
    yield from _columns(["Network", "Hours left", "Memory", "At once"], lines)
    if failed := [
        (network["label"], network["failure"]) for network in tried if network["failure"]
    ]:
        yield "Not measured:"
        yield from _items(failed)


def _columns(headings: list[str], lines: Sequence[list[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(headings, *lines, strict=True)]
    for first, *rest in (headings, *lines):
        yield "  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])])


def _items(items: Iterable[tuple[str, str]]) -> Iterator[str]:
    # Addresses and paths stay whole, so that they can be copied.
    wrapper = textwrap.TextWrapper(
        100, "  ", "      ", break_long_words=False, break_on_hyphens=False
    )
    return (wrapper.fill(f"{name}: {text}") for name, text in items)


def _hours(hours: float | None) -> str:
    return "unknown" if hours is None else f"{hours:,.{0 if hours >= 10 else 2}f}"


def _bytes(count: int) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:,.0f} MB"
