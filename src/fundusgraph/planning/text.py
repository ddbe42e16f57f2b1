"""Formatting a study's plan as text."""

import math
import textwrap
from collections.abc import Iterable, Iterator, Sequence

from fundusgraph.core.formats import Record
from fundusgraph.planning.budget import RESERVE


def as_text(plan: Record) -> str:
    """The plan as `fundusgraph plan` prints it."""
    parts = [_runs(plan), _lacks(plan), _disk(plan), _time(plan), _budget(plan)]
    return "\n\n".join(filter(None, ("\n".join(part) for part in parts)))


def _runs(plan: Record) -> Iterator[str]:
    data = " on SYNTHETIC data" * plan["synthetic"]
    yield (
        f"The study '{plan['study']}'{data} has {plan['runs']:,} runs, of which {plan['done']:,} "
        f"are done and {plan['waiting']:,} wait for data or weights."
    )
    yield f"It also trains {plan['segmenters']} segmenters and {plan['generators']} generators.\n"
    lines = [
        [
            name,
            str(len(entry["rows"])),
            *(f"{entry[key]:,}" for key in ("runs", "done", "waiting")),
            _hours(entry["hours"]),
            _bytes(entry["bytes"]),
        ]
        for name, entry in (*plan["tables"].items(), *plan["figures"].items())
    ]
    headings = ["Table or figure", "Rows", "Runs", "Done", "Waiting", "Hours left", "Disk"]
    yield from _columns(headings, lines)
    yield "Hours and disk are those of each alone, and a run that several show is trained once."
    yield "--json names each row's runs."


def _lacks(plan: Record) -> Iterator[str]:
    if plan["absent"]:
        yield "Data and files that are not on this machine:"
        yield from _items((entry["name"], entry["cure"]) for entry in plan["absent"])
    if plan["mostly_absent"]:
        yield "Datasets whose photographs are mostly absent:"
        yield from _items(
            (entry["name"], "Only {found:,} of {expected:,} are there. {cure}".format(**entry))
            for entry in plan["mostly_absent"]
        )
    if plan["without_pretraining"]:
        yield "Rows that start from random weights, unless you bring their own:"
        yield from _items((entry["name"], entry["cure"]) for entry in plan["without_pretraining"])
    if plan["weights_to_fetch"] is None:
        yield "Without torch, pretrained weights are neither looked for nor counted."
    elif plan["weights_to_fetch"]:
        yield "Pretrained weights that are not on this machine:"
        yield from _items((entry["name"], entry["cure"]) for entry in plan["weights_to_fetch"])
    elif not (plan["absent"] or plan["mostly_absent"] or plan["without_pretraining"]):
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
    if any(network["hours"] is None and not network["hardware"] for network in plan["networks"]):
        yield "Hours are unknown until they are measured. Run this on the machine that will train:"
        yield f"  {plan['measure_with']}"
    if not tried:
        return
    measured = [network for network in tried if not network["failure"]]
    hours = [network["hours"] for network in measured if network["hours"] is not None]
    yield (
        f"Time: about {_hours(sum(hours))} hours for {len(hours)} of {len(plan['networks'])} "
        f"networks, one after another, on {_devices(network['hardware'] for network in tried)}."
    )
    yield "That leaves out preparing data, checkpoints, the figures' analyses, and any early stop."
    if (job := plan["longest_job"])["attempts"] > 1:
        yield (
            f"The longest job takes {_hours(job['hours'])} hours, and a cluster's job asks for at "
            f"most {job['limit_minutes'] / 60:g}. It goes on from its checkpoint, so see that the "
            f"profile's retries are at least {job['attempts'] - 1}."
        )
    yield ""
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


def _budget(plan: Record) -> Iterator[str]:
    if not (budget := plan["budget"]):
        return
    fits, asked = budget["fits"], f"{budget['hours']:g} hours"
    if budget["supposes_data"]:
        yield "No row can be run yet. What follows supposes that all data and weights are there."
    if fits:
        splits = f"split{'s' * (len(fits['splits']) > 1)} {', '.join(map(str, fits['splits']))}"
        yield (
            f"Within {asked}, less {RESERVE:.0%} in reserve: {len(fits['runs']):,} runs, on "
            f"{splits}. They take about {_hours(fits['hours'])} hours and {_bytes(fits['bytes'])}."
        )
        if fits["hardware"]:
            yield f"The hours are those of one device, as measured on {_devices(fits['hardware'])}."
        lines = [[name, f"{some} of {every}"] for name, (some, every) in fits["outputs"].items()]
        yield from _columns(["Table or figure", "Rows"], lines)
    elif budget["least_hours"] is None:
        yield f"What fits {asked} cannot be said, as no row's hours are known. Run this:"
        yield f"  {plan['measure_with']} --budget {budget['hours']:g}h"
        return
    else:
        least = math.ceil(100 * budget["least_hours"]) / 100
        yield f"No row fits {asked}. The cheapest needs --budget {least:g}h."
    if budget["unmeasured_runs"]:
        yield f"Runs that are left out, as their hours are unknown: {budget['unmeasured_runs']:,}."
    if fits:
        yield "Run this. On a cluster, replace --cores all by --profile workflow/profiles/slurm:"
        yield f"  {fits['command']}"


def _devices(hardware: Iterable[Record]) -> str:
    names = {"{device}, {precision}, threads: {threads}".format(**entry) for entry in hardware}
    return " and ".join(sorted(names))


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
