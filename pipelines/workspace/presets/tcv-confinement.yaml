# The TCV confinement state database (Zenodo record 16631053), with its official test shots.
devices:
  tcv-confinement:
    source: {kind: files, path: "<data>"}
    signals:
      ip: {column: IPLA, unit: A}
      ip_prog: {column: IP, unit: A, optional: true}
      h_alpha: {column: Halpha1, optional: true}
      n_e_line: {column: FIR_LIDs_core, optional: true}
      greenwald_fraction: {column: GWfr, optional: true}
      wmhd: {column: Wtot, optional: true}
      dml: {column: DML, optional: true}
      p_input: {column: INPWR, optional: true}
      p_nbi: {column: PNBI, optional: true, missing: 0}
      p_rad: {column: Prad, optional: true}
      beta_n: {column: BETAN, optional: true}
      q95: {column: Q95, optional: true}
      sxr: {column: SXRcore, optional: true}
      h98: {column: H98y2calc, optional: true}
    states: {column: label_conf, classes: {0: l_mode, 1: dither, 2: h_mode}}

elm:
  tcv-confinement-states:
    device: tcv-confinement
    dt_ms: 1
    split: {test_shots: <test shots>}
