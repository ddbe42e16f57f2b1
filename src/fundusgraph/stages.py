"""The table of the workflow's stages: each stage's items, its function, and its files.

An item is one thing to build, such as a split or a run. workflow/rules/ says which items wait for
which. A costly stage skips an item whose stored checksum still matches its inputs, so a job that
Snakemake starts needlessly repeats no training.

Snakemake imports this module, so each function imports its libraries only when it is called.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from fundusgraph.core import formats
from fundusgraph.core.errors import ConfigError
from fundusgraph.core.files import read_path_list, write_text
from fundusgraph.core.progress import say
from fundusgraph.study import freshness
from fundusgraph.study.archive import Archive, Archived, archivable, restorable
from fundusgraph.study.availability import record_absences
from fundusgraph.study.dataset_specs import DatasetSpec, GeneratorSet, GeneratorSpec, Shard
from fundusgraph.study.freshness import Stage
from fundusgraph.study.launch import in_workflow
from fundusgraph.study.layout import Layout
from fundusgraph.study.model_code import check_id, users_models
from fundusgraph.study.plan import FigureSpec, Study, TableSpec
from fundusgraph.study.ready import ready_grader
from fundusgraph.study.render_hash import render_hash, report_hash
from fundusgraph.study.run_names import variant_name
from fundusgraph.study.sharing import link_for_dvc
from fundusgraph.study.specs import (
    AnalysisSpec,
    CacheSpec,
    FindingsSpec,
    RunSpec,
    SegmenterSet,
    SegmenterSpec,
    SplitSpec,
)

if TYPE_CHECKING:
    from fundusgraph.training.hardware import Hardware


@dataclass
class Job:
    """One call of a stage's command: the study, and the threads and device that it may use."""

    study: Study
    threads: int

    @cached_property
    def hardware(self) -> "Hardware":
        """The device. It is set up on first use, which spares an idle job the import of torch."""
        from fundusgraph.training.hardware import set_up_hardware

        compute = self.study.compute
        return set_up_hardware(compute.device, compute.precision, self.threads, job=True)


class SharedStage(Stage):
    """A stage whose results are copied from another study that has them, unless it is forced."""

    def discard(self, layout: Layout, item: object) -> None:
        write_text(layout.forced(self.files(layout, item)[0]), "")
        super().discard(layout, item)


def _download(job: Job, dataset: DatasetSpec) -> None:
    from fundusgraph.data.download import obtain

    obtain(dataset, job.study.layout.source(dataset), job.study.download)


def _weights(job: Job, study: Study) -> None:
    from fundusgraph.models.backbones.availability import fetch_weights

    recipes = [run.recipe for run in study.trained.values() if not run.start_from]
    recipes += [spec.recipe for spec in study.segmenters.values() if not spec.encoder_of]
    backbones = {
        recipe.backbone.name: (recipe.backbone, recipe.preparation.size)
        for recipe in recipes
        if recipe.backbone.weights == "pretrained"
    }
    fetch_weights(backbones.values())
    say("Every pretrained backbone of the study is on this machine.")


def _manifest(job: Job, dataset: DatasetSpec) -> None:
    from fundusgraph.data.stages import make_manifest

    make_manifest(job.study.layout, dataset, job.threads, job.study.protocol(dataset))


def _overlap(job: Job, study: Study) -> None:
    from fundusgraph.data.stages import make_overlap

    datasets = study.photographed.values()
    make_overlap(study.layout, [(dataset, study.protocol(dataset)) for dataset in datasets])


def _base(job: Job, generators: GeneratorSet) -> None:
    from fundusgraph.generation.stages import make_base
    from fundusgraph.training.hardware import set_up_hardware

    set_up_hardware("cpu", "float32", job.threads, job=True)
    make_base(job.study.layout, generators)


def _generator(job: Job, spec: GeneratorSpec) -> None:
    from fundusgraph.generation.stages import make_generators

    make_generators(job.study, [spec], job.hardware)


def _generate(job: Job, shard: Shard) -> None:
    from fundusgraph.generation.stages import make_shard

    make_shard(job.study.layout, shard, job.hardware)


def _assemble(job: Job, dataset: DatasetSpec) -> None:
    from fundusgraph.data.generated import assemble
    from fundusgraph.data.pools import assemble_pool

    if dataset.pool:
        assemble_pool(job.study.layout, dataset)
    else:
        assemble(job.study.layout, dataset, job.threads)


def _split(job: Job, spec: SplitSpec) -> None:
    from fundusgraph.data.stages import make_splits

    make_splits(job.study.layout, [spec])


def _cache(job: Job, spec: CacheSpec) -> None:
    from fundusgraph.data.stages import make_cache

    make_cache(job.study.layout, spec, job.threads)


def _segmenter(job: Job, spec: SegmenterSpec) -> None:
    from fundusgraph.segmentation.stages import make_segmenter

    make_segmenter(job.study, spec, job.hardware)


def _score(job: Job, segmenters: SegmenterSet) -> None:
    from fundusgraph.segmentation.stages import make_scores

    make_scores(job.study, segmenters, job.hardware)


def _findings(job: Job, spec: FindingsSpec) -> None:
    from fundusgraph.segmentation.stages import make_findings

    make_findings(job.study, spec, job.hardware)


def _check_model(job: Job, run: RunSpec) -> None:
    if not (path := job.study.layout.model_check(check_id(run))).exists():
        from fundusgraph.planning.model_check import check_model

        if job.study.code:
            job.study.code.require_unchanged(run.model.target)
        summary = check_model(run, job.hardware)
        write_text(path, f"{run.model.target}\n{summary}\n")
        say(f"{variant_name(job.study, run)}: {run.model.target} has passed its check.")


def _train(job: Job, run: RunSpec) -> None:
    from fundusgraph.data.eyes import RunData
    from fundusgraph.training.status import is_trained, keep_superseded, shared_model

    if is_trained(data := RunData(job.study.layout, run)):
        return
    model, set_aside = shared_model(data), partial(keep_superseded, data)
    if not model.copy(set_aside):  # A copy needs neither torch nor a GPU.
        from fundusgraph.training.monitor import Monitor
        from fundusgraph.training.stages import train_run

        if job.study.code:
            job.study.code.require_unchanged(run.model.target)
        monitor = Monitor.of(job.study, run)
        # A sweep can do without a candidate, but a row cannot do without its run.
        train = partial(train_run, data, job.hardware, monitor, run.id not in job.study.runs)
        model.copy_or_train(train, set_aside)


def _predict(job: Job, run: RunSpec) -> None:
    from fundusgraph.data.eyes import RunData
    from fundusgraph.metrics.ensembles import average_predictions
    from fundusgraph.metrics.imported import import_predictions
    from fundusgraph.training.status import is_packed, is_predicted

    if run.candidates:
        _choose(job, run)
    elif run.kind == "ensemble":
        average_predictions(job.study.layout, run)
    elif run.kind == "imported":
        import_predictions(RunData(job.study.layout, run))
    elif not (is_predicted(data := RunData(job.study.layout, run)) and is_packed(data)):
        from fundusgraph.grading.packing import pack_model
        from fundusgraph.training.stages import predict_run

        if job.study.code:
            job.study.code.require_unchanged(run.model.target)
        if not is_predicted(data):
            predict_run(data, job.hardware)
        if not is_packed(data):
            pack_model(data)


def _choose(job: Job, run: RunSpec) -> None:
    """Predict with a sweep's best candidate, and with no other."""
    from fundusgraph.core.locks import wait_for_lock
    from fundusgraph.training.tuning import choose, save_choice

    layout = job.study.layout
    chosen, sweep = choose(layout, run)
    # The candidate may also be a row of its own, or belong to another sweep.
    with wait_for_lock(layout.item_lock("predict", chosen.id), f"Waiting for {chosen.id}."):
        _predict(job, chosen)
        save_choice(layout, run, chosen, sweep)


def _restorable(study: Study) -> dict[str, Archived]:
    """A job keeps to the workflow's plan, though other jobs may have added results since."""
    items = archivable(study)
    return items if in_workflow() else {name: items[name] for name in sorted(restorable(study))}


def _restore(job: Job, item: Archived) -> None:
    from fundusgraph.metrics.archived import copy_folder, restore_analysis, restore_run

    layout, archive = job.study.layout, Archive.of(job.study)
    if isinstance(item, RunSpec):
        restore_run(layout, archive, item)
    elif isinstance(item, AnalysisSpec):
        restore_analysis(layout, archive, item)
    else:
        copy_folder(archive.segmenter_scores(item), layout.segmenter_scores(item))


def _explain(job: Job, spec: AnalysisSpec) -> None:
    from fundusgraph.explanation.stages import make_analysis
    from fundusgraph.models.factory import find_class
    from fundusgraph.training.tuning import stored_choice

    find_class(spec.run.model.target)  # The study names the class, so the model may load it.
    run = stored_choice(job.study.layout, spec.run)
    make_analysis(job.study, replace(spec, run=run), job.hardware)


def _ship(job: Job, study: Study) -> None:
    if not study.shipment:
        raise ConfigError(
            f"The study '{study.name}' ships nothing. Name the study 'ready', and run all of it."
        )
    from fundusgraph.shipping.stage import ship

    ship(study, study.shipment, job.threads)


def _table(job: Job, table: TableSpec) -> None:
    from fundusgraph.reporting.tables import write_table

    write_table(job.study.layout, table)


def _figure(job: Job, figure: FigureSpec) -> None:
    from fundusgraph.reporting.figures import write_figure

    write_figure(job.study.layout, figure)


def _report(job: Job, study: Study) -> None:
    from fundusgraph.reporting.report import write_report_and_listings

    record_absences(study)
    write_report_and_listings(study)


# fmt: off
STAGES = {stage.name: stage for stage in (
    Stage("check_model", "Try each user's model on one batch, before anything is trained.",
          lambda study: users_models(study.trained.values()), _check_model,
          lambda layout, run: [layout.model_check(check_id(run))]),
    Stage("download", "Fetch and unpack the datasets that the data root lacks.",
          lambda study: study.photographed, _download,
          lambda layout, dataset: [layout.downloaded(dataset)], freshness.download_inputs),
    Stage("weights", "Fetch the pretrained backbones, for jobs that will have no network.",
          lambda study: {"weights": study}, _weights),
    Stage("manifest", "Check each dataset, and list the eyes that can be used.",
          lambda study: study.photographed, _manifest,
          lambda layout, dataset: layout.manifest_files(dataset), freshness.manifest_inputs,
          claims_folder=True),
    Stage("overlap", "Look for photographs that the study's datasets have in common.",
          lambda study: {"overlap": study}, _overlap,
          lambda layout, _: [layout.overlap], lambda study, _: sorted(study.photographed)),
    SharedStage("base", "Fetch the generators' base model, or pretrain the tiny one.",
          lambda study: study.bases, _base,
          lambda layout, spec: formats.BASE_MODEL.paths(layout.base_model(spec)),
          freshness.base_inputs, fetches=True),
    SharedStage("generator", "Fine-tune the view generators with DreamBooth.",
          lambda study: study.generators, _generator,
          lambda layout, spec: formats.GENERATOR.paths(layout.generator(spec))),
    SharedStage("generate", "Generate the views that are lacking.",
          lambda study: study.shards, _generate,
          lambda layout, shard: [layout.shard(shard), *read_path_list(layout.shard(shard))]),
    Stage("assemble", "List the eyes of each generated or pooled dataset.",
          lambda study: study.assembled, _assemble,
          lambda layout, dataset: layout.manifest_files(dataset)),
    Stage("split", "Draw the splits.",
          lambda study: {run.split.id: run.split for run in study.runs.values()}, _split,
          lambda layout, spec: formats.SPLIT.paths(layout.split(spec)), freshness.split_inputs),
    Stage("cache", "Crop, resize and cache the photographs.",
          lambda study: study.caches, _cache,
          lambda layout, spec: formats.CACHE.paths(layout.cache(spec))),
    SharedStage("segmenter", "Train the lesion, disc and fovea segmenters.",
          lambda study: study.segmenters, _segmenter,
          lambda layout, spec: formats.SEGMENTER.paths(layout.segmenter(spec)),
          freshness.segmenter_inputs),
    Stage("score", "Score the segmenters on the annotated test photographs.",
          lambda study: study.scored_sets, _score,
          freshness.archivable_files, freshness.score_inputs, archived=True),
    Stage("findings", "Run the segmenters once on every photograph.",
          lambda study: study.findings, _findings,
          freshness.findings_files, freshness.findings_inputs),
    SharedStage("train", "Train the runs that are not finished.",
          lambda study: study.trained, _train,
          lambda layout, run: formats.MODEL.paths(layout.model(run)),
          lambda _, run: [run.first_weights], claims_folder=True),
    Stage("predict", "Predict each run or sweep and write its card; or import or average.",
          lambda study: study.runs, _predict,
          freshness.prediction_files, lambda _, run: [run.imported],
          claims_folder=True, archived=True),
    Stage("restore", "Take runs, analyses and segmenters' scores from the study's archive.",
          _restorable, _restore,
          freshness.archivable_files, freshness.restore_inputs),
    Stage("explain", "Compute what the figures on trained lesion graphs show.",
          lambda study: study.analyses, _explain,
          freshness.archivable_files, archived=True),
    Stage("ship", "Train the quality check, and write the study's models for the package.",
          lambda study: {"ship": study}, _ship,
          lambda layout, _: [*formats.MODEL.paths(ready_grader(layout.shipment)),
                             *formats.QUALITY.paths(layout.quality)],
          lambda study, _: [study.shipment and study.shipment.id]),
    Stage("table", "Write tables as CSV, Markdown and LaTeX.",
          lambda study: study.tables, _table,
          lambda layout, table: [*layout.table(table.id).values()],
          lambda _, table: [render_hash(table)]),
    Stage("figure", "Draw figures as PNG and PDF.",
          lambda study: study.figures, _figure,
          lambda layout, figure: [*layout.figure(figure.id).values()],
          lambda _, figure: [render_hash(figure)]),
    Stage("report", "Write report.html, and the scores and runs behind it.",
          lambda study: {"report": study}, _report,
          lambda layout, study: [layout.report, *study.sweep_files],
          lambda study, _: [report_hash(study)]),
    Stage("share", "Link the study's datasets into its results, for DVC.",
          lambda study: {"share": study}, lambda _, study: link_for_dvc(study)),
)}
# fmt: on


def planned_items(study: Study) -> dict[str, dict[str, Any]]:
    """Return the items that the workflow builds, by stage and id.

    A result that is restored from the study's archive needs no other stage, and neither do the
    caches and segmenters that only restored runs would use.
    """
    restored = _restorable(study)
    wanted = (run for run in study.runs.values() if run.has_model and run.id not in restored)
    runs = [each for run in wanted for each in run.alternatives]
    findings = {run.findings.id: run.findings for run in runs if run.findings}
    scored = [segmenters for name, segmenters in study.scored_sets.items() if name not in restored]
    sets = [*scored, *(spec.segmenters for spec in findings.values())]
    networks = {network.id for segmenters in sets for network in segmenters.networks}
    return {
        **{
            name: {key: item for key, item in stage.items(study).items() if key not in restored}
            for name, stage in STAGES.items()
        },
        "download": {name: data for name, data in study.photographed.items() if data.sources},
        "overlap": {"overlap": study} if len(study.photographed) > 1 else {},
        "cache": {run.cache.id: run.cache for run in runs},
        "segmenter": {name: spec for name, spec in study.segmenters.items() if name in networks},
        "findings": findings,
        "train": {run.id: run for run in runs if run.kind == "trained"},
        "restore": restored,
        "ship": {"ship": study} if study.shipment else {},
    }
