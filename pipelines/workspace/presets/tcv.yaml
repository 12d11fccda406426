# TCV confinement regimes at 10 kHz: a Parquet file a shot, with a state for each sample.
# H98y2calc and alpha are left out, as the data set's authors ask.
devices:
  tcv:
    source: {kind: files, path: "<data>"}
    time: {column: time, unit: s}
    signals:
      ip: {unit: A}
      bt: {column: b0}
      n_e: {column: nel}
      p_input: {column: ptot}
      p_rad: {column: prad}
      beta_n: {column: betan}
      t_e_87_93: {column: TS_Te_87_93}
      t_e_93_99: {column: TS_Te_93_99}
      n_e_87_93: {column: TS_Ne_87_93}
      n_e_93_99: {column: TS_Ne_93_99}
      isbaffled: {}
      pdiv: {}
      pmid: {}
      q95: {}
      qcyl: {}
      kappa: {}
      kappacap: {}
      deltaavg: {}
      deltaupp: {}
      deltalow: {}
      gapin: {}
      gapout: {}
      zmag: {}
      rmag: {}
      rmin: {}
      lpar_ot: {}
      lpol_io: {}
      druxp2: {}
      zeff: {}
      nu_sol: {}
      muzero: {}
    states: {column: LHD_label, classes: {1: l_mode, 2: small_elm, 3: large_elm}}

elm:
  tcv-states:
    device: tcv
    dt_ms: 1
