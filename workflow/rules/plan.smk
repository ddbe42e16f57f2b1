"""The study's plan, measured where training would run: on a cluster, as a job of its own."""


rule plan:
    """Take a few steps of each network, and write down hours and memory. Nothing is trained."""
    output:
        LAYOUT.plan,
    log:
        LAYOUT.log("plan", "plan"),
    threads: threads_of("plan")
    resources:
        mem_mb=memory("plan"),
        runtime=minutes("plan"),
        gpu=gpus("plan"),
    conda:
        TORCH_ENV
    shell:
        "{{ fundusgraph plan --measure --threads {threads} > {output:q}; }}"
        " 2>&1 | tee {log:q} >&2"
