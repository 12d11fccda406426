# COMPASS at 20 kHz: a CSV file per shot, with H-alpha and L-mode, H-mode and ELM labels.
devices:
  compass:
    source: {kind: files, path: "<data>"}
    time: {column: time_ms, unit: ms}
    signals:
      d_alpha: {column: h_alpha}
    states: {column: label, classes: {0: h_mode, 1: l_mode, 2: elm}, unlabelled: []}

elm:
  compass-states:
    device: compass
    dt_ms: 0.05
