"""From a dataset's archives to its manifest, splits and image cache.

An output in `update()` is not deleted before its job, which keeps it if it is still current.
"""

DOWNLOAD = Jobs("download")
MANIFEST = Jobs("manifest")
OVERLAP = Jobs("overlap", together=True)
ASSEMBLE = Jobs("assemble")
SPLIT = Jobs("split", together=BATCHED)
CACHE = Jobs("cache")


rule download:
    """Fetch and unpack what the data root lacks. No file that it holds is changed."""
    # A cluster's nodes may have no network.
    localrule: True
    input:
        # No file is needed. The function has the job run again when an archive is lacking.
        DOWNLOAD.input(lambda dataset: []),
    output:
        touch(OUT / "data/downloads/{id}.done"),
    log:
        DOWNLOAD.log,
    params:
        ids=DOWNLOAD.ids,
    threads: DOWNLOAD.threads
    resources:
        **DOWNLOAD.resources,
    conda:
        "../../envs/download.yaml"
    shell:
        "fundusgraph download {params.ids:q} --threads {threads} 2>&1 | tee {log:q} >&2"


rule manifest:
    """Check a dataset's photographs and labels, and list the eyes that can be used."""
    input:
        download=MANIFEST.input(lambda data: [LAYOUT.downloaded(data)] if data.sources else []),
    output:
        OUT / "data/manifests/{id}/manifest.json",
        OUT / "data/manifests/{id}/photographs.csv",
        OUT / "data/manifests/{id}/annotations.csv",
        OUT / "data/checks/{id}/check.json",
        OUT / "data/checks/{id}/problems.csv",
        OUT / "predictions/checks/{id}/summary.json",
    wildcard_constraints:
        id=MANIFEST.constraint,
    log:
        MANIFEST.log,
    params:
        ids=MANIFEST.ids,
    priority: BEFORE_TRAINING
    threads: MANIFEST.threads
    resources:
        **MANIFEST.resources,
    conda:
        TABLES_ENV
    shell:
        "fundusgraph manifest {params.ids:q} --threads {threads} 2>&1 | tee {log:q} >&2"


if OVERLAP.items:

    rule overlap:
        """Look for photographs that the study's datasets have in common."""
        input:
            manifests=OVERLAP.input(lambda study: manifests(*study.photographed.values())),
        output:
            OUT / "data/overlap.csv",
        log:
            OVERLAP.log,
        params:
            ids=OVERLAP.ids,
        priority: BEFORE_TRAINING
        threads: OVERLAP.threads
        resources:
            **OVERLAP.resources,
        conda:
            TABLES_ENV
        shell:
            "fundusgraph overlap {params.ids:q} --threads {threads} 2>&1 | tee {log:q} >&2"


rule assemble:
    """List the eyes of a pooled or a generated dataset in a manifest."""
    input:
        origins=ASSEMBLE.input(lambda data: manifests(*data.origins)),
        pictures=ASSEMBLE.input(lambda data: shards(data.generated) if data.generated else []),
    output:
        OUT / "data/manifests/{id}/manifest.json",
        OUT / "data/manifests/{id}/photographs.csv",
        OUT / "data/manifests/{id}/annotations.csv",
    wildcard_constraints:
        id=ASSEMBLE.constraint,
    log:
        ASSEMBLE.log,
    params:
        ids=ASSEMBLE.ids,
    priority: BEFORE_TRAINING
    threads: ASSEMBLE.threads
    resources:
        **ASSEMBLE.resources,
    conda:
        TABLES_ENV
    shell:
        "fundusgraph assemble {params.ids:q} --threads {threads} 2>&1 | tee {log:q} >&2"


rule split:
    """Assign a dataset's eyes to training, validation and test."""
    # It takes less time than a cluster's queue.
    localrule: True
    input:
        manifest=SPLIT.input(lambda split: manifests(split.dataset)),
    output:
        update(SPLIT.output("data/splits/{id}/split.json")),
        update(SPLIT.output("data/splits/{id}/parts.csv")),
    log:
        SPLIT.log,
    params:
        ids=SPLIT.ids,
    priority: BEFORE_TRAINING
    threads: SPLIT.threads
    resources:
        **SPLIT.resources,
    conda:
        TABLES_ENV
    shell:
        "fundusgraph split {params.ids:q} --threads {threads} 2>&1 | tee {log:q} >&2"


rule cache:
    """Crop and resize every photograph once, into images.npy."""
    input:
        manifest=CACHE.input(lambda cache: manifests(cache.dataset)),
    output:
        update(OUT / "data/cache/{id}/cache.json"),
    log:
        CACHE.log,
    params:
        ids=CACHE.ids,
    priority: BEFORE_TRAINING
    threads: CACHE.threads
    resources:
        **CACHE.resources,
    conda:
        TABLES_ENV
    shell:
        "fundusgraph cache {params.ids:q} --threads {threads} 2>&1 | tee {log:q} >&2"
