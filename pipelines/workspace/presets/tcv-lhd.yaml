# TCV at 10 kHz: a CSV file per shot, with L-mode, dithering and H-mode labels.
devices:
  tcv-lhd:
    source: {kind: files, path: "<data>"}
    time: {column: time, unit: s}
    signals:
      d_alpha: {column: PD}
      n_e: {column: FIR}
      dml: {column: DML}
      ip: {column: IP, unit: A}
    states: {column: LHD_label, classes: {1: l_mode, 2: dither, 3: h_mode}}
    elms: {column: ELM_label}

elm:
  tcv-lhd-states:
    device: tcv-lhd
    dt_ms: 1
