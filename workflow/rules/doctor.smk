"""The check of a machine, as a job that is placed as training would be. It needs no dataset."""


rule doctor:
    """Try the device and each kind of network where training would run."""
    # The report is a log, so that it is kept when a check fails, and is made anew on each call.
    log:
        report=OUT / "doctor.json",
        text=LAYOUT.log("doctor", "doctor"),
    params:
        folder=lambda wildcards: OUT,
    retries: 0
    threads: PLACEMENT.threads("doctor", ())
    resources:
        **resources_of("doctor"),
    conda:
        TORCH_ENV
    shell:
        "fundusgraph doctor --out {params.folder:q} --threads {threads} 2>&1 | tee {log.text:q} >&2"
