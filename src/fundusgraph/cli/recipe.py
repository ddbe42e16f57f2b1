"""Print a row's resolved recipe, and where each value came from."""

import json
from argparse import ArgumentParser, Namespace

from fundusgraph.cli.options import add_study_options, settings_from
from fundusgraph.study.documents import lookup
from fundusgraph.study.recipe_layers import trace_recipe
from fundusgraph.study.resolve import load_study


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("row", help="the name of a row of the study's tables or figures")
    add_study_options(parser, ["study", "protocol"])


def run(options: Namespace) -> None:
    study = load_study(settings_from(options), whole=True)
    trained = [row for row in study.rows if row.recipe_layers]
    lookup({row.name: row for row in trained}, options.row, "trained row", f"'{study.name}'")
    for row in (row for row in trained if row.name == options.row):
        print(f"{row.name} on {row.dataset.name}")
        traced = {key: (value, origin) for key, value, origin in trace_recipe(row.recipe_layers)}
        for key, values in row.grid.items():
            traced[key.removeprefix("recipe.")] = (values, "the model's sweep tries each of these")
        for key, (value, origin) in traced.items():
            print(f"  {f'{key}: {json.dumps(value)}':<48}  # {origin}")
