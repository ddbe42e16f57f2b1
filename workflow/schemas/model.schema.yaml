# The records in a model's folder, which may come from anyone. Recipes meet config.schema.yaml.
# A `description` completes the sentence "... is not".
$schema: https://json-schema.org/draft/2020-12/schema
$defs:
  model:
    type: object
    required: [run, settings, dataset, synthetic, grades, training_eyes, epoch, weights_sha256]
    properties:
      run: {type: string}
      dataset: {type: string}
      synthetic: {type: boolean}
      grades: {type: array, items: {type: string}, minItems: 2}
      training_eyes: {$ref: "#/$defs/whole"}
      epoch: {$ref: "#/$defs/whole"}
      weights_sha256: {type: string}
      settings:
        type: object
        required: [model, recipe, views]
        properties:
          model:
            type: object
            additionalProperties: false
            required: [target, version, settings]
            properties:
              target:
                description: of the form module:Class
                type: string
                pattern: '^\w+(\.\w+)*:\w+$'
              version: {type: integer}
              settings: {type: object}
          recipe: {$ref: "#/$defs/recipe"}
          views: {type: array, items: {$ref: "#/$defs/whole"}, minItems: 1}
      published_backbone:
        type: object
        additionalProperties: false
        required: [repository, sha256, prefix]
        properties: {repository: {type: string}, sha256: {type: string}, prefix: {type: string}}

  card:
    type: object
    required: [weights_sha256, data, test, segmenters, calibration]
    properties:
      data:
        type: object
        required: [title, credit, fundus, split, eyes_by_grade, patients, views, view_names]
        properties:
          title: {type: string}
          credit: {type: string}
          fundus: {type: boolean}
          eyes_by_grade: {type: array, items: {$ref: "#/$defs/whole"}}
          patients: {type: [integer, "null"]}
          views: {type: integer, minimum: 1}
          view_names: {type: array, items: {type: string}}
      test: {type: object, required: [samples, intervals]}
      shipped: {type: object}
      recalibration: {type: object, required: [patients, after]}
      calibration:
        type: object
        additionalProperties: false
        required: [temperature, referable, others, confidences]
        properties:
          temperature: {type: number, exclusiveMinimum: 0}
          referable: {$ref: "#/$defs/probabilities"}
          others: {$ref: "#/$defs/probabilities"}
          confidences: {$ref: "#/$defs/probabilities"}
          cuts: {$ref: "#/$defs/numbers"}
          offsets: {$ref: "#/$defs/numbers"}
      appearance:
        type: [object, "null"]
        additionalProperties: false
        required: [mean, covariance, limit]
        properties:
          mean: {$ref: "#/$defs/numbers"}
          covariance: {type: array, items: {$ref: "#/$defs/numbers"}}
          limit: {type: number}
      segmenters:
        type: [object, "null"]
        required: [networks, options, mask_size, ready_masks]
        properties:
          mask_size: {type: [integer, "null"], minimum: 1}
          ready_masks: {type: boolean}
          options:
            type: object
            additionalProperties: false
            properties:
              threshold: {type: number, exclusiveMinimum: 0, exclusiveMaximum: 1}
              half_turn: {type: boolean}
              least_peak: {type: [number, "null"], exclusiveMinimum: 0, exclusiveMaximum: 1}
          networks:
            type: object
            propertyNames: {enum: [lesions, disc, fovea]}
            additionalProperties:
              type: object
              required: [method, recipe, weights_sha256]
              properties:
                method: {type: object}
                recipe:
                  $ref: "#/$defs/recipe"
                  # timm would open whichever file this names.
                  properties:
                    backbone: {properties: {options: {properties: {checkpoint_path: false}}}}

  # The defaults of these would silently give another network, or other pictures.
  recipe:
    type: object
    required: [backbone, preparation, epochs]
    properties:
      backbone: {type: object, required: [name, options]}
      preparation: {type: object, required: [size, crop]}
  whole: {type: integer, minimum: 0}
  numbers: {type: array, items: {type: number}}
  # A sum of probabilities may round to just over 1.
  probabilities: {type: array, items: {type: number, minimum: 0, maximum: 1.000001}}
