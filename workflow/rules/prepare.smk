"""Targets short of training: the data, the plan, all that needs a network, and DVC's links."""


rule datasets:
    """Download and check the study's datasets, or draw its phantoms."""
    localrule: True
    input:
        MANIFEST.targets,


rule plan:
    """Take a few steps of each network where training would run, and note hours and memory."""
    output:
        OUT / "plan.txt",
    log:
        LAYOUT.log("plan", "plan"),
    threads: PLACEMENT.threads("plan", ())
    resources:
        **resources_of("plan"),
    conda:
        TORCH_ENV
    shell:
        "{{ text=$(fundusgraph plan --measure --threads {threads})"
        ' && echo "$text" > {output:q}; }} 2>&1 | tee {log:q} >&2'


rule weights:
    """Fetch the pretrained backbones. Other libraries cache them, so this looks every time."""
    localrule: True
    output:
        temp(touch(OUT / "data/downloads/backbones")),
    log:
        LAYOUT.log("weights", "weights"),
    resources:
        **resources_of("weights"),
    conda:
        TORCH_ENV
    shell:
        "fundusgraph weights 2>&1 | tee {log:q} >&2"


rule prepare:
    """Build the conda environments, and fetch datasets and weights, for nodes without a network."""
    localrule: True
    input:
        rules.weights.output,
        DOWNLOAD.targets,
        bases(*(spec for spec in STUDY.bases.values() if spec.base != TINY)),
    log:
        LAYOUT.log("prepare", "prepare"),
    # None of the inputs needs this environment, so naming it here has it built.
    conda:
        TABLES_ENV
    shell:
        "echo 'Prepared: no job of this study needs the network now.' | tee {log:q} >&2"


rule share:
    """Link the datasets into the results, for DVC. Nothing is trained."""
    localrule: True
    log:
        LAYOUT.log("share", "share"),
    conda:
        TABLES_ENV
    shell:
        "fundusgraph share 2>&1 | tee {log:q} >&2"
