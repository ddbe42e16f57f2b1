"""Tables, figures and the report. They are made from predictions, and need no torch."""

TABLE = Jobs("table", sized_as="report")
FIGURE = Jobs("figure", sized_as="report")
REPORT = Jobs("report", together=True)


rule table:
    """Write one table as CSV, Markdown and LaTeX."""
    localrule: True
    input:
        predictions=TABLE.input(lambda table: predictions(*runs_of(table.all_rows).values())),
    output:
        report(OUT / "tables/{id}.csv", category="Tables"),
        OUT / "tables/{id}.md",
        OUT / "tables/{id}.tex",
    log:
        TABLE.log,
    params:
        ids=TABLE.ids,
    threads: TABLE.threads
    resources:
        **TABLE.resources,
    conda:
        TABLES_ENV
    shell:
        "fundusgraph table {params.ids:q} --threads {threads} 2>&1 | tee {log:q} >&2"


rule figure:
    """Draw one figure as PNG and PDF."""
    localrule: True
    input:
        predictions=FIGURE.input(lambda figure: predictions(*runs_of(figure.all_rows).values())),
        analyses=FIGURE.input(lambda figure: analyses(*figure.analyses)),
        photographs=FIGURE.input(pictured_data),
    output:
        report(OUT / "figures/{id}.png", category="Figures"),
        OUT / "figures/{id}.pdf",
    log:
        FIGURE.log,
    params:
        ids=FIGURE.ids,
    threads: FIGURE.threads
    resources:
        **FIGURE.resources,
    conda:
        TABLES_ENV
    shell:
        "fundusgraph figure {params.ids:q} --threads {threads} 2>&1 | tee {log:q} >&2"


rule report:
    """Gather the tables and figures, with each model's confusion matrix and curves."""
    localrule: True
    input:
        predictions=REPORT.input(lambda study: predictions(*study.runs.values())),
        analyses=REPORT.input(lambda study: analyses(*study.analyses.values())),
        scores=REPORT.input(lambda study: scores(*study.scored_sets.values())),
        checks=REPORT.input(check_summaries),
        figures=REPORT.input(lambda study: FIGURE.targets),
    output:
        OUT / "report.html",
        OUT / "metrics.csv",
        OUT / "runs.csv",
        OUT / "statistics.csv",
        OUT / "ledger.csv",
        OUT / "scores.json",
        STUDY.sweep_files,
    log:
        REPORT.log,
    params:
        ids=REPORT.ids,
    threads: REPORT.threads
    resources:
        **REPORT.resources,
    conda:
        TABLES_ENV
    shell:
        "fundusgraph report {params.ids:q} --threads {threads} 2>&1 | tee {log:q} >&2"
