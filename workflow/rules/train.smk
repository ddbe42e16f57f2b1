"""Training, the five ways in which a run gets its predictions, and what follows from those."""

TRAIN = Jobs("train", together=BATCHED)
PREDICT = prediction_jobs("predict", "trained", together=BATCHED)
CHOOSE = prediction_jobs("choose", "tuned", together=BATCHED, sized_as="predict")
EXTERNAL = prediction_jobs("predict_external", "external", together=BATCHED, sized_as="predict")
IMPORT = prediction_jobs("import_predictions", "imported", sized_as="report")
ENSEMBLE = prediction_jobs("ensemble", "ensemble", sized_as="report")
RESTORE = Jobs("restore", together=True, sized_as="report")
EXPLAIN = Jobs("explain", together=BATCHED)
SHIP = Jobs("ship", together=True)


rule train:
    """Train a run, from its last checkpoint if it has one. No test eye is read."""
    input:
        manifests=TRAIN.input(lambda run: manifests(run.dataset, *run.dataset.origins)),
        split=TRAIN.input(splits),
        cache=TRAIN.input(caches),
        findings=TRAIN.input(findings),
        checks=model_checks(TRAIN),
    output:
        update(TRAIN.output("models/{id}/model.json")),
        update(TRAIN.output("models/{id}/history.csv")),
    log:
        TRAIN.log,
    params:
        ids=TRAIN.ids,
    priority: TRAINING
    threads: TRAIN.threads
    resources:
        **TRAIN.resources,
    conda:
        TORCH_ENV
    shell:
        "fundusgraph train {params.ids:q} --threads {threads} 2>&1 | tee {log:q} >&2"


rule predict:
    """Apply a saved model to its validation and test eyes, and write its card."""
    input:
        model=PREDICT.input(models),
        manifest=PREDICT.input(lambda run: manifests(run.dataset)),
        split=PREDICT.input(splits),
        cache=PREDICT.input(caches),
        findings=PREDICT.input(findings),
    output:
        update(PREDICT.output("predictions/{id}/predictions.json")),
        update(PREDICT.output("predictions/{id}/test.csv")),
        update(PREDICT.output("predictions/{id}/validation.csv")),
    wildcard_constraints:
        id=PREDICT.constraint,
    log:
        PREDICT.log,
    params:
        ids=PREDICT.ids,
    threads: PREDICT.threads
    resources:
        **PREDICT.resources,
    conda:
        TORCH_ENV
    shell:
        "fundusgraph predict {params.ids:q} --threads {threads} 2>&1 | tee {log:q} >&2"


rule choose:
    """Pick a sweep's best candidate on the split's validation eyes, and predict with it alone."""
    input:
        models=CHOOSE.input(lambda run: models(*run.candidates)),
        manifest=CHOOSE.input(lambda run: manifests(run.dataset)),
        split=CHOOSE.input(splits),
        caches=CHOOSE.input(lambda run: caches(*run.candidates)),
        findings=CHOOSE.input(lambda run: findings(*run.candidates)),
    output:
        update(CHOOSE.output("predictions/{id}/predictions.json")),
        update(CHOOSE.output("predictions/{id}/test.csv")),
        update(CHOOSE.output("predictions/{id}/validation.csv")),
    wildcard_constraints:
        id=CHOOSE.constraint,
    log:
        CHOOSE.log,
    params:
        ids=CHOOSE.ids,
    threads: CHOOSE.threads
    resources:
        **CHOOSE.resources,
    conda:
        TORCH_ENV
    shell:
        "fundusgraph predict {params.ids:q} --threads {threads} 2>&1 | tee {log:q} >&2"


rule predict_external:
    """Test a model on another dataset, with the calibration from its first predictions."""
    input:
        model=EXTERNAL.input(lambda run: models(*run.alternatives)),
        calibration=EXTERNAL.input(lambda run: predictions(run.model_of)),
        manifest=EXTERNAL.input(lambda run: manifests(run.dataset)),
        split=EXTERNAL.input(splits),
        cache=EXTERNAL.input(lambda run: caches(*run.alternatives)),
        findings=EXTERNAL.input(lambda run: findings(*run.alternatives)),
    output:
        update(EXTERNAL.output("predictions/{id}/predictions.json")),
        update(EXTERNAL.output("predictions/{id}/test.csv")),
        update(EXTERNAL.output("predictions/{id}/validation.csv")),
    wildcard_constraints:
        id=EXTERNAL.constraint,
    log:
        EXTERNAL.log,
    params:
        ids=EXTERNAL.ids,
    threads: EXTERNAL.threads
    resources:
        **EXTERNAL.resources,
    conda:
        TORCH_ENV
    shell:
        "fundusgraph predict {params.ids:q} --threads {threads} 2>&1 | tee {log:q} >&2"


rule import_predictions:
    """Match a user's table of predictions to a split's test eyes."""
    localrule: True
    input:
        manifest=IMPORT.input(lambda run: manifests(run.dataset)),
        split=IMPORT.input(splits),
    output:
        update(IMPORT.output("predictions/{id}/predictions.json")),
        update(IMPORT.output("predictions/{id}/test.csv")),
        update(IMPORT.output("predictions/{id}/validation.csv")),
    wildcard_constraints:
        id=IMPORT.constraint,
    log:
        IMPORT.log,
    params:
        ids=IMPORT.ids,
    threads: IMPORT.threads
    resources:
        **IMPORT.resources,
    conda:
        TABLES_ENV
    shell:
        "fundusgraph predict {params.ids:q} --threads {threads} 2>&1 | tee {log:q} >&2"


rule ensemble:
    """Average the predictions of an ensemble's members."""
    localrule: True
    input:
        members=ENSEMBLE.input(lambda run: predictions(*run.members)),
    output:
        update(ENSEMBLE.output("predictions/{id}/predictions.json")),
        update(ENSEMBLE.output("predictions/{id}/test.csv")),
        update(ENSEMBLE.output("predictions/{id}/validation.csv")),
    wildcard_constraints:
        id=ENSEMBLE.constraint,
    log:
        ENSEMBLE.log,
    params:
        ids=ENSEMBLE.ids,
    threads: ENSEMBLE.threads
    resources:
        **ENSEMBLE.resources,
    conda:
        TABLES_ENV
    shell:
        "fundusgraph predict {params.ids:q} --threads {threads} 2>&1 | tee {log:q} >&2"


if RESTORE.items:

    rule restore:
        """Copy archived predictions, analyses and segmenters' scores, in place of training."""
        localrule: True
        input:
            splits=RESTORE.input(restored_data),
        output:
            update(RESTORE.targets),
        log:
            RESTORE.log,
        params:
            ids=RESTORE.ids,
        threads: RESTORE.threads
        resources:
            **RESTORE.resources,
        conda:
            TABLES_ENV
        shell:
            "fundusgraph restore {params.ids:q} --threads {threads} 2>&1 | tee {log:q} >&2"


rule explain:
    """Edit or attribute the graph of each test photograph, for the figures on lesions."""
    input:
        model=EXPLAIN.input(lambda spec: models(*spec.run.alternatives)),
        manifest=EXPLAIN.input(lambda spec: manifests(spec.run.dataset)),
        predictions=EXPLAIN.input(lambda spec: predictions(spec.run)),
    output:
        update(EXPLAIN.output("predictions/analyses/{id}/analysis.json")),
    wildcard_constraints:
        id=EXPLAIN.constraint,
    log:
        EXPLAIN.log,
    params:
        ids=EXPLAIN.ids,
    threads: EXPLAIN.threads
    resources:
        **EXPLAIN.resources,
    conda:
        TORCH_ENV
    shell:
        "fundusgraph explain {params.ids:q} --threads {threads} 2>&1 | tee {log:q} >&2"


if SHIP.items:

    rule ship:
        """Train the quality check, and write it, the grader and the segmenters for the package."""
        input:
            grader=SHIP.input(lambda study: predictions(study.shipment.grader)),
            tests=SHIP.input(lambda study: predictions(*study.shipment.tests)),
            segmenters=SHIP.input(lambda study: scores(study.shipment.segmenters)),
        output:
            OUT / "weights/ready/model.json",
            OUT / "weights/ready/weights.safetensors",
        log:
            SHIP.log,
        params:
            ids=SHIP.ids,
        threads: SHIP.threads
        resources:
            **SHIP.resources,
        conda:
            TORCH_ENV
        shell:
            "fundusgraph ship {params.ids:q} --threads {threads} 2>&1 | tee {log:q} >&2"
