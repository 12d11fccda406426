# Two simulated devices, and a study on each. To use real shots, see docs/data.md.
devices:
  sim-golem:
    source: {kind: simulated, model: golem, shots: 187}
  sim-east:
    source: {kind: simulated, model: east, shots: 60}

disruption:
  sim-golem-alarm:
    device: sim-golem
    dt_ms: 0.01
    min_current_a: 1000
    horizon_ms: 0.6
    min_warning_ms: 0.3
    minor_radius_m: 0.085
    major_radius_m: 0.4

elm:
  sim-east-states:
    device: sim-east
    dt_ms: 1
