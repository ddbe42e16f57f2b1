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

  # DVC wants every output to exist, so what a study lacks becomes an empty folder.
  datasets:
    desc: The photographs and their labels
    cmd: >-
      mkdir -p ${results}/${study}/data/phantoms ${results}/${study}/data/generated
      data/DeepDRiD data/IDRiD
      data/APTOS data/CheXpert data/DDR data/DRTiD data/FGADR data/Messidor-2 data/MFIDDR
    always_changed: true
    deps:
      - ${results}/${study}/predictions
    outs:
      - ${results}/${study}/data/phantoms: *shared
      - data/DeepDRiD: *shared
      - data/IDRiD: *shared
      # These may not be passed on, nor may what can reproduce their pictures. DVC records their
      # checksums and stores nothing. If the remote is private and the licences allow it, change
      # `cache` to true in the next line, which holds for all that is marked *restricted.
      - data/APTOS: &restricted {persist: true, cache: false}
      - data/CheXpert: *restricted
      - data/DDR: *restricted
      - data/DRTiD: *restricted
      - data/FGADR: *restricted
      - data/Messidor-2: *restricted
      - data/MFIDDR: *restricted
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
