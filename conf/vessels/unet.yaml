# The learned baseline, on the classifier's projections. See docs/vessels.md.
_target_: octgraph.models.vessel_unet.VesselUNet
weights: vessels_unet # fitted on simulated eyes
solver: ${solver}
projections: [shadow, body, ganglion, deep]
threshold: 0.5
smallest_um2: 4000 # smaller pieces of the mask are removed
search:
  _target_: octgraph.vessels.reconstruct.MeshSearch
network:
  _target_: monai.networks.nets.UNet
  spatial_dims: 2
  in_channels: 4
  out_channels: 1
  channels: [16, 24, 32, 48]
  strides: [1, 2, 2]
  num_res_units: 1
  norm: batch
  act: prelu # MONAI passes the scores through it, and relu would cut half of them off
