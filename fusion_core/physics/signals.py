"""Canonical signal names."""

# A file that states a unit of another dimension for one of these has the wrong column mapped.
SIGNAL_SI_UNITS = {
    "ip": "A",
    "ip_prog": "A",
    "bt": "T",
    "v_loop": "V",
    "p_input": "W",
    "p_rad": "W",
    "wmhd": "J",
}
# What laboratories and IMAS call each canonical signal, in order of preference.
SIGNAL_SYNONYMS = {
    "ip": ("ipla", "ip", "i_p", "plasma_current", "global_quantities_ip"),
    "ip_prog": ("ipref",),
    "v_loop": ("vloop", "u_loop", "uloop", "loop_voltage", "global_quantities_v_loop"),
    "n_e": ("nel", "ne", "electron_density", "line_average_n_e"),
    "bt": ("b0", "toroidal_field", "toroidal_magnetic_field"),
    "q95": ("q_95",),
    "d_alpha": ("dalpha", "halpha1", "h_alpha", "pd"),
    "p_rad": ("prad", "power_radiated"),
    "beta_n": ("betan",),
}
