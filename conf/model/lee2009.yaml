# Chapter 3 of Lee (2009) as published. docs/layers.md lists the values that it leaves open.
# Levels 1 to 5 have rows of 32, 16, 8, 4 and 2 µm. Each margin is three rows of its level.
_target_: octgraph.models.recipe.RecipeModel
_convert_: all
solver: ${solver}
steps:
  # 3.1.2: surface 1, and surface 7 from the surface combined of 7, 9 and 10.
  level1:
    <<: &thesis {_target_: octgraph.layers.search.Search, column_um: 30, guide_um: 60, subvoxel: false}
    row_um: 32
    guide: motion
    guide_um: 0
    find:
      ilm: {gradient: 1, under: {first_row: 0}, over: {last_row: 0}, slope: 1}
      outer: {gradient: 1, under: {first_row: 0}, over: {last_row: 0}, slope: 1, gap_um: [128, 640]}
  ilm2:
    {<<: *thesis, row_um: 16, guide: ilm, find: {ilm: {gradient: 1, within_um: [-48, 48]}}}
  ilm3:
    {<<: *thesis, row_um: 8, guide: ilm, find: {ilm: {gradient: 1, within_um: [-24, 24]}}}
  ilm4:
    {<<: *thesis, row_um: 4, guide: ilm, find: {ilm: {gradient: 1, within_um: [-12, 12]}}}
  ilm5:
    {<<: *thesis, row_um: 2, guide: ilm, find: {ilm: {gradient: 1, within_um: [-6, 6]}}}
  outer2:
    <<: *thesis
    row_um: 16
    guide: outer
    find:
      mz_ez: {gradient: 1, within_um: [-32, 32]}
      outer: {gradient: 1, within_um: [-16, 64], gap_um: [16, 52]}
  outer3:
    <<: *thesis
    row_um: 8
    guide: mz_ez
    find:
      mz_ez: {gradient: 1, within_um: [0, 24]}
      outer: {gradient: 1, within_um: [0, 72], gap_um: [28, 52]}
  outer4:
    <<: *thesis
    row_um: 4
    guide: mz_ez
    find:
      mz_ez: {gradient: 1, within_um: [-12, 12]}
      outer: {gradient: 1, within_um: [16, 64], gap_um: [28, 52]}
  outer5:
    <<: *thesis
    row_um: 2
    guide: mz_ez
    find:
      mz_ez: {gradient: 1, within_um: [-6, 6]}
      outer: {gradient: 1, within_um: [22, 58], gap_um: [28, 52]}

  # 3.1.3: surfaces 2, 4 and 6, then 3 and 5 between them.
  inner3:
    <<: *thesis
    row_um: 8
    guide: {ilm: 0.5, mz_ez: 0.5}
    find:
      rnfl_gcl: {gradient: -1, under: {ilm: 12}, over: {mz_ez: 40}}
      ipl_inl: {gradient: -1, under: {ilm: 8}, over: {mz_ez: 40}, gap_um: [32, 128]}
      opl_onl: {gradient: -1, under: {ilm: 8}, over: {mz_ez: 40}, gap_um: [32, 96]}
  fovea:
    _target_: octgraph.layers.fovea_repair.RepairFovea
    surfaces: [rnfl_gcl, ipl_inl, opl_onl]
    radius_um: 500
    depth_um: 24
  rnfl_gcl4:
    {<<: *thesis, row_um: 4, guide: rnfl_gcl, find: {rnfl_gcl: {gradient: -1, within_um: [-12, 12]}}}
  ipl_inl4:
    {<<: *thesis, row_um: 4, guide: ipl_inl, find: {ipl_inl: {gradient: -1, within_um: [-12, 12]}}}
  opl_onl4:
    {<<: *thesis, row_um: 4, guide: opl_onl, find: {opl_onl: {gradient: -1, within_um: [-12, 12]}}}
  rnfl_gcl5:
    {<<: *thesis, row_um: 2, guide: rnfl_gcl, find: {rnfl_gcl: {gradient: -1, within_um: [-6, 6]}}}
  ipl_inl5:
    {<<: *thesis, row_um: 2, guide: ipl_inl, find: {ipl_inl: {gradient: -1, within_um: [-6, 6]}}}
  opl_onl5:
    {<<: *thesis, row_um: 2, guide: opl_onl, find: {opl_onl: {gradient: -1, within_um: [-6, 6]}}}
  gcl_ipl3:
    <<: *thesis
    row_um: 8
    guide: {rnfl_gcl: 0.5, ipl_inl: 0.5}
    find: {gcl_ipl: {gradient: 1, under: {rnfl_gcl: 12}, over: {ipl_inl: 12}}}
  gcl_ipl4:
    {<<: *thesis, row_um: 4, guide: gcl_ipl, find: {gcl_ipl: {gradient: 1, within_um: [-12, 12]}}}
  gcl_ipl5:
    {<<: *thesis, row_um: 2, guide: gcl_ipl, find: {gcl_ipl: {gradient: 1, within_um: [-6, 6]}}}
  inl_opl3:
    <<: *thesis
    row_um: 8
    guide: {ipl_inl: 0.5, opl_onl: 0.5}
    find: {inl_opl: {gradient: 1, under: {ipl_inl: 8}, over: {opl_onl: 8}}}
  inl_opl4:
    {<<: *thesis, row_um: 4, guide: inl_opl, find: {inl_opl: {gradient: 1, within_um: [-12, 12]}}}
  inl_opl5:
    {<<: *thesis, row_um: 2, guide: inl_opl, find: {inl_opl: {gradient: 1, within_um: [-6, 6]}}}

  # 3.1.4: surfaces 8, 11, 10 and 9, in level 5 only.
  ez_os5:
    {<<: *thesis, row_um: 2, guide: mz_ez, find: {ez_os: {gradient: -1, within_um: [4, 24]}}}
  bm5:
    {<<: *thesis, row_um: 2, guide: outer, find: {bm: {gradient: -1, within_um: [8, 60]}}}
  iz_rpe5:
    {<<: *thesis, row_um: 2, guide: bm, find: {iz_rpe: {gradient: 1, within_um: [-26, -8]}}}
  os_iz5:
    <<: *thesis
    row_um: 2
    guide: {ez_os: 0.5, iz_rpe: 0.5}
    find: {os_iz: {gradient: 1, under: {ez_os: 2}, over: {iz_rpe: 2}}}
