# Made by agentgate, which replaces this file only while it is unedited: 2d3d214717c4b54e
name: pairs
version: 1
reference: none
criteria:
- id: rollback_is_true
  description: rollback is true
  weight: 50
  rule:
    one_of:
      field: rollback
      values:
      - true
- id: rate_is_at_most_0_3
  description: rate is at most 0.3
  weight: 50
  rule:
    in_range:
      field: rate
      max: 0.3
provenance:
  method: mined
  created: '2027-01-03T04:03:06+00:00'
  sources:
  - pairs.jsonl
  dataset_version: 18f14c297bc0
  model: null
  seed: 0
  pairs:
    train: 48
    train_inputs: 48
    holdout: 12
  folds: 5
  resamples: 200
  p_value: 0.0005
  train_accuracy: 0.9375
  cv_accuracy: 0.9167
  holdout_accuracy: 0.875
  holdout_interval:
  - 0.5975
  - 0.9706
  frequencies:
    rollback_is_true: 1.0
    rate_is_at_most_0_3: 1.0
