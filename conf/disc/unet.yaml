# The learned baseline, on the thesis's ten features. See docs/cup.md.
_target_: octgraph.models.disc_unet.DiscUNet
weights: disc_unet # fitted on simulated discs
solver: ${solver}
network:
  _target_: monai.networks.nets.UNet
  spatial_dims: 2
  in_channels: 10
  out_channels: 2
  channels: [16, 24, 32, 48]
  strides: [2, 2, 2]
  num_res_units: 1
  norm: batch
  act: relu
