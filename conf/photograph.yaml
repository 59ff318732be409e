# A scan is analysed as by infer.
defaults:
  - infer
  - _self_

output: null # by default, the result's own folder
landmarks: null # a table of photo_x, photo_y, scan_x, scan_y, used in place of the vessels
