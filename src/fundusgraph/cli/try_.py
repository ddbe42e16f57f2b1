"""Check a row's model on one batch of phantoms, in seconds and without any data."""

from argparse import ArgumentParser, Namespace
from dataclasses import replace

from fundusgraph.cli.options import add_study_options, add_threads, settings_from
from fundusgraph.core.errors import ConfigError, suggest
from fundusgraph.study.model_code import distinct_models
from fundusgraph.study.resolve import load_study
from fundusgraph.study.run_names import variant_name


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("row", metavar="ROW", help="a row of the study's tables or figures")
    add_study_options(parser, ["study", "tables", "protocol", "device", "precision"])
    add_threads(parser)
    parser.epilog = (
        "To debug, put breakpoint() into the model, or run: python -m pdb -m fundusgraph try ROW "
        "--study FILE"
    )


def run(options: Namespace) -> None:
    settings = replace(settings_from(options), rows=(), splits=(), from_predictions=False)
    rows = {row.name for row in load_study(settings, whole=True).rows}
    if options.row not in rows:
        raise ConfigError(
            f"The study '{settings.study}' has no row '{options.row}'. Name your study file with "
            "--study, and add the row to one of its tables, which gives it a dataset. "
            + suggest(options.row, rows)
        )
    study = load_study(replace(settings, rows=(options.row,)), whole=True)
    if not (runs := distinct_models(study.trained.values())):
        raise ConfigError(f"The row '{options.row}' trains no model, so there is nothing to try.")

    from fundusgraph.planning.model_check import check_model
    from fundusgraph.training.hardware import set_up_hardware

    hardware = set_up_hardware(study.compute.device, study.compute.precision, options.threads)
    for model in runs.values():
        print(f"{variant_name(study, model)}: {model.model.target}", flush=True)
        print(check_model(model, hardware), flush=True)
    print("No fault was found in training, predicting, or saving and loading.")
