"""Tables, figures and the report, from predictions alone."""


rule table:
    """Write one table as CSV, Markdown and LaTeX."""
    localrule: True
    input:
        lambda w: predictions_of(STUDY.tables[w.name].rows),
    output:
        **LAYOUT.table("{name}"),
    log:
        LAYOUT.log("table", "{name}"),
    params:
        appearance=lambda w: appearance(STUDY.tables[w.name], STUDY.tables[w.name].rows),
    conda:
        "../../envs/tables.yaml"
    shell:
        "{FUNDUSGRAPH} table {wildcards.name:q} {OPTIONS} {SELECTION} 2>&1 | tee {log:q} >&2"


rule figure:
    """Draw one figure as PNG and PDF."""
    localrule: True
    input:
        lambda w: predictions_of(STUDY.figures[w.name].rows),
    output:
        **LAYOUT.figure("{name}"),
    log:
        LAYOUT.log("figure", "{name}"),
    params:
        appearance=lambda w: appearance(STUDY.figures[w.name], STUDY.figures[w.name].rows),
    conda:
        "../../envs/tables.yaml"
    shell:
        "{FUNDUSGRAPH} figure {wildcards.name:q} {OPTIONS} {SELECTION} 2>&1 | tee {log:q} >&2"


rule report:
    """Gather the tables and figures, with each model's confusion matrix and curves."""
    localrule: True
    input:
        predictions_of(STUDY.rows),
        [LAYOUT.figure(name)["png"] for name in STUDY.figures],
    output:
        LAYOUT.report,
        LAYOUT.metrics,
        LAYOUT.runs,
    log:
        LAYOUT.log("report", "report"),
    params:
        appearance=appearance([STUDY.title, STUDY.tables, STUDY.figures], STUDY.rows),
    conda:
        "../../envs/tables.yaml"
    shell:
        "{FUNDUSGRAPH} report {OPTIONS} {SELECTION} 2>&1 | tee {log:q} >&2"
