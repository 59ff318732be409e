# For maps seen from above, whose pixels are 30 µm apart. augment.NAME=null drops one.
warp:
  _target_: octgraph.transforms.RandFunctiond
  function:
    _target_: octgraph.disc.variation.warp
    _partial_: true
    size: [64, 96]
    zoom: 1.25
    turn: 0.4 # radians
    shift: 0.3
relight:
  _target_: octgraph.transforms.RandFunctiond
  prob: 0.7
  function:
    _target_: octgraph.disc.variation.relight
    _partial_: true
    gain: 0.15
    shade: 0.3
    noise: 0.07
