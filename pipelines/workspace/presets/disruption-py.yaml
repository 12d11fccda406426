# disruption-py's output: CSV, one NetCDF file, a file a shot, or a group a shot.
# `fusion inspect` lists any further signals that your files have.
devices:
  disruption-py:
    source: {kind: files, path: "<data>"}
    signals:
      ip: {unit: A}
      ip_prog: {unit: A, optional: true}
      n_e: {unit: m^-3, optional: true}
      v_loop: {unit: V, optional: true}
      p_rad: {unit: W, optional: true}
      p_input: {unit: W, optional: true}
      wmhd: {unit: J, optional: true}
      q95: {optional: true}
      li: {optional: true}
      kappa: {optional: true}
      beta_p: {optional: true}
      greenwald_fraction: {optional: true}
    disruptions: {column: time_until_disrupt}

disruption:
  disruption-py-alarm:
    device: disruption-py
    # Sampling is denser before a disruption. Keep the step at the ordinary rows', or coarser.
    dt_ms: 20
    min_warning_ms: 40
