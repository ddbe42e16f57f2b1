"""DreamBooth generators, and the views that they make."""

BASE = Jobs("base")
GENERATOR = Jobs("generator", together=BATCHED)
GENERATE = Jobs("generate", together=BATCHED)


rule base:
    """Fetch the base model, or build and pretrain the tiny one."""
    # A cluster's nodes may have no network.
    localrule: True
    input:
        manifests=BASE.input(lambda spec: generator_data(spec) if spec.base == TINY else []),
        checks=model_checks(BASE, lambda spec: spec.base == TINY),
    output:
        update(OUT / "generators/{id}/base.json"),
    log:
        BASE.log,
    params:
        ids=BASE.ids,
    priority: BEFORE_TRAINING
    threads: BASE.threads
    resources:
        **BASE.resources,
    conda:
        TORCH_ENV
    shell:
        "fundusgraph base {params.ids:q} --threads {threads} 2>&1 | tee {log:q} >&2"


rule generator:
    """Fine-tune a generator, from its last checkpoint if it has one. No test eye is read."""
    input:
        base=GENERATOR.input(lambda spec: bases(spec.set)),
        manifests=GENERATOR.input(lambda spec: generator_data(spec.set)),
        checks=model_checks(GENERATOR),
    output:
        update(GENERATOR.output("generators/{id}/generator.json")),
    log:
        GENERATOR.log,
    params:
        ids=GENERATOR.ids,
    priority: BEFORE_TRAINING
    threads: GENERATOR.threads
    resources:
        **GENERATOR.resources,
    conda:
        TORCH_ENV
    shell:
        "fundusgraph generator {params.ids:q} --threads {threads} 2>&1 | tee {log:q} >&2"


rule generate:
    """Generate the pictures that a shard still lacks, and list them all."""
    input:
        generators=GENERATE.input(lambda shard: generators(shard.generated)),
        manifest=GENERATE.input(lambda shard: manifests(shard.generated.set.source.dataset)),
    output:
        update(GENERATE.output("data/generated/shards/{id}.paths")),
    log:
        GENERATE.log,
    params:
        ids=GENERATE.ids,
    priority: BEFORE_TRAINING
    threads: GENERATE.threads
    resources:
        **GENERATE.resources,
    conda:
        TORCH_ENV
    shell:
        "fundusgraph generate {params.ids:q} --threads {threads} 2>&1 | tee {log:q} >&2"
