"""fundusgraph: from photographs to tables. config/config.yaml says which study to run."""

from snakemake.utils import min_version

min_version("9.0")


include: "workflow/rules/common.smk"


if not SETTINGS.from_predictions:

    include: "workflow/rules/data.smk"
    include: "workflow/rules/generate.smk"
    include: "workflow/rules/segment.smk"
    include: "workflow/rules/train.smk"
    include: "workflow/rules/restore.smk"
    include: "workflow/rules/explain.smk"
    include: "workflow/rules/ship.smk"
    include: "workflow/rules/plan.smk"
    include: "workflow/rules/prepare.smk"


include: "workflow/rules/report.smk"


rule all:
    """Every table and figure of the study, and the report."""
    default_target: True
    localrule: True
    input:
        # Snakemake does not rebuild a deleted file that only lies on the way to its targets.
        [] if SETTINGS.from_predictions else JOBS.receipts,
        list(APPEARANCES),
        [path for name in STUDY.tables for path in LAYOUT.table(name).values()],
        [path for name in STUDY.figures for path in LAYOUT.figure(name).values()],
        rules.report.output,
