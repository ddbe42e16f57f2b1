"""The models that come with the package."""


rule ship:
    """Train the quality check, and write it, the grader and the segmenters for the package."""
    input:
        needs("ship"),
    output:
        LAYOUT.receipt("ship", "{job}"),
    log:
        LAYOUT.log("ship", "{job}"),
    params:
        ids=items("ship"),
    threads: threads_of("ship")
    resources:
        mem_mb=memory("ship"),
        runtime=minutes("ship"),
    conda:
        TORCH_ENV
    shell:
        "fundusgraph ship {params.ids:q} --threads {threads} --receipt={output:q}"
        " 2>&1 | tee {log:q} >&2"
