defaults:
  - common
  - dataset
  - _self_

output: null # runs/NAME, numbered if that exists
name: null # what tables call the run; else its model or its folder of predictions
allow_seen: false # score a model on scans that it was trained on

predictions: null # a folder of results to score, in place of a model
suffix: null # what follows a scan's name in its prediction's, such as _pred
# As `tracings`, for the files of predictions.
predicted:
  surfaces: null
  axes: null
  variable: null
  index_base: null
  missing: null
  labels: null
  ignore: []

# Facts about the scans, which win over the manifest's.
scan:
  eye: null
  region: null
  pattern: null
  spacing_x_um: null
  spacing_y_um: null
  spacing_z_um: null
