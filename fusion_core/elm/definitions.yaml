# What the ELM recogniser knows before it sees a shot. To change it for a study, copy this file
# into the workspace and name the copy in the study's `definitions`.

# A role is played by the first of its signals that the device has, unless the study's `roles`
# names another. Evidence whose role nobody plays is masked.
roles:
  d_alpha: [d_alpha, dalpha, h_alpha]
  density: [n_e, n_e_line]
  stored_energy: [wmhd, beta_n, beta_p]
  confinement: [h98]
  heating: [p_input, p_nbi]
  magnetic: [mirnov]
  radiation: [p_rad, sxr]

# ELMs are found as bursts of this role's signal.
burst_role: d_alpha

# Each score looks back about memory_ms, and is scaled to [0, 1] on the construction shots.
evidence:
  d_alpha_level: {role: d_alpha, measure: level, memory_ms: 10}
  d_alpha_drop: {role: d_alpha, measure: drop, memory_ms: 200}
  burst_size: {role: d_alpha, measure: burst_size, memory_ms: 40}
  burst_rate: {role: d_alpha, measure: burst_rate, memory_ms: 40}
  burst_regularity: {role: d_alpha, measure: burst_regularity, memory_ms: 60}
  quiet: {role: d_alpha, measure: quiet, memory_ms: 50}
  density_rise: {role: density, measure: rise, memory_ms: 100}
  density_loss: {role: density, measure: loss_at_bursts, memory_ms: 40}
  energy_level: {role: stored_energy, measure: level, memory_ms: 10}
  energy_loss: {role: stored_energy, measure: loss_at_bursts, memory_ms: 40}
  confinement_quality: {role: confinement, measure: level, memory_ms: 20}
  heating_power: {role: heating, measure: level, memory_ms: 20}
  magnetic_bursts: {role: magnetic, measure: spikes, memory_ms: 20}
  radiation_bursts: {role: radiation, measure: spikes, memory_ms: 20}

# A pattern gives the score expected of each piece of evidence that it cares about. In the graph,
# evidence expected above 0.5 supports the prototype, and evidence expected below contradicts it.
prototypes:
  steady_l:
    state: l_mode
    pattern: {d_alpha_level: 0.7, burst_size: 0, quiet: 1, energy_level: 0.2, confinement_quality: 0.2, heating_power: 0.2}
  ramp:
    state: l_mode
    pattern: {burst_rate: 0, quiet: 1, density_rise: 0.8, energy_level: 0, heating_power: 0}
  back_transition:
    state: l_mode
    pattern: {d_alpha_level: 0.9, d_alpha_drop: 0, density_rise: 0, energy_level: 0.3, confinement_quality: 0.2}
  elm_free:
    state: small_elm
    pattern: {d_alpha_level: 0.1, d_alpha_drop: 0.8, burst_size: 0, quiet: 1, density_rise: 0.8, confinement_quality: 0.8}
  grassy:
    state: small_elm
    pattern: {burst_size: 0.2, burst_rate: 0.7, energy_level: 0.8, energy_loss: 0.1, confinement_quality: 0.8, heating_power: 0.7}
  quasi_continuous:
    state: small_elm
    pattern: {d_alpha_level: 0.4, burst_size: 0.1, density_loss: 0.1, energy_level: 0.7, energy_loss: 0.1, radiation_bursts: 0.2}
  near_threshold:
    state: type_iii
    pattern: {burst_size: 0.6, burst_rate: 0.9, burst_regularity: 0.8, quiet: 0, confinement_quality: 0.4, heating_power: 0.4}
  high_density:
    state: type_iii
    pattern: {d_alpha_level: 0.7, burst_rate: 0.8, quiet: 0, density_rise: 0.6, energy_loss: 0.3, confinement_quality: 0.4}
  irregular:
    state: type_iii
    pattern: {burst_size: 0.6, burst_rate: 0.6, burst_regularity: 0.3, quiet: 0.1, magnetic_bursts: 0.6}
  regular_type_i:
    state: large_elm
    pattern: {burst_size: 0.9, burst_rate: 0.4, burst_regularity: 0.8, energy_level: 0.9, energy_loss: 0.9, heating_power: 0.8, magnetic_bursts: 0.9}
  giant:
    state: large_elm
    pattern: {burst_size: 1, burst_rate: 0.1, density_loss: 1, energy_loss: 1, confinement_quality: 0.9, radiation_bursts: 0.9}
  compound:
    state: large_elm
    pattern: {d_alpha_level: 0.7, burst_size: 0.9, burst_regularity: 0.2, energy_level: 0.7, energy_loss: 0.8, radiation_bursts: 0.8}

# [from, to, weight]
co_occurs:
  - [burst_size, energy_loss, 0.9]
  - [burst_size, density_loss, 0.8]
  - [burst_size, magnetic_bursts, 0.8]
  - [burst_size, radiation_bursts, 0.6]
  - [burst_rate, burst_regularity, 0.5]
  - [d_alpha_drop, density_rise, 0.7]
  - [energy_level, confinement_quality, 0.8]
  - [heating_power, energy_level, 0.7]

transitions_to:
  - [l_mode, type_iii, 0.6]
  - [l_mode, small_elm, 0.4]
  - [type_iii, small_elm, 0.6]
  - [type_iii, l_mode, 0.4]
  - [small_elm, large_elm, 0.4]
  - [small_elm, type_iii, 0.3]
  - [small_elm, l_mode, 0.3]
  - [large_elm, small_elm, 0.8]
  - [large_elm, l_mode, 0.2]
