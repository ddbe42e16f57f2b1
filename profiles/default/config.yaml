# Snakemake loads this by itself.

# Snakemake's lock outlives a killed run. The workflow takes one that does not.
nolock: true
rerun-incomplete: true
# Results appear whole or not at all, so a failed job has nothing to clear away. On a cluster, a
# failed `predict` would otherwise take the finished model of its group with it.
keep-incomplete: true
# Ids and fingerprints cover the settings and the data, and an edited rule should rerun nothing.
rerun-triggers: [mtime]
