# A file in config/published/: what one paper prints and claims.
# A `description` completes the sentence "... is not".
$schema: https://json-schema.org/draft/2020-12/schema
$defs:
  paper:
    description: a set of keys and values
    type: object
    additionalProperties: false
    required: [name, title, proposed, splits, size, datasets, methods, tables]
    properties:
      name: {type: string}
      title: {type: string}
      proposed: {type: string}
      splits: {$ref: "#/$defs/count"}
      size: {$ref: "#/$defs/count"}
      datasets: {type: object, additionalProperties: {$ref: "#/$defs/dataset"}}
      methods: {type: object, additionalProperties: {$ref: "#/$defs/method"}}
      tables: {type: object, additionalProperties: {$ref: "#/$defs/table"}}
      figures: {type: object, additionalProperties: {$ref: "#/$defs/figure"}}
      claims: {type: object, additionalProperties: {$ref: "#/$defs/claim"}}

  dataset:
    type: object
    additionalProperties: false
    required: [title]
    properties:
      title: {type: string}
      test_eyes: {$ref: "#/$defs/count"}
      comparable: {type: boolean}
      kind: {enum: [fundus, generated, other]}
      split:
        type: object
        additionalProperties: false
        properties:
          train_on: {$ref: "#/$defs/names"}
          test_on: {$ref: "#/$defs/names"}
          test_fraction: {$ref: "#/$defs/share"}
          train_fraction: {$ref: "#/$defs/share"}
          validation_fraction: {$ref: "#/$defs/share"}
          by: {enum: [patient, photograph]}

  method:
    type: object
    additionalProperties: false
    required: [label]
    properties:
      label: {type: string}
      backbone: {type: string}
      size: {$ref: "#/$defs/count"}
      settings: {type: object}
      best_of: {$ref: "#/$defs/names"}
      recipe:
        type: object
        additionalProperties: false
        properties:
          optimiser: {type: string}
          learning_rate: {type: number}
          batch_size: {$ref: "#/$defs/count"}
          epochs: {$ref: "#/$defs/count"}
      differences: {type: array, items: {type: string}}
      segmenters:
        type: object
        additionalProperties: false
        required: [size, datasets]
        properties:
          size: {$ref: "#/$defs/count"}
          datasets: {$ref: "#/$defs/names"}

  table:
    type: object
    additionalProperties: false
    required: [title, columns, printed]
    properties:
      title: {type: string}
      columns: {$ref: "#/$defs/metrics"}
      readings: {type: object, additionalProperties: {$ref: "#/$defs/metrics"}}
      printed:
        type: object
        additionalProperties:
          type: object
          additionalProperties:
            type: array
            items: {type: [number, "null"], minimum: -100, maximum: 100}
      notes:
        type: array
        items:
          type: object
          additionalProperties: false
          required: [text]
          properties:
            text: {type: string}
            derived: {type: boolean}
            dataset: {type: string}
            rows: {$ref: "#/$defs/names"}
            columns: {$ref: "#/$defs/metrics"}

  figure:
    type: object
    additionalProperties: false
    required: [title, kind, dataset, row, printed]
    properties:
      title: {type: string}
      kind: {enum: [faithfulness, degradation]}
      dataset: {type: string}
      row: {type: string}
      lesions: {enum: [segmented, annotated]}
      printed: {type: object, additionalProperties: {type: number}}
      readings: {type: object, additionalProperties: {$ref: "#/$defs/names"}}

  claim:
    type: object
    additionalProperties: false
    required: [text]
    properties:
      text: {type: string}
      figure: {type: string}
      table: {type: string}
      dataset: {type: string}
      metric: {enum: [accuracy, qwk]}
      rivals: {$ref: "#/$defs/names"}
      stand_ins: {$ref: "#/$defs/names"}
    if: {not: {required: [figure]}}
    then: {required: [table, dataset, metric, rivals]}

  count: {type: integer, minimum: 1}
  share: {type: number, minimum: 0, maximum: 1}
  names: {type: array, minItems: 1, items: {type: string}}
  metrics:
    type: array
    minItems: 1
    items:
      description: a metric's key, such as qwk or sensitivity_4
      type: string
      pattern: ^(accuracy|kappa|qwk|precision_weighted|(f1|specificity)_(weighted|macro)|auc_macro|(precision|sensitivity|specificity|f1|auc)_[0-9]+)$
