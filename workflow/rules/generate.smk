"""DreamBooth generators, and the datasets that they make."""


rule base:
    """Fetch the base model, or build and pretrain the tiny one."""
    # A cluster's nodes may have no network.
    localrule: True
    input:
        needs("base"),
    output:
        LAYOUT.receipt("base", "{job}"),
    log:
        LAYOUT.log("base", "{job}"),
    params:
        ids=items("base"),
    threads: STUDY.compute.threads or ALL_CORES
    conda:
        "../../envs/generate.yaml"
    shell:
        "{FUNDUSGRAPH} base {params.ids:q} {OPTIONS} --threads {threads}"
        " --receipt={output:q} 2>&1 | tee {log:q} >&2"


rule generator:
    """Fine-tune each generator, from its last checkpoint if it has one. No test eye is read."""
    input:
        needs("generator"),
    output:
        LAYOUT.receipt("generator", "{job}"),
    log:
        LAYOUT.log("generator", "{job}"),
    params:
        ids=items("generator"),
    threads: STUDY.compute.threads or ALL_CORES
    conda:
        "../../envs/generate.yaml"
    shell:
        "{FUNDUSGRAPH} generator {params.ids:q} {OPTIONS} --threads {threads}"
        " --receipt={output:q} 2>&1 | tee {log:q} >&2"


rule generate:
    """Generate each shard's pictures, less those that are there."""
    input:
        needs("generate"),
    output:
        LAYOUT.receipt("generate", "{job}"),
    log:
        LAYOUT.log("generate", "{job}"),
    params:
        ids=items("generate"),
    threads: STUDY.compute.threads or ALL_CORES
    conda:
        "../../envs/generate.yaml"
    shell:
        "{FUNDUSGRAPH} generate {params.ids:q} {OPTIONS} --threads {threads}"
        " --receipt={output:q} 2>&1 | tee {log:q} >&2"


rule assemble:
    """List a generated dataset's eyes in a manifest."""
    input:
        needs("assemble"),
    output:
        LAYOUT.receipt("assemble", "{job}"),
    log:
        LAYOUT.log("assemble", "{job}"),
    params:
        ids=items("assemble"),
    threads: STUDY.compute.threads or ALL_CORES
    conda:
        "../../envs/tables.yaml"
    shell:
        "{FUNDUSGRAPH} assemble {params.ids:q} {OPTIONS} --threads {threads}"
        " --receipt={output:q} 2>&1 | tee {log:q} >&2"
