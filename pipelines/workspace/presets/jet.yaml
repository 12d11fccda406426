# JET at 1 kHz: a Parquet file a shot, and labels.csv (shot, t_disrupt) beside them.
devices:
  jet:
    source: {kind: files, path: "<data>"}
    time: {column: time, unit: s}
    signals:
      ip: {column: IPLA, unit: A}
      ip_prog: {column: IPref, unit: A}
      ece_core: {column: ECEcore}
      sxr: {column: SSXcore}
      li: {column: LI}
      q95: {column: Q95}
      z: {column: ZMAG, unit: m}
      v_loop: {column: Vloop, unit: V}
    disruptions: {file: "<data>/labels.csv"}

disruption:
  jet-alarm:
    device: jet
    dt_ms: 1
    min_current_a: 300000
    horizon_ms: 300
    min_warning_ms: 30
