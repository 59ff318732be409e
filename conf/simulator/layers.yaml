# @package data
simulated:
  eye:
    _target_: octgraph.simulate.sample_bscans
    _partial_: true
stand_in:
  eye:
    _target_: octgraph.simulate.simulate_eye
    _partial_: true
    scanner: small
