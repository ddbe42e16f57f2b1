"""Analyses of trained lesion graphs. Their numbers go with the predictions."""


rule explain:
    """Edit or attribute each test photograph's graph, encoding the photograph once."""
    input:
        needs("explain"),
    output:
        LAYOUT.receipt("explain", "{job}"),
    log:
        LAYOUT.log("explain", "{job}"),
    params:
        ids=items("explain"),
    threads: STUDY.compute.threads or ALL_CORES
    conda:
        "../../envs/train.yaml"
    shell:
        "{FUNDUSGRAPH} explain {params.ids:q} {OPTIONS} --threads {threads}"
        " --receipt={output:q} 2>&1 | tee {log:q} >&2"
