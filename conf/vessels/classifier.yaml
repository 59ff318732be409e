# A pixel classifier on the vessels' shadows and bodies, then the mesh search. See docs/vessels.md.
_target_: octgraph.models.vessel_classifier.VesselClassifier
weights: vessels # fitted on simulated eyes
solver: ${solver}
projections: [shadow, body, ganglion, deep] # or outer
hidden: [64, 32] # units in each layer of the perceptron
pixels: 6000 # A-scans of each scan that a fit learns from
epochs: 12
threshold: 0.5
smallest_um2: 4000 # smaller pieces of the mask are removed
search:
  _target_: octgraph.vessels.reconstruct.MeshSearch
  start: body # where the vessel shows; or middle, halfway down the retina
  cost: wall # or gradient
  voxel_um: 22
  step_um: 5 # between the nodes of a column
  reach_um: 20 # of a column, to either side; 0 keeps the initial model
  smoothness: 1 # nodes between adjacent columns
