# For maps seen from above, whose pixels are 30 µm apart. augment.NAME=null drops one.
crop:
  _target_: monai.transforms.RandSpatialCropd
  keys: [image, label]
  roi_size: [64, 64]
mirror:
  _target_: monai.transforms.RandAxisFlipd
  keys: [image, label]
  prob: 0.7
turn:
  _target_: monai.transforms.RandRotate90d
  keys: [image, label]
  prob: 0.5
gain:
  _target_: monai.transforms.RandScaleIntensityd
  keys: image
  prob: 0.5
  factors: 0.2
  channel_wise: true
