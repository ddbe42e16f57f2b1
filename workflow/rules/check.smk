"""The check of users' models, which all training waits for."""

from fundusgraph.study.model_code import check_id

# A model needs no check if its runs are all trained, or if it has passed with this code.
UNTRAINED = [run for run in ITEMS["train"].values() if not models(run)[0].exists()]
TO_CHECK = {name for name in map(check_id, UNTRAINED) if not LAYOUT.model_check(name).exists()}
CHECK = Jobs(
    "check_model", only=lambda run: check_id(run) in TO_CHECK, together=True, sized_as="predict"
)


if CHECK.items:

    rule check_model:
        """Try each user's model on one batch of phantoms, as `fundusgraph try` does."""
        output:
            CHECK.output("model_checks/{id}.txt"),
        log:
            CHECK.log,
        params:
            ids=CHECK.ids,
        # On one machine it runs first and alone, so that its traceback ends the output.
        priority: BEFORE_TRAINING + 1
        threads: CHECK.threads if CLUSTER else CORES or 1
        resources:
            **CHECK.resources,
        conda:
            TORCH_ENV
        shell:
            "fundusgraph check_model {params.ids:q} --threads {threads} 2>&1 | tee {log:q} >&2"
