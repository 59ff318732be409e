# Lee's thesis: shadows alone, and every vessel started at mid-retina. See docs/vessels.md.
defaults: [classifier, _self_]
weights: vessels_lee2009 # fitted on simulated eyes
projections: [outer]
epochs: 25
smallest_um2: 8000
search:
  start: middle
  cost: gradient
  voxel_um: 30
  step_um: 15
  reach_um: 60
