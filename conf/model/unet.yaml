# The learned baseline, which labels pixels. No weights ship for it. See docs/learned.md.
_target_: octgraph.models.unet.UNetModel
weights: null
multiple: 16
solver: ${solver} # locates the retina
smoothing_um: 70.0
network:
  _target_: monai.networks.nets.UNet
  spatial_dims: 2
  in_channels: 1
  out_channels: 12
  channels: [16, 32, 64, 96, 96]
  strides: [[2, 1], 2, 2, 2]
  num_res_units: 2
  norm: batch
  act: relu
  bias: false
frame:
  _target_: octgraph.layers.frame.Frame
  spacing_z_um: 4.0
  spacing_x_um: 24.0
  above_um: 110.0
  below_um: 130.0
  blend_y_um: 20.0
