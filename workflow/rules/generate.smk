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
    priority: BEFORE_TRAINING
    threads: threads_of("base")
    resources:
        mem_mb=memory("base"),
        runtime=minutes("base"),
    conda:
        TORCH_ENV
    shell:
        "fundusgraph base {params.ids:q} --threads {threads}"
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
    priority: BEFORE_TRAINING
    threads: threads_of("generator")
    resources:
        mem_mb=memory("generator"),
        runtime=minutes("generator"),
        gpu=gpus("generator"),
    conda:
        TORCH_ENV
    shell:
        "fundusgraph generator {params.ids:q} --threads {threads}"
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
    priority: BEFORE_TRAINING
    threads: threads_of("generate")
    resources:
        mem_mb=memory("generate"),
        runtime=minutes("generate"),
        gpu=gpus("generate"),
    conda:
        TORCH_ENV
    shell:
        "fundusgraph generate {params.ids:q} --threads {threads}"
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
    priority: BEFORE_TRAINING
    threads: threads_of("assemble")
    resources:
        mem_mb=memory("assemble"),
        runtime=minutes("assemble"),
    conda:
        "../../envs/tables.yaml"
    shell:
        "fundusgraph assemble {params.ids:q} --threads {threads}"
        " --receipt={output:q} 2>&1 | tee {log:q} >&2"
