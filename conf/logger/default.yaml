# Any Lightning logger fits here. Each is given save_dir, the run's logs/ folder.
csv:
  _target_: lightning.pytorch.loggers.CSVLogger
  _partial_: true
  name: csv
tensorboard:
  _target_: lightning.pytorch.loggers.TensorBoardLogger
  _partial_: true
  name: tensorboard
  default_hp_metric: false
