# Snakemake loads this by itself.

# Its own lock outlives a killed run. The workflow takes one that does not.
nolock: true
rerun-incomplete: true
# Receipts already notice changed settings and data, and an edited rule should retrain nothing.
rerun-triggers: [mtime]
