"""Write lesion and disc masks, overlays and tables of findings for any photographs."""

from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path

from fundusgraph.cli.options import add_study_options, add_threads, study_from
from fundusgraph.core.errors import ConfigError
from fundusgraph.core.formats import SEGMENTER
from fundusgraph.core.progress import say
from fundusgraph.study.documents import lookup
from fundusgraph.study.plan import Study
from fundusgraph.study.ready import READY, ready_segmenters
from fundusgraph.study.recipe import Recipe
from fundusgraph.study.segmenters import TASKS
from fundusgraph.study.specs import SegmenterMethod, SegmenterSet, SegmenterSpec


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("input", type=Path, help="a photograph, or a folder with photographs")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="where to write")
    parser.add_argument("--segmenters", metavar="NAME", help="which set, if the study has several")
    for task in TASKS:
        meaning = f"a segmenter's folder, in place of the usual one for the {task}"
        parser.add_argument(f"--{task}", type=Path, metavar="PATH", help=meaning)
    add_threads(parser)
    add_study_options(parser, only=("study", "results", "device"))
    parser.epilog = "The segmenters are those that come with the package, unless --study says."


def run(options: Namespace) -> None:
    # --results and --segmenters refer to a study, which is the open one unless --study says.
    of_study = options.study or options.results or options.segmenters not in (None, READY)
    options.study = options.study or "open"
    study = study_from(options)
    spec = _with_given(options, _of_study(options, study) if of_study else ready_segmenters())

    from fundusgraph.segmentation.export import export, list_photographs
    from fundusgraph.segmentation.predictor import SegmenterPredictor
    from fundusgraph.training.hardware import set_up_hardware

    photographs = list_photographs(options.input, options.out)
    hardware = set_up_hardware(study.compute.device, study.compute.precision, options.threads)
    predictor = SegmenterPredictor(study.layout, spec, hardware)
    folders = [path for path in map(study.layout.segmenter, spec.networks) if path.is_dir()]
    if any(SEGMENTER.read(folder)["synthetic"] for folder in folders):
        say("These segmenters learnt from SYNTHETIC phantoms, and are of no use on real eyes.")
    export(predictor, photographs, options.out)


def _of_study(options: Namespace, study: Study) -> SegmenterSet:
    """Pick the study's set of segmenters that --segmenters names, or else its first."""
    # Of two sets with one name, one has lost its lesion network to a dataset's ready masks.
    by_size = sorted(study.segmenter_sets.values(), key=lambda spec: len(spec.networks))
    sets = {spec.name: spec for spec in by_size}
    if not sets:
        raise ConfigError(f"The study '{study.name}' has no segmenters. Name another with --study.")
    name = options.segmenters or next(iter(study.segmenter_sets.values())).name
    return lookup(sets, name, "set of segmenters", "--segmenters")


def _with_given(options: Namespace, spec: SegmenterSet) -> SegmenterSet:
    """Replace the networks for which the options name other weights."""
    networks = {network.task: network for network in spec.networks}
    for task in TASKS:
        if path := getattr(options, task):
            usual = networks.get(task, SegmenterSpec(task, SegmenterMethod(), Recipe(), ()))
            networks[task] = replace(usual, weights=path)
    return replace(spec, networks=tuple(networks.values()))
