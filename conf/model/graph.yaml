_target_: octgraph.models.recipe.RecipeModel
_convert_: all
solver: ${solver}
steps:
  ilm_band:
    <<: &search {_target_: octgraph.layers.search.Search, row_um: 4}
    guide: rough_ilm
    column_um: 30
    blur_um: 25
    smooth_um: 20
    find:
      ilm: {edge: 1, edge_um: 5, above: -0.5, above_um: 20, below: 0.2, below_um: 30, pull: 0.05, within_um: [-30, 60], slope: 0.4}
  outer_band:
    <<: *search
    guide: rough_rpe
    column_um: 60
    blur_um: 40
    smooth_um: 40
    find:
      mz_ez: {edge: 1, edge_um: 5, above: -0.5, above_um: 30, below: 0.2, below_um: 20, pull: 0.05, expected_um: -40, within_um: [-140, 20], slope: 0.3}
      rpe_base: {edge: -1, edge_um: 6, above: 0.6, above_um: 25, below: -0.1, below_um: 20, pull: 0.1, expected_um: 20, within_um: [-70, 60], slope: 0.3, gap_um: [40, 110]}
  membrane_guide:
    _target_: octgraph.layers.smooth.Envelope
    source: rpe_base
    into: bm
    length_um: 250
    lift_um: 5
  bm:
    <<: *search
    guide: bm
    column_um: 60
    blur_um: 80
    smooth_um: 80
    find:
      bm: {edge: -1, edge_um: 4, above: 0.05, above_um: 15, pull: 0.5, expected_um: 0, within_um: [-16, 16]}
  mz_ez:
    <<: *search
    guide: mz_ez
    column_um: 30
    blur_um: 50
    smooth_um: 40
    find:
      mz_ez: {edge: 1, edge_um: 4, above: -0.1, above_um: 15, pull: 0.3, expected_um: 0, within_um: [-12, 12]}
  photoreceptors:
    <<: *search
    guide: {mz_ez: 0.7, rpe_base: 0.3}
    column_um: 60
    blur_um: 100
    smooth_um: 100
    find:
      ez_os: {edge: -1, edge_um: 3, pull: 0.3, expected_um: -4, under: {mz_ez: 8}, over: {rpe_base: 24}, within_um: [-40, 12]}
      os_iz: {edge: 1, edge_um: 3, pull: 0.3, expected_um: 8, under: {mz_ez: 16}, over: {rpe_base: 16}, gap_um: [4, 80]}
  iz_rpe:
    <<: *search
    guide: {os_iz: 0.5, rpe_base: 0.5}
    column_um: 60
    blur_um: 100
    smooth_um: 100
    find:
      iz_rpe: {edge: 1, edge_um: 3, pull: 0.5, under: {os_iz: 8}, over: {rpe_base: 12}}
  inner:
    <<: *search
    row_um: 8
    guide: {ilm: 0.7, mz_ez: 0.3}
    column_um: 90
    brightest: 0.9
    blur_um: 60
    smooth_um: 60
    find:
      rnfl_gcl: {edge: -1, edge_um: 6, above: 0.3, above_um: 15, below: -0.1, below_um: 25, pull: 0.08, near: {ilm: 0.95, mz_ez: 0.05}, expected_um: 22, under: {ilm: 8}, over: {mz_ez: 80}, slope: 0.2}
      ipl_inl: {edge: -1, edge_um: 7, above: 0.3, above_um: 25, below: -0.3, below_um: 25, pull: 0.08, near: {ilm: 0.7, mz_ez: 0.3}, expected_um: 32, under: {ilm: 12}, over: {mz_ez: 70}, slope: 0.2, gap_um: [24, 130]}
      inl_opl: {edge: 1, edge_um: 6, above: -0.3, above_um: 20, below: 0.3, below_um: 20, pull: 0.05, near: {ilm: 0.5, mz_ez: 0.5}, expected_um: 12, under: {ilm: 16}, over: {mz_ez: 50}, slope: 0.3, gap_um: [16, 200]}
      opl_onl: {edge: -1, edge_um: 7, above: 0.3, above_um: 20, below: -0.3, below_um: 30, pull: 0.05, near: {ilm: 0.4, mz_ez: 0.6}, expected_um: 15, under: {ilm: 20}, over: {mz_ez: 36}, slope: 0.3, gap_um: [16, 60]}
  rnfl_gcl:
    <<: *search
    guide: rnfl_gcl
    column_um: 45
    blur_um: 60
    smooth_um: 50
    find:
      rnfl_gcl: {edge: -1, edge_um: 4, above: 0.05, above_um: 15, pull: 0.1, expected_um: 0, within_um: [-24, 16], under: {ilm: 4}, slope: 0.2}
  ipl_inl:
    <<: *search
    guide: ipl_inl
    column_um: 60
    blur_um: 80
    smooth_um: 70
    find:
      ipl_inl: {edge: -1, edge_um: 6, above: 0.05, above_um: 15, pull: 0.1, expected_um: 0, within_um: [-24, 16], under: {rnfl_gcl: 4}}
  inl_opl:
    <<: *search
    guide: inl_opl
    column_um: 60
    blur_um: 80
    smooth_um: 70
    find:
      inl_opl: {edge: 1, edge_um: 5, above: -0.05, above_um: 15, pull: 0.1, expected_um: 0, within_um: [-24, 16], under: {ipl_inl: 4}}
  opl_onl:
    <<: *search
    guide: opl_onl
    column_um: 60
    blur_um: 80
    smooth_um: 70
    find:
      opl_onl: {edge: -1, edge_um: 6, below: -0.05, below_um: 15, pull: 0.1, expected_um: 0, within_um: [-24, 16], under: {inl_opl: 4}}
  gcl_ipl:
    <<: *search
    guide: {rnfl_gcl: 0.45, ipl_inl: 0.55}
    column_um: 90
    blur_um: 150
    smooth_um: 120
    find:
      gcl_ipl: {edge: 1, edge_um: 7, pull: 0.15, within_um: [-20, 20], under: {rnfl_gcl: 2}, over: {ipl_inl: 2}}
