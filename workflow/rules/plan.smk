"""The study's plan, measured where training would run: on a cluster, as a job of its own."""


rule plan:
    """Take a few steps of each network, and write down hours and memory. Nothing is trained."""
    output:
        LAYOUT.plan,
    log:
        LAYOUT.log("plan", "plan"),
    threads: STUDY.compute.threads or ALL_CORES
    conda:
        "../../envs/generate.yaml"
    shell:
        "{{ {FUNDUSGRAPH} plan --measure {OPTIONS} {SELECTION} --threads {threads} > {output:q}; }}"
        " 2>&1 | tee {log:q} >&2"
