# @package data
simulated:
  eye:
    _target_: octgraph.simulate.vessel_sampler.labelled_vessels
    _partial_: true
    scanner: null # a random dense raster; or a name, such as cirrus
stand_in:
  eye:
    _target_: octgraph.simulate.vessel_sampler.labelled_vessels
    _partial_: true
    scanner: null
