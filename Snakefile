"""fundusgraph: from photographs to tables. config/config.yaml says which study to run."""

from snakemake.utils import min_version

min_version("9.0")


include: "workflow/rules/common.smk"


if not SETTINGS.from_predictions:

    include: "workflow/rules/check.smk"
    include: "workflow/rules/check_inputs.smk"
    include: "workflow/rules/data.smk"
    include: "workflow/rules/generate.smk"
    include: "workflow/rules/segment.smk"
    include: "workflow/rules/train.smk"
    include: "workflow/rules/prepare.smk"
    include: "workflow/rules/doctor.smk"


include: "workflow/rules/report.smk"
include: "workflow/rules/terminal.smk"


rule all:
    """Every result of the study, so that a deleted one is rebuilt even if the report is current."""
    default_target: True
    localrule: True
    input:
        [jobs.targets for jobs in JOBS.values()],
