"""Formulas of a circular plasma, in SI units."""

import numpy as np

from fusion_core.arrays import FloatArray, safe_divide


def compute_greenwald_density(ip_a: FloatArray, minor_radius_m: float) -> FloatArray:
    """Return the Greenwald density limit in m^-3: 1e20 * |Ip in MA| / (pi a^2)."""
    return 1e14 * np.abs(ip_a) / (np.pi * minor_radius_m**2)


def compute_edge_safety_factor(
    bt_t: FloatArray, ip_a: FloatArray, minor_radius_m: float, major_radius_m: float
) -> FloatArray:
    """Return the cylindrical safety factor, 2 pi a^2 |Bt| / (mu0 R |Ip|)."""
    return safe_divide(5e6 * minor_radius_m**2 / major_radius_m * np.abs(bt_t), np.abs(ip_a))
