# Alcator C-Mod: one long table, in disruption-py's layout.
devices:
  cmod:
    source: {kind: files, path: "<data>", shot: shot}
    time: {column: time, unit: s}
    signals:
      ip: {unit: A}
      n_e: {unit: m^-3}
      li: {}
      wmhd: {column: Wmhd, unit: J}
      kappa: {}
    disruptions: {column: time_until_disrupt}

disruption:
  cmod-alarm:
    device: cmod
    # The table's own step. Disruptive shots alone have faster rows, which must not be resolved.
    dt_ms: 20
    min_warning_ms: 40
    minor_radius_m: 0.22
