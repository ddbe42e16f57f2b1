"""Loads the study, and holds the functions that the rules share."""

import json
import shlex
import sys
from pathlib import Path

from snakemake.settings.types import DeploymentMethod

ROOT = Path(workflow.basedir)
# A plain clone has not installed the package. In a wheel, this workflow lies inside it.
SOURCE = ROOT / "src" if (ROOT / "src/fundusgraph").is_dir() else None
if SOURCE:
    sys.path.insert(0, str(SOURCE))

from fundusgraph.core.errors import FundusgraphError
from fundusgraph.core.formats import ANALYSIS, PREDICTIONS, SEGMENTER_SCORES
from fundusgraph.core.progress import say
from fundusgraph.study.appearance import appearances, drop_outdated
from fundusgraph.study.jobs import Jobs
from fundusgraph.study.plan import runs_of
from fundusgraph.study.preflight import absence_notice, require_inputs, require_predictions
from fundusgraph.study.resolve import load_study
from fundusgraph.study.settings import Settings

try:
    SETTINGS = Settings.load(config, ROOT / "config")
    STUDY = load_study(SETTINGS)
    LAYOUT = STUDY.layout
    JOBS = Jobs(STUDY)
    if SETTINGS.from_predictions:
        require_predictions(STUDY)
    elif workflow.is_main_process:
        require_inputs(STUDY)
        if STUDY.absences:
            say(absence_notice(STUDY))
        JOBS.drop_void_receipts()
    APPEARANCES = appearances(STUDY)
    if workflow.is_main_process:
        drop_outdated(APPEARANCES)
except FundusgraphError as error:
    sys.exit(f"Error: {error}")

# Outside conda, Snakemake's own interpreter: its environment need not have been activated.
USE_CONDA = DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method
FUNDUSGRAPH = shlex.join(["python" if USE_CONDA else sys.executable, "-m", "fundusgraph"])
if SOURCE:
    FUNDUSGRAPH = f"PYTHONPATH={shlex.quote(str(SOURCE))}${{PYTHONPATH:+:$PYTHONPATH}} {FUNDUSGRAPH}"
# Not `params`, whose change would rerun finished jobs: a receipt's name covers what matters.
OPTIONS = shlex.join(SETTINGS.as_arguments())
SELECTION = shlex.join(SETTINGS.selection_arguments())
# Runs of some size take every core. Snakemake lowers this to the number that it was given.
ALL_CORES = 64

SYNTHETIC = (
    "\nThis study uses SYNTHETIC phantoms: its figures say nothing about real eyes.\n"
    "For real photographs, run this. It downloads DeepDRiD and IDRiD into DIR, if need be:\n"
    "    snakemake --cores all --config study=open data_root=DIR\n"
)


onstart:
    if STUDY.synthetic:
        say(SYNTHETIC)


onsuccess:
    say(f"\nThe results are in {LAYOUT.root}. Open {LAYOUT.report.name} there.")
    if STUDY.synthetic:
        say(SYNTHETIC)


wildcard_constraints:
    job=r"[\w-]+",
    name=r"[\w-]+",


def needs(stage):
    return lambda wildcards: JOBS.by_stage[stage][wildcards.job].needs


def items(stage):
    return lambda wildcards: JOBS.by_stage[stage][wildcards.job].items


def predictions_of(rows):
    if SETTINGS.from_predictions:
        return [PREDICTIONS.path(LAYOUT.predictions(run)) for run in runs_of(rows).values()]
    return JOBS.predictions_for(rows)


def analyses_of(analyses):
    if SETTINGS.from_predictions:
        return [ANALYSIS.path(LAYOUT.analysis(analysis)) for analysis in analyses]
    return JOBS.receipts_for("explain", (analysis.id for analysis in analyses))


def pictures_of(figure):
    return [] if SETTINGS.from_predictions else JOBS.manifests(it.dataset for it in figure.pictured)


def segmenter_scores():
    if SETTINGS.from_predictions:
        folders = map(LAYOUT.segmenter_scores, STUDY.scored_sets.values())
        return list(map(SEGMENTER_SCORES.path, folders))
    return JOBS.receipts_for("score", STUDY.scored_sets)


def appearance(wildcards, output):
    return json.dumps(APPEARANCES[Path(output.receipt)])
