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
    threads: threads_of("explain")
    resources:
        mem_mb=memory("explain"),
        runtime=minutes("explain"),
        gpu=gpus("explain"),
    conda:
        TORCH_ENV
    shell:
        "fundusgraph explain {params.ids:q} --threads {threads}"
        " --receipt={output:q} 2>&1 | tee {log:q} >&2"
