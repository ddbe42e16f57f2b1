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
    threads: STUDY.compute.threads or ALL_CORES
    conda:
        "../../envs/train.yaml"
    shell:
        "{FUNDUSGRAPH} segmenter {params.ids:q} {OPTIONS} {SELECTION} --threads {threads}"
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
    threads: STUDY.compute.threads or ALL_CORES
    conda:
        "../../envs/train.yaml"
    shell:
        "{FUNDUSGRAPH} score {params.ids:q} {OPTIONS} --threads {threads}"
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
    threads: STUDY.compute.threads or ALL_CORES
    conda:
        "../../envs/train.yaml"
    shell:
        "{FUNDUSGRAPH} findings {params.ids:q} {OPTIONS} --threads {threads}"
        " --receipt={output:q} 2>&1 | tee {log:q} >&2"


rule segmenters:
    """Only train and score the segmenters, as for `fundusgraph segment`."""
    localrule: True
    input:
        [job.receipt for stage in ("segmenter", "score") for job in JOBS.by_stage[stage].values()],
