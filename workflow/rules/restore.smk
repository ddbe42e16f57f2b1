"""Runs that were finished earlier or elsewhere, and whose predictions git tracks."""


rule restore:
    """Copy archived predictions, analyses and segmenters' scores, in place of training."""
    localrule: True
    input:
        needs("restore"),
    output:
        LAYOUT.receipt("restore", "{job}"),
    log:
        LAYOUT.log("restore", "{job}"),
    params:
        ids=items("restore"),
    threads: 1
    resources:
        mem_mb=memory("report"),
        runtime=minutes("report"),
    conda:
        "../../envs/tables.yaml"
    shell:
        "fundusgraph restore {params.ids:q} --receipt={output:q} 2>&1 | tee {log:q} >&2"
