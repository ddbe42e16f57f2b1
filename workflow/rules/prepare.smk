"""Targets short of training: the data alone, all that needs a network, and DVC's folders."""


rule datasets:
    """Download and check the study's datasets, or draw its phantoms."""
    localrule: True
    input:
        JOBS.manifests(STUDY.photographed.values()),


rule weights:
    """Fetch the pretrained backbones. They lie in caches of their own, so it always looks."""
    localrule: True
    output:
        temp(touch(LAYOUT.receipt("weights", "fetched"))),
    log:
        LAYOUT.log("weights", "weights"),
    threads: threads_of("weights")
    resources:
        mem_mb=memory("weights"),
        runtime=minutes("weights"),
    conda:
        TORCH_ENV
    shell:
        "fundusgraph weights 2>&1 | tee {log:q} >&2"


rule prepare:
    """Build the conda environments, and fetch datasets and weights, for nodes without a network."""
    localrule: True
    input:
        rules.weights.output,
        [job.receipt for job in JOBS.by_stage["download"].values()],
        JOBS.receipts_for("base", (name for name, it in STUDY.bases.items() if it.base != TINY)),
    log:
        LAYOUT.log("prepare", "prepare"),
    threads: 1
    resources:
        mem_mb=memory("report"),
        runtime=minutes("report"),
    # The one environment that none of its inputs needs.
    conda:
        "../../envs/tables.yaml"
    shell:
        "echo 'Prepared: no job of this study needs the network now.' | tee {log:q} >&2"


rule share:
    """Lay the results and the datasets out for DVC. Nothing is trained."""
    localrule: True
    log:
        LAYOUT.log("share", "share"),
    threads: 1
    resources:
        mem_mb=memory("report"),
        runtime=minutes("report"),
    conda:
        "../../envs/tables.yaml"
    shell:
        "fundusgraph share 2>&1 | tee {log:q} >&2"
