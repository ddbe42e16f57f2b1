"""The segmenters: trained, scored, and run once on every photograph."""

SEGMENTER = Jobs("segmenter")
SCORE = Jobs("score")
FINDINGS = Jobs("findings")


rule segmenter:
    """Train one network, on no copy of a photograph that a grader is tested on."""
    input:
        annotated=SEGMENTER.input(lambda spec: manifests(*annotated_datasets(spec))),
        graded=SEGMENTER.input(lambda spec: manifests(*STUDY.segmented_by(spec))),
        encoder=SEGMENTER.input(lambda spec: segmenters(spec.encoder_of)),
        checks=model_checks(SEGMENTER),
    output:
        update(OUT / "segmenters/{id}/segmenter.json"),
    log:
        SEGMENTER.log,
    params:
        ids=SEGMENTER.ids,
    priority: BEFORE_TRAINING
    threads: SEGMENTER.threads
    resources:
        **SEGMENTER.resources,
    conda:
        TORCH_ENV
    shell:
        "fundusgraph segmenter {params.ids:q} --threads {threads} 2>&1 | tee {log:q} >&2"


rule score:
    """Score a set of segmenters on the annotated test photographs."""
    input:
        annotated=SCORE.input(lambda spec: manifests(*annotated_datasets(spec))),
        segmenters=SCORE.input(lambda spec: segmenters(*spec.networks)),
    output:
        update(OUT / "predictions/segmenters/{id}/scores.json"),
    wildcard_constraints:
        id=SCORE.constraint,
    log:
        SCORE.log,
    params:
        ids=SCORE.ids,
    threads: SCORE.threads
    resources:
        **SCORE.resources,
    conda:
        TORCH_ENV
    shell:
        "fundusgraph score {params.ids:q} --threads {threads} 2>&1 | tee {log:q} >&2"


rule findings:
    """Store each photograph's disc, fovea and lesions."""
    input:
        manifest=FINDINGS.input(lambda spec: manifests(spec.dataset)),
        segmenters=FINDINGS.input(lambda spec: segmenters(*spec.segmenters.networks)),
    output:
        update(OUT / "data/findings/{id}/findings.json"),
    log:
        FINDINGS.log,
    params:
        ids=FINDINGS.ids,
    priority: BEFORE_TRAINING
    threads: FINDINGS.threads
    resources:
        **FINDINGS.resources,
    conda:
        TORCH_ENV
    shell:
        "fundusgraph findings {params.ids:q} --threads {threads} 2>&1 | tee {log:q} >&2"


rule segmenters:
    """Only train and score the segmenters, as for `fundusgraph segment`."""
    localrule: True
    input:
        SEGMENTER.targets,
        scores(*STUDY.scored_sets.values()),
