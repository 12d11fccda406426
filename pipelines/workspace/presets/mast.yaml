# FAIR-MAST's level 2 stores (CC BY-SA 4.0). They have no labels, so the detector makes them.
devices:
  mast:
    source: {kind: zarr, url: "<data>", shots: "<shots>"}
    connection: <connection>
    signals:
      ip: {column: summary/ip, unit: A}
      p_nbi: {column: summary/power_nbi, unit: W, optional: true}
      p_rad: {column: summary/power_radiated, unit: W, optional: true}
      n_e: {column: summary/line_average_n_e, unit: m^-3, optional: true}
      wmhd: {column: equilibrium/wmhd, unit: J, optional: true}
      q95: {column: equilibrium/q95, optional: true}
      li: {column: equilibrium/li, optional: true}
      d_alpha: {column: "spectrometer_visible/filter_spectrometer_dalpha_voltage[2]", optional: true}
    min_peak_current_a: 100000
    disruptions:
      detector: {fall_ms: 5, abrupt_share: 0.3, gentle_share: 0.15}

disruption:
  mast-alarm:
    device: mast
    dt_ms: 1
    min_current_a: 100000
    horizon_ms: 30
    min_warning_ms: 5
    history_ms: [3, 10, 50]
    smooth_ms: 2
