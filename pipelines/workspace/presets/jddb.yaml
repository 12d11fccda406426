# JDDB files, one .hdf5 file per shot in nested directories, with the tags of the public J-TEXT set.
devices:
  jddb:
    source: {kind: files, path: "<data>"}
    signals:
      ip: {column: <current tag>, unit: kA}
      v_loop: {column: loop voltage, unit: V, optional: true}
      bt: {column: toroidal magnetic field, unit: T, optional: true}
      n_e_line: {column: line integral density(center chord), optional: true}
      q95: {column: q95 proxy, optional: true}
      c_iii: {column: C3 radiation, optional: true}
      mirnov: {column: fft_amp_MA_POL_CA01T, optional: true}
    disruptions: {column: time_until_disrupt}
    metadata: {columns: [meta/Intentional_Disrupt]}

disruption:
  jddb-alarm:
    device: jddb
    dt_ms: 1
    horizon_ms: 30
    min_warning_ms: 5
    history_ms: [3, 10, 50]
    smooth_ms: 2
    # where: {Intentional_Disrupt: false}
