"""The frozen segmenters: trained, scored, and run once on every photograph."""


rule segmenter:
    """Fit one network, on no copy of a photograph that it will be tested on."""
    input:
        needs("segmenter"),
    output:
        LAYOUT.receipt("segmenter", "{job}"),
    log:
        LAYOUT.log("segmenter", "{job}"),
    params:
        ids=items("segmenter"),
    priority: BEFORE_TRAINING
    threads: threads_of("segmenter")
    resources:
        mem_mb=memory("segmenter"),
        runtime=minutes("segmenter"),
        gpu=gpus("segmenter"),
    conda:
        TORCH_ENV
    shell:
        "fundusgraph segmenter {params.ids:q} --threads {threads}"
        " --receipt={output:q} 2>&1 | tee {log:q} >&2"


rule score:
    """Score a set of segmenters on the annotated test photographs."""
    input:
        needs("score"),
    output:
        LAYOUT.receipt("score", "{job}"),
    log:
        LAYOUT.log("score", "{job}"),
    params:
        ids=items("score"),
    threads: threads_of("score")
    resources:
        mem_mb=memory("score"),
        runtime=minutes("score"),
        gpu=gpus("score"),
    conda:
        TORCH_ENV
    shell:
        "fundusgraph score {params.ids:q} --threads {threads}"
        " --receipt={output:q} 2>&1 | tee {log:q} >&2"


rule findings:
    """Store each photograph's disc, fovea and lesions."""
    input:
        needs("findings"),
    output:
        LAYOUT.receipt("findings", "{job}"),
    log:
        LAYOUT.log("findings", "{job}"),
    params:
        ids=items("findings"),
    priority: BEFORE_TRAINING
    threads: threads_of("findings")
    resources:
        mem_mb=memory("findings"),
        runtime=minutes("findings"),
        gpu=gpus("findings"),
    conda:
        TORCH_ENV
    shell:
        "fundusgraph findings {params.ids:q} --threads {threads}"
        " --receipt={output:q} 2>&1 | tee {log:q} >&2"


rule segmenters:
    """Only train and score the segmenters, as for `fundusgraph segment`."""
    localrule: True
    input:
        [job.receipt for stage in ("segmenter", "score") for job in JOBS.by_stage[stage].values()],
