"""Tables, figures and the report, from predictions alone."""


rule table:
    """Write one table as CSV, Markdown and LaTeX."""
    localrule: True
    input:
        lambda w: predictions_of(STUDY.tables[w.name].all_rows),
    output:
        **LAYOUT.table("{name}"),
        receipt=LAYOUT.receipt("table", "{name}"),
    log:
        LAYOUT.log("table", "{name}"),
    params:
        appearance=appearance,
    threads: threads_of("report")
    resources:
        mem_mb=memory("report"),
        runtime=minutes("report"),
    conda:
        "../../envs/tables.yaml"
    shell:
        "fundusgraph table {wildcards.name:q} 2>&1 | tee {log:q} >&2"
        " && echo {params.appearance:q} > {output.receipt:q}"


rule figure:
    """Draw one figure as PNG and PDF."""
    localrule: True
    input:
        lambda w: predictions_of(STUDY.figures[w.name].all_rows),
        lambda w: analyses_of(STUDY.figures[w.name].analyses),
        lambda w: pictures_of(STUDY.figures[w.name]),
    output:
        **LAYOUT.figure("{name}"),
        receipt=LAYOUT.receipt("figure", "{name}"),
    log:
        LAYOUT.log("figure", "{name}"),
    params:
        appearance=appearance,
    threads: threads_of("report")
    resources:
        mem_mb=memory("report"),
        runtime=minutes("report"),
    conda:
        "../../envs/tables.yaml"
    shell:
        "fundusgraph figure {wildcards.name:q} 2>&1 | tee {log:q} >&2"
        " && echo {params.appearance:q} > {output.receipt:q}"


rule report:
    """Gather the tables and figures, with each model's confusion matrix and curves."""
    localrule: True
    input:
        predictions_of(STUDY.rows),
        analyses_of(STUDY.analyses.values()),
        segmenter_scores(),
        [LAYOUT.figure(name)["png"] for name in STUDY.figures],
    output:
        LAYOUT.report,
        LAYOUT.metrics,
        LAYOUT.runs,
        LAYOUT.statistics,
        LAYOUT.ledger,
        LAYOUT.scores,
        receipt=LAYOUT.receipt("report", "report"),
    log:
        LAYOUT.log("report", "report"),
    params:
        appearance=appearance,
    threads: threads_of("report")
    resources:
        mem_mb=memory("report"),
        runtime=minutes("report"),
    conda:
        "../../envs/tables.yaml"
    shell:
        "fundusgraph report 2>&1 | tee {log:q} >&2"
        " && echo {params.appearance:q} > {output.receipt:q}"
