# Our best without training. docs/layers.md explains the settings and how they were chosen.
_target_: octgraph.models.recipe.RecipeModel
_convert_: all
solver: ${solver}
steps:
  # The two ends of the retina, near their rough places.
  ilm:
    <<: &search {_target_: octgraph.layers.search.Search, row_um: 4}
    guide: rough_ilm
    column_um: 30
    blur_um: 27
    smooth_um: 56
    find:
      ilm: {
        edge: 1, edge_um: 2.4, above: -0.39, above_um: 7.8, below: 0.49, below_um: 24,
        pull: 0.075,
        within_um: [-30, 60], slope: 0.47}
  outer_band:
    <<: *search
    guide: rough_rpe
    column_um: 60
    blur_um: 60
    smooth_um: 60
    find:
      mz_ez: {
        edge: 1, edge_um: 2.7, above: -0.49, above_um: 21, below: 0.11, below_um: 22,
        pull: 0.065, expected_um: -42,
        within_um: [-140, 20], slope: 0.2}
      rpe_base: {
        edge: -1, edge_um: 3.8, above: 0.93, above_um: 29, below: -0.31, below_um: 22,
        pull: 0.051, expected_um: 16,
        within_um: [-70, 60], gap_um: [55, 130], slope: 0.25}

  # Bruch's membrane passes under whatever lifts the RPE.
  membrane:
    _target_: octgraph.layers.smooth.Envelope
    source: rpe_base
    into: bm
    length_um: 170
    lift_um: 7.7
  bm:
    <<: *search
    guide: bm
    column_um: 60
    blur_um: 100
    smooth_um: 130
    find:
      bm: {
        edge: -1, edge_um: 4.7, above: 0.09, above_um: 11,
        pull: 0.54, expected_um: 2,
        within_um: [-16, 16]}

  # The outer bands.
  mz_ez:
    <<: *search
    guide: mz_ez
    guide_um: 84
    column_um: 30
    blur_um: 47
    smooth_um: 54
    find:
      mz_ez: {
        edge: 1, edge_um: 4.1, above: -0.36, above_um: 9.8,
        pull: 0.32, expected_um: -1,
        within_um: [-12, 12]}
  photoreceptors:
    <<: *search
    guide: {mz_ez: 0.82, rpe_base: 0.18}
    guide_um: 94
    column_um: 60
    blur_um: 150
    smooth_um: 120
    find:
      ez_os: {
        edge: -1, edge_um: 2.6,
        pull: 0.46, expected_um: -5,
        within_um: [-40, 12], under: {mz_ez: 8}, over: {rpe_base: 23}}
      os_iz: {
        edge: 1, edge_um: 2,
        pull: 0.83, expected_um: 8,
        under: {mz_ez: 16}, over: {rpe_base: 33}, gap_um: [9.3, 110]}
  iz_rpe:
    <<: *search
    guide: {os_iz: 0.57, rpe_base: 0.43}
    column_um: 60
    blur_um: 62
    smooth_um: 120
    find:
      iz_rpe: {
        edge: 1, edge_um: 2.4,
        pull: 0.96,
        under: {os_iz: 8}, over: {rpe_base: 11}}

  # The nerve fibres vary most in thickness, so the inner layers are expected relative to them.
  fibres:
    <<: *search
    guide: ilm
    row_um: 8
    column_um: 90
    blur_um: 90
    smooth_um: 57
    find:
      rnfl_gcl: {
        edge: -1, edge_um: 3.7, above: 1.94, above_um: 170, below: -0.77, below_um: 50,
        pull: 0.94,
        within_um: [8, 320], over: {mz_ez: 140}, slope: 0.13}
  inner:
    <<: *search
    guide: {ilm: 0.74, mz_ez: 0.26}
    guide_um: 28
    row_um: 8
    column_um: 90
    blur_um: 46
    smooth_um: 69
    find:
      rnfl_gcl: {
        edge: -1, edge_um: 2.8, above: 0.1, above_um: 9, below: -0.38, below_um: 18,
        pull: 0.1, near: rnfl_gcl, expected_um: -17,
        under: {ilm: 8}, over: {mz_ez: 58}, slope: 0.11}
      ipl_inl: {
        edge: -1, edge_um: 2.6, above: 0.24, above_um: 12, below: -0.59, below_um: 24,
        pull: 0.013, near: rnfl_gcl, expected_um: 22,
        under: {ilm: 12}, over: {mz_ez: 7.8}, gap_um: [24, 420], slope: 0.18}
      inl_opl: {
        edge: 1, edge_um: 5,
        pull: 0.019, near: {rnfl_gcl: 0.54, mz_ez: 0.46}, expected_um: 25,
        under: {ilm: 16}, over: {mz_ez: 57}, gap_um: [7.9, 340], slope: 0.43}
      opl_onl: {
        edge: -1, edge_um: 2.6, above: 0.29, above_um: 33, below: -0.24, below_um: 110,
        pull: 0.03, near: {rnfl_gcl: 0.3, mz_ez: 0.7}, expected_um: 24,
        under: {ilm: 20}, over: {mz_ez: 28}, gap_um: [10, 56], slope: 0.23}

  # Each inner surface again, in finer rows and with the image blurred along it.
  rnfl_gcl:
    <<: *search
    guide: rnfl_gcl
    guide_um: 35
    column_um: 45
    blur_um: 190
    smooth_um: 160
    find:
      rnfl_gcl: {
        edge: -1, edge_um: 2.9, above: -0.39, above_um: 21,
        pull: 0.17, expected_um: -3,
        within_um: [-24, 16], under: {ilm: 4}, slope: 0.19}
  ipl_inl:
    <<: *search
    guide: ipl_inl
    guide_um: 81
    column_um: 60
    blur_um: 62
    smooth_um: 60
    find:
      ipl_inl: {
        edge: -1, edge_um: 5.8, above: 0.11, above_um: 9.4,
        pull: 0.16, expected_um: -1,
        within_um: [-24, 16], under: {rnfl_gcl: 4}}
  inl_opl:
    <<: *search
    guide: inl_opl
    guide_um: 62
    column_um: 60
    blur_um: 67
    smooth_um: 79
    find:
      inl_opl: {
        edge: 1, edge_um: 6.8, above: 0.09, above_um: 17,
        pull: 0.1, expected_um: -3,
        within_um: [-24, 16], under: {ipl_inl: 4}}
  opl_onl:
    <<: *search
    guide: opl_onl
    guide_um: 57
    column_um: 60
    blur_um: 82
    smooth_um: 97
    find:
      opl_onl: {
        edge: -1, edge_um: 8, below: 0.18, below_um: 12,
        pull: 0.12, expected_um: 2,
        within_um: [-24, 16], under: {inl_opl: 4}}
  gcl_ipl:
    <<: *search
    guide: {rnfl_gcl: 0.56, ipl_inl: 0.44}
    column_um: 90
    blur_um: 95
    smooth_um: 120
    find:
      gcl_ipl: {
        edge: 1, edge_um: 4.2,
        pull: 0.25,
        within_um: [-20, 20], under: {rnfl_gcl: 2}, over: {ipl_inl: 1.6}}
