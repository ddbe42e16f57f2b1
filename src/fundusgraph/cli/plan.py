"""List what a study will run, what is done or missing, and the disk and time that it needs."""

import json
from argparse import ArgumentParser, Namespace
from importlib.util import find_spec

from fundusgraph.cli.options import add_study_options, add_threads, positive, settings_from
from fundusgraph.study.resolve import load_study


def configure(parser: ArgumentParser) -> None:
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
    from fundusgraph.planning.counts import DatasetCounts
    from fundusgraph.planning.networks import networks_of
    from fundusgraph.planning.plan import make_plan
    from fundusgraph.planning.text import as_text

    study = load_study(settings_from(options), whole=True)
    counts = DatasetCounts(study.layout)
    networks = networks_of(study, counts)
    if options.measure:
        from fundusgraph.planning.measuring import measure_all

        due = [network for network in networks if network.items != 0]
        measure_all(due, study.layout, study.compute, options.threads, options.steps)
    if find_spec("torch") and find_spec("timm"):
        from fundusgraph.planning.weights import WeightSizes, weights_to_fetch

        plan = make_plan(study, networks, counts, WeightSizes().of, weights_to_fetch(networks))
    else:
        plan = make_plan(study, networks, counts, lambda _: None, None)
    print(json.dumps(plan) if options.json else as_text(plan))
