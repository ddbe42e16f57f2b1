"""List what a study will run, what is done or missing, and the disk and time that it needs."""

import json
import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from importlib.util import find_spec

from fundusgraph.cli.options import add_study_options, add_threads, positive, settings_from
from fundusgraph.study.resolve import load_study

_HOURS = {"m": 1 / 60, "h": 1, "d": 24}


def hours(text: str) -> float:
    """Parse a time such as 90m, 72h or 3d, in hours."""
    found = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?) ?([mhd])", text.strip().lower())
    if not found or not float(found[1]):
        raise ArgumentTypeError(f"{text!r} is not a time above 0 with a unit, as in 90m, 72h or 3d")
    return float(found[1]) * _HOURS[found[2]]


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--budget",
        type=hours,
        metavar="TIME",
        help="choose the tables, rows and splits that fit this time on one device, as in 72h",
    )
    add_study_options(parser)
    parser.add_argument(
        "--measure",
        action="store_true",
        help="take a few steps of each network on this device, for hours and memory",
    )
    parser.add_argument("--steps", type=positive, default=4, help="how many (default: 4)")
    add_threads(parser)
    parser.add_argument("--json", action="store_true", help="print only JSON")


def run(options: Namespace) -> None:
    from fundusgraph.planning.costs import Costs
    from fundusgraph.planning.counts import DatasetCounts
    from fundusgraph.planning.networks import networks_of
    from fundusgraph.planning.plan import make_plan
    from fundusgraph.planning.text import as_text

    study = load_study(settings_from(options), whole=True)
    counts = DatasetCounts(study.layout)
    networks = networks_of(study, counts)
    if options.measure:
        from fundusgraph.planning.measuring import measure_all

        due = [network for network in networks if network.work]
        measure_all(due, study.layout, study.compute, options.threads, options.steps)
    if find_spec("torch") and find_spec("timm"):
        from fundusgraph.planning.weights import WeightSizes, weights_to_fetch

        costs, to_fetch = Costs(study, counts, WeightSizes().of), weights_to_fetch(networks)
    else:
        costs, to_fetch = Costs(study, counts, lambda _: None), None
    plan = make_plan(costs, to_fetch, options.budget)
    print(json.dumps(plan) if options.json else as_text(plan))
