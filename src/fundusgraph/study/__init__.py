"""From the config to the runs, tables and figures of a study. Needs only what Snakemake does."""
