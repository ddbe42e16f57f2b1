"""From a dataset to its manifest, splits and image cache."""


rule manifest:
    """List a dataset's eyes, with a checksum of each photograph. Phantoms are drawn first."""
    output:
        LAYOUT.receipt("manifest", "{job}"),
    log:
        LAYOUT.log("manifest", "{job}"),
    params:
        ids=items("manifest"),
    threads: ALL_CORES
    conda:
        "../../envs/tables.yaml"
    shell:
        "{FUNDUSGRAPH} manifest {params.ids:q} {OPTIONS} --threads {threads} --receipt={output:q}"
        " 2>&1 | tee {log:q} >&2"


rule split:
    """Draw a dataset's splits."""
    input:
        needs("split"),
    output:
        LAYOUT.receipt("split", "{job}"),
    log:
        LAYOUT.log("split", "{job}"),
    params:
        ids=items("split"),
    threads: 1
    conda:
        "../../envs/tables.yaml"
    shell:
        "{FUNDUSGRAPH} split {params.ids:q} {OPTIONS} --threads {threads} --receipt={output:q}"
        " 2>&1 | tee {log:q} >&2"


rule cache:
    """Crop and resize every photograph, once."""
    input:
        needs("cache"),
    output:
        LAYOUT.receipt("cache", "{job}"),
    log:
        LAYOUT.log("cache", "{job}"),
    params:
        ids=items("cache"),
    threads: ALL_CORES
    conda:
        "../../envs/tables.yaml"
    shell:
        "{FUNDUSGRAPH} cache {params.ids:q} {OPTIONS} --threads {threads} --receipt={output:q}"
        " 2>&1 | tee {log:q} >&2"
