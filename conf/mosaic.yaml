# Scans are analysed as by infer.
defaults:
  - infer
  - _self_

output: mosaic
