# Every config file is checked against one of these definitions when the workflow loads.
# A study may give part of an entry; `resolved_*` is what the entry must hold once it is merged.
# A `description` completes the sentence "... is not".
$schema: https://json-schema.org/draft/2020-12/schema
$defs:
  config:
    type: object
    additionalProperties: false
    properties:
      study: {type: [string, integer]}
      data_root: {type: [string, integer]}
      results: {type: [string, integer]}
      rows: {type: [array, string, "null"]}
      splits: {type: [array, string, integer, "null"]}
      tables: {type: [array, string, "null"]}
      figures: {type: [array, string, "null"]}
      fetch: {type: [array, string, "null"]}
      protocol: {$ref: "#/$defs/protocol"}
      from_predictions: {$ref: "#/$defs/switch"}
      reference: {type: [string, integer]}
      keep: {$ref: "#/$defs/switch"}
      scored_on: {enum: [test, validation, null]}
      download: {$ref: "#/$defs/switch"}
      torch: {enum: [cu126, cu130]}
      device: {$ref: "#/$defs/device"}
      precision: {$ref: "#/$defs/precision"}

  study:
    description: a set of keys and values
    type: object
    additionalProperties: false
    properties:
      extends: {type: string}
      title: {type: string}
      splits: {type: integer, minimum: 1, maximum: 100}
      protocol: {$ref: "#/$defs/protocol"}
      skip_absent: {type: boolean}
      only_own: {type: boolean}
      on_request: {type: array, items: {type: string}, uniqueItems: true}
      stand_ins: {type: boolean}
      resources: {$ref: "#/$defs/resources"}
      ship:
        type: [object, "null"]
        additionalProperties: false
        required: [grader, dataset, segmenters, licence, limits]
        properties:
          licence: {type: string}
          limits: {type: string}
          grader: {type: string}
          dataset: {type: string}
          segmenters: {type: string}
      shrink: {$ref: "#/$defs/recipe"}
      compute:
        type: object
        additionalProperties: false
        properties:
          runs_per_job: {$ref: "#/$defs/count"}
          threads: {type: [integer, "null"], minimum: 1}
          device: {$ref: "#/$defs/device"}
          precision: {$ref: "#/$defs/precision"}
      datasets: {$ref: "#/$defs/datasets"}
      models: {$ref: "#/$defs/models"}
      segmenters: {$ref: "#/$defs/segmenters"}
      generators: {$ref: "#/$defs/generators"}
      recipes: {$ref: "#/$defs/named", additionalProperties: {$ref: "#/$defs/recipe"}}
      tables: {$ref: "#/$defs/named", additionalProperties: {$ref: "#/$defs/table"}}
      figures: {$ref: "#/$defs/named", additionalProperties: {$ref: "#/$defs/figure"}}

  resources:
    type: object
    additionalProperties: false
    properties:
      longest_minutes: {$ref: "#/$defs/count"}
      all: {$ref: "#/$defs/need"}
      stages:
        type: object
        propertyNames:
          enum:
            [download, weights, manifest, overlap, split, cache, base, generator, generate, assemble,
             segmenter, score, findings, predict, explain, ship, doctor, plan, report]
        additionalProperties: {$ref: "#/$defs/need"}
      models: {$ref: "#/$defs/named", additionalProperties: {$ref: "#/$defs/need"}}
  need:
    type: object
    additionalProperties: false
    properties:
      threads: {$ref: "#/$defs/count"}
      memory_gb: {type: number, exclusiveMinimum: 0}
      minutes: {$ref: "#/$defs/count"}

  datasets: {$ref: "#/$defs/named", additionalProperties: {$ref: "#/$defs/dataset"}}
  dataset:
    type: object
    additionalProperties: false
    properties:
      title: {type: string}
      reader: {type: string}
      folder: {type: string}
      obtain: {type: string}
      credit: {type: string}
      views: {type: integer, minimum: 1, maximum: 16}
      grades: {type: array, items: {$ref: "#/$defs/grade_name"}, minItems: 2, uniqueItems: true}
      caveat: {type: string}
      fundus: {type: boolean}
      options: {type: object}
      allow:
        type: array
        items: {enum: [missing_image, unreadable_image, invalid_row, patient_leak, duplicate_leak]}
      published:
        type: object
        additionalProperties: {type: array, items: {type: integer, minimum: 0}}
      sources: {$ref: "#/$defs/named", additionalProperties: {$ref: "#/$defs/source"}}
      labels: {type: string}
      images: {type: string}
      masks: {type: [string, "null"]}
      sheet: {type: [string, integer]}
      encoding: {type: string}
      pattern: {type: string}
      eye_grade: {enum: [agreed, worst]}
      columns:
        type: object
        additionalProperties: false
        properties:
          image: &column {type: [string, "null"]}
          grade: *column
          patient: *column
          eye: *column
          visit: *column
          view: *column
          split: *column
      grade_map:
        type: object
        propertyNames:
          description: a grade as the table writes it. Put yes, no, on and off in quotes
          type: [string, number]
        additionalProperties: {$ref: "#/$defs/grade_name"}
      recipe: {type: string}
      phantom:
        type: object
        additionalProperties: false
        properties:
          train_patients: {$ref: "#/$defs/count"}
          test_patients: {$ref: "#/$defs/count"}
          size: {type: integer, minimum: 48, maximum: 2048}
          seed: {type: integer, minimum: 0}
          annotated: {type: boolean}
      generated:
        type: object
        additionalProperties: false
        properties:
          generators: {type: string}
          protocol: {enum: [by_grade, label_free]}
          probe: {type: boolean}
      pool: {$ref: "#/$defs/names", minItems: 2}
      leave_out: {type: string}
      train_only:
        type: [object, "null"]
        additionalProperties: false
        required: [seen_by]
        properties:
          seen_by: {type: string}
      split: {$ref: "#/$defs/split"}
      paper_split: {$ref: "#/$defs/split"}
  split:
    type: object
    additionalProperties: false
    properties:
      train_on: {$ref: "#/$defs/names"}
      validate_on: {type: array, items: {type: string}, uniqueItems: true}
      test_on: {type: array, items: {type: string}, uniqueItems: true}
      validation_fraction: {type: number, minimum: 0, exclusiveMaximum: 1}
      test_fraction: {$ref: "#/$defs/fraction"}
      train_fraction: {type: number, exclusiveMinimum: 0, maximum: 1}
      by: {enum: [patient, photograph]}
      folds: {type: [integer, "null"], minimum: 2}
  source:
    type: [object, "null"]
    additionalProperties: false
    properties:
      provides: {type: string}
      archive: {description: a file name ending in .zip, type: string, pattern: '^\w[^/\\]*\.zip$'}
      parts: {type: [integer, "null"], minimum: 1}
      url: {description: an http or https address, type: [string, "null"], pattern: '^https?://'}
      size: {type: [integer, "null"], minimum: 1}
      checksum:
        description: "md5: or sha256: and the digest"
        type: [string, "null"]
        pattern: '^(md5:[0-9a-fA-F]{32}|sha256:[0-9a-fA-F]{64})$'
      drive_folder: {type: [string, "null"]}
      kaggle_dataset: {type: [string, "null"]}
      kaggle_competition: {type: [string, "null"]}
      optional: {type: boolean}
      obtain: {type: string}
  resolved_generated: {properties: {generated: {required: [protocol]}}}
  resolved_dataset:
    required: [reader, views, grades, split]
    properties:
      sources: {additionalProperties: {required: [provides]}}
    allOf:
      - if: {properties: {reader: {const: table}}}
        then: {required: [labels]}
        else: {properties: {split: {required: [train_on]}}}
      - if: {properties: {reader: {const: phantom}}}
        then:
          required: [phantom]
          properties:
            views: {maximum: 4}
            grades: {minItems: 5, maxItems: 5}
            phantom: {required: [train_patients, test_patients]}
      - if: {properties: {reader: {const: aptos}}}
        then:
          properties:
            options: {additionalProperties: false, properties: {ids_file: {type: string}}}
      - if: {properties: {reader: {const: chexpert}}}
        then:
          properties:
            options:
              additionalProperties: false
              properties:
                target: {type: string}
                uncertain: {enum: [ignore, negative, positive]}
                pairing: {enum: [both, any]}

  models: {$ref: "#/$defs/named", additionalProperties: {$ref: "#/$defs/model"}}
  model:
    type: object
    additionalProperties: false
    properties:
      label: {type: string}
      model:
        description: of the form module:Class
        type: string
        pattern: '^[A-Za-z_]\w*(\.[A-Za-z_]\w*)*:[A-Za-z_]\w*$'
      extends: {type: string}
      version: {$ref: "#/$defs/count"}
      each_view: {type: boolean}
      min_views: {$ref: "#/$defs/count"}
      recipe: {type: string}
      segmenters: {type: [string, "null"]}
      settings: {type: object}
      # study/tuning.py checks its keys and values.
      sweep:
        description: "a list of values for each key, as in {learning_rate: [1e-4, 1e-3]}"
        type: [object, "null"]
      lesion_masks: {type: boolean}
      resources: {type: string}
      method_recipe: {$ref: "#/$defs/recipe"}
      tiny:
        type: object
        additionalProperties: false
        properties:
          settings: {type: object}
          recipe: {$ref: "#/$defs/recipe"}
      approximate: {type: boolean}
      from_scratch: {type: boolean}
      label_without_weights: {type: string}
      obtain_weights: {type: string}
      caveat: {type: string}
      splits: {type: [integer, "null"], minimum: 1}
      predictions: {type: string, minLength: 1}
      ensemble: {$ref: "#/$defs/names", minItems: 2}
      start_from: {type: [string, "null"], minLength: 1}
  # Any model's settings are checked when it is built. Those listed here fail sooner, on loading.
  resolved_model:
    allOf:
      - if: {properties: {model: {const: "fundusgraph.models.mvgfdr:MVGFDR"}}}
        then:
          properties:
            settings:
              additionalProperties: false
              properties:
                nodes: {type: integer, minimum: 2}
                k_theta: {$ref: "#/$defs/fraction"}
                fusion: {type: boolean}
                standardise: {type: boolean}
                rescale: {type: boolean}
                node_selection: {type: boolean}
                reprojection: {enum: [shared, per_view]}
                reconstructor: {enum: [cvr, gcr, none]}
                eta: {type: number, exclusiveMinimum: 0, maximum: 1}
                alpha: {type: number, minimum: 0}
                reconstructor_width: {$ref: "#/$defs/count"}
                reconstructor_depth: {$ref: "#/$defs/count"}
                reconstructor_heads: {$ref: "#/$defs/count"}
      - if: {properties: {model: {const: "fundusgraph.models.eyegraph:EyeGraph"}}}
        then:
          required: [segmenters]
          properties:
            segmenters: {type: string}
            settings:
              additionalProperties: false
              properties:
                width: {$ref: "#/$defs/count"}
                heads: {$ref: "#/$defs/count"}
                layers: {$ref: "#/$defs/count"}
                dropout: {$ref: "#/$defs/share"}
                most_lesions: {$ref: "#/$defs/count"}
                merging: {type: boolean}
                quadrants: {type: boolean}
                amounts: {type: boolean}
      - if: {properties: {model: {const: "fundusgraph.models.paragraph:PARAGraph"}}}
        then:
          required: [segmenters]
          properties:
            segmenters: {type: string}
            settings:
              additionalProperties: false
              properties:
                width: {$ref: "#/$defs/count"}
                heads: {$ref: "#/$defs/count"}
                layers: {$ref: "#/$defs/count"}
                dropout: {$ref: "#/$defs/share"}
                most_lesions: {$ref: "#/$defs/count"}
                lesions: {type: boolean}
                categories: {type: boolean}
                regions: {type: boolean}
                priors: {type: boolean}
                global_node: {type: boolean}
                late_fusion: {type: boolean}
                position_bias: {type: boolean}
                gating: {type: boolean}
                amounts: {type: boolean}

  segmenters: {$ref: "#/$defs/named", additionalProperties: {$ref: "#/$defs/segmenter_set"}}
  segmenter_set:
    type: object
    additionalProperties: false
    properties:
      datasets: {$ref: "#/$defs/names"}
      optional_datasets: {type: array, items: {type: string}, uniqueItems: true}
      threshold: {$ref: "#/$defs/fraction"}
      least_peak: {type: [number, "null"], exclusiveMinimum: 0, exclusiveMaximum: 1}
      half_turn: {type: boolean}
      lesions: {$ref: "#/$defs/segmenter"}
      disc: {$ref: "#/$defs/segmenter"}
      fovea: {$ref: "#/$defs/segmenter"}
  segmenter:
    type: [object, "null"]
    additionalProperties: false
    properties:
      weights: {type: [string, "null"]}
      decoder: {enum: [light, paper]}
      widths: {type: array, items: {$ref: "#/$defs/count"}, minItems: 1, maxItems: 4}
      even_lighting: {type: boolean}
      loss: {enum: [bce_dice, focal_dice, bce_mse]}
      patch: {type: [integer, "null"], minimum: 32}
      samples: {type: [integer, "null"], minimum: 1}
      validation_fraction: {$ref: "#/$defs/share"}
      centres: {type: boolean}
      healthy: {type: integer, minimum: 0}
      sigma: {type: number, exclusiveMinimum: 0}
      encoder_of_disc: {type: boolean}
      recipe: {$ref: "#/$defs/recipe"}

  generators: {$ref: "#/$defs/named", additionalProperties: {$ref: "#/$defs/generator_set"}}
  generator_set:
    type: object
    additionalProperties: false
    properties:
      base: {type: string, minLength: 1}
      teacher: {type: string}
      source: {type: string}
      # Stable Diffusion's autoencoder shrinks a picture 8 times.
      size: {type: integer, minimum: 32, maximum: 2048, multipleOf: 8}
      seed: {type: integer, minimum: 0}
      pretraining:
        type: object
        additionalProperties: false
        properties:
          autoencoder_steps: {$ref: "#/$defs/count"}
          steps: {$ref: "#/$defs/count"}
      tuning:
        type: object
        additionalProperties: false
        properties:
          steps: {$ref: "#/$defs/count"}
          batch_size: {$ref: "#/$defs/count"}
          learning_rate: {type: number, exclusiveMinimum: 0}
          optimiser: {enum: [adamw, adamw_8bit]}
          weight_decay: {type: number, minimum: 0}
          clip_norm: {type: number, exclusiveMinimum: 0}
          prior_weight: {type: number, minimum: 0}
          lora_rank: {type: [integer, "null"], minimum: 1, maximum: 1024}
          micro_batch_size: {type: [integer, "null"], minimum: 1}
          gradient_checkpointing: {type: boolean}
      sampling:
        type: object
        additionalProperties: false
        properties:
          strength: {type: number, exclusiveMinimum: 0, maximum: 1}
          steps: {type: integer, minimum: 1, maximum: 999}
          guidance: {type: number, minimum: 1}
          batch_size: {$ref: "#/$defs/count"}
          shards: {type: integer, minimum: 1, maximum: 1000}
  resolved_generator_set: {required: [base, teacher, source]}

  recipe:
    type: object
    additionalProperties: false
    properties:
      backbone:
        description: "a set of keys and values, as in {name: resnet50}"
        type: object
        additionalProperties: false
        properties:
          name: {type: string}
          weights: {type: string}
          options: {type: object}
          mean:
            description: a number from 0 to 1, or three for red, green and blue
            anyOf:
              - &level {type: number, minimum: 0, maximum: 1}
              - {type: array, items: *level, minItems: 3, maxItems: 3}
          std:
            description: a number above 0 and up to 1, or three for red, green and blue
            anyOf:
              - &spread {type: number, exclusiveMinimum: 0, maximum: 1}
              - {type: array, items: *spread, minItems: 3, maxItems: 3}
          pooling: {enum: [token, avg, max]}
      preparation:
        type: object
        additionalProperties: false
        properties:
          # A four-stage network shrinks its input 32 times.
          size: {type: integer, minimum: 32, maximum: 4096}
          crop: {type: boolean}
          enhance: {type: boolean}
          normalise: {type: boolean}
      augmentation:
        type: object
        additionalProperties: false
        properties:
          flip: {type: boolean}
          rotation: {type: number, minimum: 0, maximum: 180}
          zoom: {$ref: "#/$defs/share"}
          brightness: {$ref: "#/$defs/share"}
          saturation: {$ref: "#/$defs/share"}
          shift: {$ref: "#/$defs/share"}
          contrast: {$ref: "#/$defs/share"}
          hue: {type: number, minimum: 0, maximum: 0.5}
          tint: {$ref: "#/$defs/share"}
          blur: {type: number, minimum: 0, maximum: 1}
          noise: {$ref: "#/$defs/share"}
          one_warp: {type: boolean}
          compression: {type: number, minimum: 0, maximum: 1}
      epochs: {$ref: "#/$defs/count"}
      batch_size: {$ref: "#/$defs/count"}
      micro_batch_size: {type: [integer, "null"], minimum: 1}
      optimiser: {enum: [adam, adamw, sgd]}
      learning_rate: {type: number, exclusiveMinimum: 0}
      weight_decay: {type: number, minimum: 0}
      warmup: {$ref: "#/$defs/share"}
      focal_gamma: {type: number, minimum: 0}
      select_by: {$ref: "#/$defs/metric"}
      seed: {type: integer, minimum: 0}
      sampling: {enum: [shuffled, balanced]}
      backbone_rate_factor: {type: number, minimum: 0}
      final_learning_rate: {type: number, minimum: 0}
      clip_norm: {type: [number, "null"], exclusiveMinimum: 0}
      momentum: {$ref: "#/$defs/share"}
      schedule: {enum: [cosine, restarts, steps, plateau]}
      restart_epochs: {$ref: "#/$defs/count"}
      milestones: {type: array, items: {$ref: "#/$defs/count"}, uniqueItems: true}
      rate_drop: {$ref: "#/$defs/fraction"}
      patience: {$ref: "#/$defs/count"}
      stop_after: {type: [integer, "null"], minimum: 1}
      layer_decay: {type: number, exclusiveMinimum: 0, maximum: 1}
      frozen_epochs: {type: integer, minimum: 0}
      frozen_stages: {type: integer, minimum: 0, maximum: 4}
      frozen_learning_rate: {type: [number, "null"], exclusiveMinimum: 0}
      mixup: {type: number, minimum: 0}
      class_weights: {enum: [equal, balanced]}
      view_dropout: {$ref: "#/$defs/share"}
      loss: {enum: [focal, ordinal, regression]}
      lesion_weight: {type: number, minimum: 0}
      decision: {enum: [most_probable, rounded, cut_points]}
      cached_copies: {type: [integer, "null"], minimum: 0, maximum: 100}

  table:
    type: [object, "null"]
    additionalProperties: false
    properties:
      caption: {type: string}
      dataset: {type: string}
      rows: {$ref: "#/$defs/names"}
      columns: {$ref: "#/$defs/columns"}
      trained_on: {type: [string, "null"]}
      proposed: {type: [string, "null"]}
      intervals: {type: boolean}
      significance: {type: boolean}
      scored_on: {enum: [test, validation]}
      labels: {type: object, additionalProperties: {type: string}}
      heading: {type: string}
      beside:
        type: array
        maxItems: 25
        items:
          type: object
          additionalProperties: false
          required: [dataset]
          properties:
            heading: {type: string}
            dataset: {type: string}
            trained_on: {type: [string, "null"]}
            rows: {$ref: "#/$defs/names"}
      marks:
        type: object
        propertyNames: {type: string}
        additionalProperties: {type: array, items: {type: string}}
  resolved_table: {required: [dataset, rows, columns]}

  figure:
    type: [object, "null"]
    additionalProperties: false
    properties:
      kind:
        enum:
          [roc, confusion, calibration, tsne, faithfulness, degradation, attribution, views, bands,
           high_nodes]
      scored_on: {enum: [test, validation]}
      columns: {$ref: "#/$defs/columns", minItems: 3}
      sweeps:
        type: array
        maxItems: 4
        items:
          type: object
          additionalProperties: false
          required: [grid, metric]
          properties:
            grid:
              type: object
              minProperties: 2
              maxProperties: 2
              additionalProperties:
                {type: array, items: {type: number}, minItems: 2, maxItems: 20, uniqueItems: true}
            metric: {$ref: "#/$defs/metric"}
            plot: {enum: [heat_map, surface]}
            splits: {$ref: "#/$defs/count"}
      beside: {type: array, items: {type: string}, uniqueItems: true}
      lesions: {enum: [segmented, annotated, unseen]}
      caption: {type: string}
      dataset: {type: string}
      rows: {$ref: "#/$defs/names"}
  resolved_figure:
    required: [kind, dataset]
    if: {properties: {kind: {const: views}}}
    else: {required: [rows]}

  columns:
    type: array
    minItems: 1
    uniqueItems: true
    items:
      if:
        type: string
        anyOf:
          - pattern: '^(precision|sensitivity|specificity|f1|auc)_(0|[1-9][0-9]?)$'
          - pattern: '^(accuracy|qwk)_views[1-9][0-9]?$'
          - pattern: '^accuracy_review[1-5]0$'
          - enum: [referable_sensitivity, referable_specificity, referable_auc]
          - enum: [calibration_error, log_loss, brier]
          - enum: [parameters, multiply_adds]
      else: {$ref: "#/$defs/metric"}
  metric:
    enum:
      - accuracy
      - kappa
      - qwk
      - precision_weighted
      - f1_weighted
      - f1_macro
      - specificity_weighted
      - specificity_macro
      - auc_macro
  protocol: {enum: [ours, paper]}
  switch:
    description: true or false
    anyOf: [{type: boolean}, {enum: ["true", "false"]}]
  grade_name:
    description: a grade's name. Put yes, no, on and off in quotes
    type: [string, integer]
  device:
    description: auto, cpu, mps, cuda or cuda:N
    type: string
    pattern: '^(auto|cpu|mps|cuda(:\d+)?)$'
  precision: {enum: [auto, float32, bfloat16, float16]}
  # These names become parts of paths and of commands.
  named:
    type: object
    propertyNames:
      description: a name made of letters, digits, _ and -
      type: string
      pattern: '^[A-Za-z0-9][A-Za-z0-9_-]{0,79}$'
  names: {type: array, items: {type: string}, minItems: 1, uniqueItems: true}
  count: {type: integer, minimum: 1}
  fraction: {type: number, exclusiveMinimum: 0, exclusiveMaximum: 1}
  share: {type: number, minimum: 0, exclusiveMaximum: 1}
