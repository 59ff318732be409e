# For maps seen from above, whose pixels are 30 µm apart. augment.NAME=null drops one.
mirror:
  _target_: monai.transforms.RandAxisFlipd
  keys: [image, label]
  prob: 0.7
warp:
  _target_: monai.transforms.RandAffined
  keys: [image, label]
  prob: 0.8
  rotate_range: [0.3]
  scale_range: [0.2, 0.2]
  translate_range: [8, 8]
  padding_mode: border
gain:
  _target_: monai.transforms.RandScaleIntensityd
  keys: image
  prob: 0.9
  factors: 0.4
  channel_wise: true
offset:
  _target_: monai.transforms.RandShiftIntensityd
  keys: image
  prob: 0.9
  offsets: 0.15
  channel_wise: true
noise:
  _target_: monai.transforms.RandGaussianNoised
  keys: image
  prob: 0.5
  std: 0.1
crop:
  _target_: monai.transforms.RandSpatialCropd
  keys: [image, label]
  roi_size: [48, 80]
  max_roi_size: null
  random_size: false
