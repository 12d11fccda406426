# GOLEM's public archive. It has no disruption flag, so the detector labels the shots.
devices:
  golem:
    source:
      kind: golem
      url: "<data>"
      shots: "<shots>"
      # The paths have moved over the years. For each signal, the first that is served is taken.
      files:
        ip:
          - {path: "shots/{shot}/Diagnostics/BasicDiagnostics/Results/Ip.csv", time_unit: ms, unit: kA, first_shot: 30000}
          - {path: "shots/{shot}/Diagnostics/BasicDiagnostics/Basic/Results/Ip.csv", time_unit: ms, unit: kA, first_shot: 30000}
          - {path: "utils/data/{shot}/plasma_current", last_shot: 31000}
          - {path: "utils/data/{shot}/plasma_current.npz", last_shot: 31000}
        v_loop:
          - {path: "shots/{shot}/Diagnostics/BasicDiagnostics/Results/U_loop.csv", time_unit: ms, first_shot: 30000}
          - {path: "shots/{shot}/Diagnostics/BasicDiagnostics/Basic/Results/U_loop.csv", time_unit: ms, first_shot: 30000}
          - {path: "utils/data/{shot}/loop_voltage", last_shot: 31000}
          - {path: "utils/data/{shot}/loop_voltage.npz", last_shot: 31000}
        bt:
          - {path: "shots/{shot}/Diagnostics/BasicDiagnostics/Results/Bt.csv", time_unit: ms, first_shot: 30000}
          - {path: "shots/{shot}/Diagnostics/BasicDiagnostics/Basic/Results/Bt.csv", time_unit: ms, first_shot: 30000}
          - {path: "utils/data/{shot}/toroidal_field", last_shot: 31000}
          - {path: "utils/data/{shot}/toroidal_field.npz", last_shot: 31000}
        n_e:
          - {path: "shots/{shot}/Diagnostics/Interferometry/ne_lav.csv", time_unit: ms, first_shot: 30000}
          - {path: "utils/data/{shot}/electron_density", last_shot: 31000}
          - {path: "utils/data/{shot}/electron_density.npz", last_shot: 31000}
        z:
          - {path: "shots/{shot}/Diagnostics/FastCameras/Camera_Vertical/CameraVerticalPosition", time_unit: ms, unit: mm, first_shot: 30000}
        has_plasma:
          - {path: "shots/{shot}/Diagnostics/PlasmaDetection/Results/b_plasma", first_shot: 30000}
          - {path: "shots/{shot}/Diagnostics/BasicDiagnostics/DetectPlasma/Results/b_plasma", first_shot: 30000, last_shot: 42000}
    time: {longest_s: 1}
    # The paper's nine signals without radiated power, which is not served, and the loop voltage.
    signals:
      ip: {unit: A}
      v_loop: {unit: V, optional: true}
      bt: {unit: T, optional: true}
      n_e: {unit: m^-3, optional: true}
      z: {unit: m, optional: true}
      p_input: {unit: W, optional: true}
      q95: {optional: true}
      n_greenwald: {unit: m^-3}
      n_e_line: {unit: m^-2, optional: true}
    min_peak_current_a: 500
    disruptions:
      detector: {fall_ms: 0.15, abrupt_share: 0.45, gentle_share: 0.1, dip_v: 3, dip_ms: 0.1, lookback_ms: 4}

disruption:
  golem-alarm:
    device: golem
    dt_ms: 0.01
    min_current_a: 1000
    horizon_ms: 1
    min_warning_ms: 0.2
    minor_radius_m: 0.085
