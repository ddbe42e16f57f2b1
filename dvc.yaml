# DVC stores what Snakemake makes; Snakemake alone knows what follows from what. The stages only
# name three parts, so that each can be pushed and pulled alone. See docs/reviewing.md.
vars:
  - config/config.yaml:study,results

stages:
  predictions:
    desc: Runs the study, and keeps all that its tables are made from
    cmd:
      - env PATH=".venv/bin:$PATH" snakemake --cores all
      - mkdir -p ${results}/${study}/predictions
    always_changed: true
    outs:
      # Without `persist`, DVC would delete finished work before each run.
      - ${results}/${study}/predictions: &shared {persist: true}
    metrics:
      - ${results}/${study}/scores.json: *shared

  # DVC gets links to the datasets that are at hand, and never a path in the data root: a pull
  # would replace the reviewer's own copy there.
  datasets:
    desc: The photographs and their labels
    cmd: env PATH=".venv/bin:$PATH" snakemake --cores 1 --force share
    always_changed: true
    deps:
      - ${results}/${study}/predictions
    outs:
      - ${results}/${study}/data/phantoms: *shared
      - ${results}/${study}/datasets: *shared
      # These may not be passed on, nor may what can reproduce their pictures. DVC records their
      # checksums and stores nothing. If the remote is private and the licences allow it, change
      # `cache` to true in the next line, which holds for all that is marked *restricted.
      - ${results}/${study}/restricted: &restricted {persist: true, cache: false}
      - ${results}/${study}/data/generated: *restricted

  weights:
    desc: The trained networks
    cmd: >-
      mkdir -p ${results}/${study}/models ${results}/${study}/segmenters
      ${results}/${study}/generators
    always_changed: true
    deps:
      - ${results}/${study}/predictions
    outs:
      - ${results}/${study}/models: *shared
      - ${results}/${study}/segmenters: *restricted
      - ${results}/${study}/generators: *restricted
