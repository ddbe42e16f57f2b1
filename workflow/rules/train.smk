"""Training and prediction. A job takes a list of runs, and skips the finished ones."""


rule train:
    """Fit each run, from its last checkpoint if it has one. No test eye is read."""
    input:
        needs("train"),
    output:
        LAYOUT.receipt("train", "{job}"),
    log:
        LAYOUT.log("train", "{job}"),
    params:
        ids=items("train"),
    threads: STUDY.compute.threads or ALL_CORES
    conda:
        "../../envs/train.yaml"
    shell:
        "{FUNDUSGRAPH} train {params.ids:q} {OPTIONS} --threads {threads} --receipt={output:q}"
        " 2>&1 | tee {log:q} >&2"


rule predict:
    """Apply each saved model to its validation and test eyes."""
    input:
        needs("predict"),
    output:
        LAYOUT.receipt("predict", "{job}"),
    log:
        LAYOUT.log("predict", "{job}"),
    params:
        ids=items("predict"),
    threads: STUDY.compute.threads or ALL_CORES
    conda:
        "../../envs/train.yaml"
    shell:
        "{FUNDUSGRAPH} predict {params.ids:q} {OPTIONS} --threads {threads} --receipt={output:q}"
        " 2>&1 | tee {log:q} >&2"
