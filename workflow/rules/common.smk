"""Loads the study, and holds the functions that the rules share."""

import json
import os
import re
import sys
from pathlib import Path

from snakemake.logging import logger
from snakemake.settings.types import DeploymentMethod

ROOT = Path(workflow.basedir)
# A plain clone has not installed the package.
if (ROOT / "src/fundusgraph").is_dir():
    sys.path.insert(0, str(ROOT / "src"))

from fundusgraph.core import formats
from fundusgraph.core.errors import FundusgraphError
from fundusgraph.core.progress import say
from fundusgraph.stages import STAGES, planned_items
from fundusgraph.study.archive import archive_notice
from fundusgraph.study.cluster import explain_failure, submits_jobs
from fundusgraph.study.freshness import FORCED, PENDING
from fundusgraph.study.generation import TINY
from fundusgraph.study.launch import keep_conda_to_conda_forge, lock_until_exit, shell_function
from fundusgraph.study.model_code import PLANNED
from fundusgraph.study.placement import GIVEN_GPU, Placement
from fundusgraph.study.plan import runs_of
from fundusgraph.study.preflight import absence_notice, require_inputs, require_predictions
from fundusgraph.study.resolve import load_study
from fundusgraph.study.settings import Settings

# Loading changes no file, so a dry run is safe while the study runs.
try:
    SETTINGS = Settings.load(config, ROOT / "config")
    STUDY = load_study(SETTINGS)
    ITEMS = planned_items(STUDY)
    if workflow.is_main_process and SETTINGS.from_predictions:
        require_predictions(STUDY)
    # These two targets need no data. Snakemake tells a Snakefile its targets only after loading it.
    elif workflow.is_main_process and {"doctor", "plan"}.isdisjoint(sys.argv):
        require_inputs(STUDY)
        if notice := archive_notice(STUDY, ITEMS["restore"]):
            say(notice)
        if STUDY.absences:
            say(absence_notice(STUDY))
except FundusgraphError as error:
    sys.exit(f"Error: {error}")

LAYOUT = STUDY.layout
OUT = LAYOUT.root

CORES, NODES = workflow.resource_settings.cores, workflow.resource_settings.nodes
CLUSTER = workflow.remote_exec or submits_jobs(CORES, NODES, sys.argv[1:])
if CLUSTER and workflow.is_main_process:
    logger.addFilter(explain_failure)
PLACEMENT = Placement(STUDY, CORES or 1, CLUSTER)
if PLACEMENT.gpus and "gpu" not in workflow.global_resources:
    workflow.register_resource("gpu", PLACEMENT.gpus)
TABLES_ENV = "../../envs/tables.yaml"
CUDA_ENV = "../../envs/cuda126.yaml" if SETTINGS.torch == "cu126" else "../../envs/cuda.yaml"
TORCH_ENV = CUDA_ENV if PLACEMENT.on_gpu else "../../envs/cpu.yaml"

USE_CONDA = DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method
if USE_CONDA:
    keep_conda_to_conda_forge()
VARIABLES = {PLANNED: json.dumps(STUDY.code.fingerprints)}
if PLACEMENT.on_gpu and (PLACEMENT.gpus or workflow.remote_exec):
    VARIABLES[GIVEN_GPU] = "1"
COMMAND = shell_function(SETTINGS, USE_CONDA, VARIABLES)
shell.prefix("set -euo pipefail; {COMMAND}")
# Priorities. What others wait for goes first, or the last long job would run alone.
BEFORE_TRAINING, TRAINING = 2, 1

# Starting a job and importing torch takes several seconds, which is longer than one of the demo's
# runs. So in a study with `runs_per_job`, a rule with many items is a single job, which has the
# outputs of all and deals them to processes. Other studies should not do that: each run would wait
# for the inputs of all, and a failure puts back the old records of the whole job.
BATCHED = STUDY.compute.runs_per_job > 1

SYNTHETIC = (
    "\nThis study uses SYNTHETIC phantoms: its scores say nothing about real eyes.\n"
    "For real photographs, run this. It downloads DeepDRiD and IDRiD into DIR, if need be:\n"
    "    snakemake --cores all --config study=open data_root=DIR\n"
)
JOBS = {}


class Jobs:
    """The jobs of one rule: one for each of its stage's items, or with `together` one for all.

    Args:
        rule: The rule's name.
        stage: The rule's entry in `fundusgraph.stages.STAGES`, if that has another name.
        only: Picks the rule's items, where several rules share a stage.
        wildcard: Gives the value of `{id}` for an item, where that is not the item's id.
        sized_as: The rule's entry in config/resources.yaml, if that is not its stage's.
    """

    def __init__(self, rule, stage=None, only=None, wildcard=None, together=False, sized_as=None):
        self.stage = STAGES[stage or rule]
        planned = ITEMS[self.stage.name].items()
        self.items = {name: item for name, item in planned if not only or only(item)}
        self._ids = {wildcard(self.items[name]) if wildcard else name: name for name in self.items}
        self._together = together and bool(self.items)
        self._checked = set()
        self.inputs = []
        self.log = LAYOUT.log(rule, "all" if self._together else "{id}")
        self.threads = lambda wildcards: PLACEMENT.threads(sized_as or rule, self.ids(wildcards))
        self.resources = resources_of(sized_as or rule, self.ids)
        # Rules that write the same kind of file tell their items apart by this pattern.
        self.constraint = "|".join(map(re.escape, self._ids)) or "(?!)"
        JOBS[rule] = self

    def ids(self, wildcards):
        """The ids of one job's items."""
        return list(self.items) if self._together else [self._ids[wildcards.id]]

    def output(self, pattern):
        """An output under the results folder. A job for all items has one for each."""
        if self._together:
            return [OUT / pattern.format(id=value) for value in self._ids]
        return OUT / pattern

    def input(self, files_of):
        """An input function that lists `files_of(item)` for each item of a job."""
        self.inputs.append(files_of)

        def files(wildcards):
            self._rerun_if_stale(ids := self.ids(wildcards))
            return list(dict.fromkeys(path for name in ids for path in files_of(self.items[name])))

        return files

    @property
    def targets(self):
        """One output of each item."""
        return [self.stage.files(LAYOUT, item)[0] for item in self.items.values()]

    def _rerun_if_stale(self, ids):
        """Tell Snakemake of the changes that it cannot see, which study/freshness.py lists."""
        for name in set(ids) - self._checked if workflow.is_main_process else ():
            self._checked.add(name)
            if self.stage.is_stale(STUDY, name, self.items[name]):
                workflow.dag.forcefiles.add(str(self.stage.files(LAYOUT, self.items[name])[0]))


def resources_of(stage, ids=lambda wildcards: ()):
    """A rule's memory, time limit and GPU, from config/resources.yaml."""

    def mem_mb(wildcards):
        return round(1000 * PLACEMENT.request(stage, ids(wildcards)).memory_gb)

    def runtime(wildcards, attempt):
        return STUDY.resources.minutes(PLACEMENT.request(stage, ids(wildcards)), attempt)

    return {"mem_mb": mem_mb, "runtime": runtime, **({"gpu": 1} if PLACEMENT.gpu(stage) else {})}


def mark_planned_jobs():
    """Mark each item that is about to be built as pending, or as forced if the user asks that.

    A job keeps finished work that is still current, unless it finds its item forced.
    """
    asked = workflow.dag_settings
    named = {*asked.forcerun, *(asked.targets if asked.forcetargets else ())}
    named = set(map(os.path.abspath, named))
    for job in workflow.dag.needrun_jobs():
        if jobs := JOBS.get(job.rule.name):
            for name in jobs.ids(job.wildcards):
                item = jobs.items[name]
                files = map(os.path.abspath, jobs.stage.files(LAYOUT, item))
                forced = job.rule in workflow.dag.forcerules or not named.isdisjoint(files)
                state = FORCED if forced else PENDING
                if workflow.touch:
                    state = jobs.stage.fingerprint(STUDY, item)
                jobs.stage.set_state(LAYOUT, name, state)


onstart:
    if not lock_until_exit(LAYOUT.lock):
        sys.exit(
            f"Error: another Snakemake is at work in {OUT}. Wait for it, or stop it. "
            "`fundusgraph plan` shows how far it is."
        )
    if not SETTINGS.from_predictions:
        STUDY.claim_folder()
    mark_planned_jobs()
    if STUDY.synthetic:
        say(SYNTHETIC)


onsuccess:
    if LAYOUT.report.exists():
        say(f"\nThe results are in {OUT}. Open {LAYOUT.report.name} there.")
    if STUDY.synthetic:
        say(SYNTHETIC)


def prediction_jobs(rule, kind, **options):
    """The jobs that predict one kind of run. Their `{id}` is <model>/<the dataset tested on>."""

    def folder(run):
        return LAYOUT.predictions(run).relative_to(OUT / "predictions").as_posix()

    return Jobs(rule, "predict", lambda run: run.kind == kind, folder, **options)


# The files that rules pass to each other, by the items that they belong to.


def manifests(*datasets):
    return [path for dataset in datasets for path in LAYOUT.manifest_files(dataset)]


def splits(*runs):
    return [path for run in runs for path in formats.SPLIT.paths(LAYOUT.split(run.split))]


def caches(*runs):
    return [formats.CACHE.path(LAYOUT.cache(run.cache)) for run in runs]


def bases(*sets):
    return [formats.BASE_MODEL.path(LAYOUT.base_model(generators)) for generators in sets]


def generators(generated):
    specs = generated.generators.values()
    return [formats.GENERATOR.path(LAYOUT.generator(spec)) for spec in specs]


def shards(generated):
    return list(map(LAYOUT.shard, generated.shards.values()))


def segmenters(*networks):
    """A network that the user gives as weights comes from no rule."""
    trained = (network for network in networks if network and not network.weights)
    return [formats.SEGMENTER.path(LAYOUT.segmenter(network)) for network in trained]


def scores(*sets):
    return [formats.SEGMENTER_SCORES.path(LAYOUT.segmenter_scores(spec)) for spec in sets]


def findings(*runs):
    return [formats.FINDINGS.path(LAYOUT.findings(run.findings)) for run in runs if run.findings]


def models(*runs):
    return [formats.MODEL.path(LAYOUT.model(run)) for run in runs]


def predictions(*runs):
    return [formats.PREDICTIONS.path(LAYOUT.predictions(run)) for run in runs]


def analyses(*specs):
    return [formats.ANALYSIS.path(LAYOUT.analysis(spec)) for spec in specs]


def annotated_datasets(spec):
    """The datasets that a segmenter, or a set of them, is trained and scored on."""
    return [use.dataset for use in STUDY.training_sets(spec)]


def generator_data(generators):
    """The manifests of the datasets that a set of generators learns from and makes views for."""
    return manifests(generators.teacher.dataset, generators.source.dataset)


def restored_data(item):
    """The manifest and split that put an archived run's eyes back in order."""
    return [*manifests(item.dataset), *splits(item)] if item.id in STUDY.runs else []


def pictured_data(figure):
    """The manifests of the datasets whose photographs a figure shows, if any are at hand."""
    return [] if SETTINGS.from_predictions else manifests(*(use.dataset for use in figure.pictured))


def check_summaries(study):
    """The counts from the datasets' checks. With `from_predictions`, the report may do without."""
    datasets = () if SETTINGS.from_predictions else study.photographed.values()
    return [formats.CHECK_SUMMARY.path(LAYOUT.check_summary(dataset)) for dataset in datasets]
