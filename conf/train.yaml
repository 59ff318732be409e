# See docs/experiments.md.
defaults:
  - common
  - dataset
  - augment: ${task}
  - simulator: ${task}
  - optimizer: adamw
  - schedule: cosine
  - logger: default
  - _self_
  - experiment: null # a file in conf/experiment/, which may change anything here
  - override hydra/hydra_logging: none
  - override hydra/job_logging: none

output: null # runs/train, runs/train_2 and so on
seed: 0
start: null # weights to start from: shipped, or a run's folder
final: true # after the folds, fit on everything
pictures: 3 # of the worst scans
tables: headline # what a sweep prints; all adds the other errors and the tests

cv:
  folds: 5 # 0 tests nothing. Any one of the next four takes its place
  leave_out: null # subjects in each fold
  test: null # the test subjects of a fixed split, such as [s6,s7]
  hold_out: null # a column, each of whose values makes a fold
  file: null # a folds.csv
  stratify: null # a column, whose values are spread evenly over the folds
  validation: 0 # training subjects set aside to pick the best weights; 0 keeps the last
  seed: 0 # apart from the run's seed, so that runs with other seeds share their folds
  tune: {} # settings to choose in each fold, such as {optimizer: {lr: [0.001, 0.003]}}
  inner_folds: 3 # to choose them by

data:
  manifest: null # or the bare argument
  workers: 0 # processes that load and augment
  cache: ${oc.env:XDG_CACHE_HOME,'~/.cache'}/octgraph/examples
  cache_gb: 20 # above this, a run ends by removing what has lain unused for longest
  simulated: # eyes that join the training side of every fold; conf/simulator/ draws them
    eyes: 0
    share: 0.5 # of each batch
  stand_in: # the data set when there is no manifest
    subjects: 5

fit:
  steps: null # 3000, or 60 with neither a manifest nor simulated eyes
  batch_size: 8
  check_every: 100 # steps between validations, logs and checkpoints

trainer: # arguments of Lightning's Trainer
  devices: null # 2 or more fit in as many processes under DDP, each with its own batch and GPU
  strategy: null # ddp, which devices implies
  accelerator: ${device} # Lightning's name for device
  precision: 32-true # bf16-mixed can be quicker on GPUs and recent CPUs
  gradient_clip_val: 1.0

# Facts about the scans, which win over the manifest's.
scan:
  eye: null
  region: null
  pattern: null
  spacing_x_um: null
  spacing_y_um: null
  spacing_z_um: null

hydra:
  output_subdir: null
  job:
    chdir: false
