"""Loads the study, and holds the functions that the rules share."""

import json
import shutil
import sys
from pathlib import Path

from snakemake.settings.types import DeploymentMethod

ROOT = Path(workflow.basedir)
# A plain clone has not installed the package.
if (ROOT / "src/fundusgraph").is_dir():
    sys.path.insert(0, str(ROOT / "src"))

from fundusgraph.core.errors import FundusgraphError
from fundusgraph.core.formats import ANALYSIS, PREDICTIONS, SEGMENTER_SCORES
from fundusgraph.core.locks import try_lock
from fundusgraph.core.progress import say
from fundusgraph.study.appearance import appearances, drop_outdated
from fundusgraph.study.archive import archive_notice
from fundusgraph.study.batches import Batches
from fundusgraph.study.generation import TINY
from fundusgraph.study.jobs import Jobs
from fundusgraph.study.launch import shell_function
from fundusgraph.study.model_code import PLANNED
from fundusgraph.study.placement import GIVEN_GPU, Placement
from fundusgraph.study.plan import runs_of
from fundusgraph.study.preflight import absence_notice, require_inputs, require_predictions
from fundusgraph.study.resolve import load_study
from fundusgraph.study.settings import Settings

try:
    SETTINGS = Settings.load(config, ROOT / "config")
    STUDY = load_study(SETTINGS)
    LAYOUT = STUDY.layout
    JOBS = Jobs(STUDY, Batches(LAYOUT, as_saved=not workflow.is_main_process))
    APPEARANCES = appearances(STUDY)
    if workflow.is_main_process:
        (require_predictions if SETTINGS.from_predictions else require_inputs)(STUDY)
        # Even for a dry run, as loading removes the receipts that are no longer true.
        if not (LOCK := try_lock(LAYOUT.lock)):
            sys.exit(
                f"Error: another Snakemake is at work in {LAYOUT.root}. Wait for it, or stop it. "
                "`fundusgraph plan` shows how far it is."
            )
        drop_outdated(APPEARANCES)
        if not SETTINGS.from_predictions:
            if notice := archive_notice(STUDY, JOBS.restored):
                say(notice)
            JOBS.drop_void_receipts()
            if STUDY.absences:
                say(absence_notice(STUDY))
except FundusgraphError as error:
    sys.exit(f"Error: {error}")

CORES, NODES = workflow.resource_settings.cores, workflow.resource_settings.nodes
# The executor is not known yet. One machine needs --cores, and a cluster --jobs.
CLUSTER = workflow.remote_exec or bool(NODES and (not CORES or shutil.which("sbatch")))
PLACEMENT = Placement(STUDY, CORES or 1, CLUSTER)
if PLACEMENT.gpus and "gpu" not in workflow.global_resources:
    workflow.register_resource("gpu", PLACEMENT.gpus)
TORCH_ENV = "../../envs/cuda.yaml" if PLACEMENT.on_gpu else "../../envs/cpu.yaml"

USE_CONDA = DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method
VARIABLES = {PLANNED: json.dumps(STUDY.code.fingerprints)}
if PLACEMENT.on_gpu and (PLACEMENT.gpus or workflow.remote_exec):
    VARIABLES[GIVEN_GPU] = "1"
COMMAND = shell_function(SETTINGS, USE_CONDA, VARIABLES)
shell.prefix("set -euo pipefail; {COMMAND}")
# Priorities. What others wait for goes first, or the last long job would run alone.
BEFORE_TRAINING, TRAINING = 2, 1

SYNTHETIC = (
    "\nThis study uses SYNTHETIC phantoms: its figures say nothing about real eyes.\n"
    "For real photographs, run this. It downloads DeepDRiD and IDRiD into DIR, if need be:\n"
    "    snakemake --cores all --config study=open data_root=DIR\n"
)


onstart:
    if not SETTINGS.from_predictions:
        STUDY.claim_folder()
        JOBS.batches.save()
    if STUDY.synthetic:
        say(SYNTHETIC)


onsuccess:
    if LAYOUT.report.exists():
        say(f"\nThe results are in {LAYOUT.root}. Open {LAYOUT.report.name} there.")
    if STUDY.synthetic:
        say(SYNTHETIC)


wildcard_constraints:
    job=r"[\w-]+",
    name=r"[\w-]+",


def needs(stage):
    return lambda wildcards: JOBS.by_stage[stage][wildcards.job].needs


def items(stage):
    """A rule that is no job of the study has one item."""
    if stage not in JOBS.by_stage:
        return lambda wildcards: ("",)
    return lambda wildcards: JOBS.by_stage[stage][wildcards.job].items


def threads_of(stage):
    return lambda wildcards: PLACEMENT.threads(stage, items(stage)(wildcards))


def memory(stage):
    return lambda wildcards: round(1000 * PLACEMENT.need(stage, items(stage)(wildcards)).memory_gb)


def minutes(stage):
    def of(wildcards, attempt):
        return STUDY.resources.minutes(PLACEMENT.need(stage, items(stage)(wildcards)), attempt)

    return of


def gpus(stage):
    return lambda wildcards: PLACEMENT.gpu(stage, items(stage)(wildcards))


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
