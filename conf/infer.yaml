defaults:
  - common
  - disc: bmo
  - vessels: none
  - _self_

output: results
export: [] # also write iowa, nifti or [iowa,nifti]

grid:
  centre: fovea # or scan: where the ETDRS grid lies

# Facts about the scans, as in a manifest's columns. Any other column is carried to the table.
scan:
  subject: null
  eye: null # OD or OS
  region: null # macula or disc
  pattern: null # raster, lines, circle or radial
  spacing_x_um: null # between A-scans
  spacing_y_um: null # between B-scans
  spacing_z_um: null # between rows
