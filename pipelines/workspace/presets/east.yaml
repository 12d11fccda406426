# EAST through an MDSplus server, given as host:port. The detector makes the labels.
devices:
  east:
    source:
      kind: mdsplus
      url: "<data>"
      shots: "<shots>"
      corrections:
        # The current has noise spikes and an offset, and in early shots its clock is 17 ms late.
        'pcs_east:\pcrl01': {time_shift_ms: -17, shift_before_shot: 44432, median_samples: 5, baseline_before_s: -5.8}
        'efit_east:\efit_aeqdsk:wmhd': {quality_node: 'efit_east:\efit_aeqdsk:chisq', max_quality_value: 50}
        # Sampled at 5 MHz. Its amplitude is stored, at 10 kHz.
        'east:\cmp1t': {rms_window_ms: 0.1}
    signals:
      ip: {column: 'pcs_east:\pcrl01', unit: A}
      n_e: {column: 'pcs_east:\dfsdev', unit: 1e19 m^-3, optional: true}
      # Probably D-alpha: check it against the machine's own signal list.
      d_alpha: {column: 'east:\dal1', optional: true}
      mirnov: {column: 'east:\cmp1t', optional: true}
      wmhd: {column: 'efit_east:\efit_aeqdsk:wmhd', unit: J, optional: true}
    min_peak_current_a: 100000
    disruptions: {detector: {}}

disruption:
  east-alarm:
    device: east
    dt_ms: 1
    max_gap_ms: 200
    min_current_a: 100000
