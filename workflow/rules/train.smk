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
    priority: TRAINING
    threads: threads_of("train")
    resources:
        mem_mb=memory("train"),
        runtime=minutes("train"),
        gpu=gpus("train"),
    conda:
        TORCH_ENV
    shell:
        "fundusgraph train {params.ids:q} --threads {threads} --receipt={output:q}"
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
    threads: threads_of("predict")
    resources:
        mem_mb=memory("predict"),
        runtime=minutes("predict"),
        gpu=gpus("predict"),
    conda:
        TORCH_ENV
    shell:
        "fundusgraph predict {params.ids:q} --threads {threads} --receipt={output:q}"
        " 2>&1 | tee {log:q} >&2"
