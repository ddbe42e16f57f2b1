"""From a dataset's archives to its manifest, splits and image cache."""


rule download:
    """Fetch and unpack what the data root lacks. What it holds is left as it is."""
    # A cluster's nodes may have no network.
    localrule: True
    output:
        LAYOUT.receipt("download", "{job}"),
    log:
        LAYOUT.log("download", "{job}"),
    params:
        ids=items("download"),
    threads: threads_of("download")
    resources:
        mem_mb=memory("download"),
        runtime=minutes("download"),
    conda:
        "../../envs/download.yaml"
    shell:
        "fundusgraph download {params.ids:q} --receipt={output:q}"
        " 2>&1 | tee {log:q} >&2"


rule manifest:
    """Read a dataset, check it as `fundusgraph check` does, and list the eyes that can be used."""
    input:
        needs("manifest"),
    output:
        LAYOUT.receipt("manifest", "{job}"),
    log:
        LAYOUT.log("manifest", "{job}"),
    params:
        ids=items("manifest"),
    priority: BEFORE_TRAINING
    threads: threads_of("manifest")
    resources:
        mem_mb=memory("manifest"),
        runtime=minutes("manifest"),
    conda:
        "../../envs/tables.yaml"
    shell:
        "fundusgraph manifest {params.ids:q} --threads {threads} --receipt={output:q}"
        " 2>&1 | tee {log:q} >&2"


rule overlap:
    """Look for photographs that the study's datasets have in common."""
    input:
        needs("overlap"),
    output:
        LAYOUT.receipt("overlap", "{job}"),
    log:
        LAYOUT.log("overlap", "{job}"),
    params:
        ids=items("overlap"),
    priority: BEFORE_TRAINING
    threads: threads_of("overlap")
    resources:
        mem_mb=memory("overlap"),
        runtime=minutes("overlap"),
    conda:
        "../../envs/tables.yaml"
    shell:
        "fundusgraph overlap {params.ids:q} --receipt={output:q}"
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
    priority: BEFORE_TRAINING
    threads: threads_of("split")
    resources:
        mem_mb=memory("split"),
        runtime=minutes("split"),
    conda:
        "../../envs/tables.yaml"
    shell:
        "fundusgraph split {params.ids:q} --threads {threads} --receipt={output:q}"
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
    priority: BEFORE_TRAINING
    threads: threads_of("cache")
    resources:
        mem_mb=memory("cache"),
        runtime=minutes("cache"),
    conda:
        "../../envs/tables.yaml"
    shell:
        "fundusgraph cache {params.ids:q} --threads {threads} --receipt={output:q}"
        " 2>&1 | tee {log:q} >&2"
