"""Fill values, such as -9999, that a file uses without declaring them."""

from dataclasses import replace

import numpy as np

from fusion_core.arrays import FloatArray
from fusion_core.shots.shot import Shot

_FILL_MAGNITUDES = np.array(
    [999, 999.9, 999.99, 999.25, 9999, 9999.9, 9999.99, 99999, 999999, 32768, 1e30, 1e38]
)
# A fill value is also accepted after conversion from a prefixed unit, such as kA.
_FILL_VALUES = np.outer([1, 1e3, 1e6, 1e-3, 1e18, 1e19, 1e20], _FILL_MAGNITUDES).ravel()
_NETCDF_FILL_VALUE = 9.969209968386869e36


def mask_fill_values(shot: Shot) -> Shot:
    """Replace each signal's undeclared fill value by NaN, and note it in `Shot.fill_values`."""
    signals = dict(shot.signals)
    fill_values = dict(shot.fill_values)
    for name, values in shot.signals.items():
        if (fill_value := _find_fill_value(values)) is not None:
            signals[name] = np.where(values == fill_value, np.nan, values)
            fill_values[name] = fill_value
    return replace(shot, signals=signals, fill_values=fill_values)


def _find_fill_value(values: FloatArray) -> float | None:
    """Return a conventional fill value that is an extreme of `values`, far from the others."""
    for extreme in (np.fmin.reduce(values), np.fmax.reduce(values)):
        ratios = abs(float(extreme)) / np.append(_FILL_VALUES, _NETCDF_FILL_VALUE)
        if not (np.abs(ratios - 1) < 1e-7).any():
            continue
        other_values = values[np.isfinite(values) & (values != extreme)]
        if len(other_values) == 0:
            return float(extreme) if extreme < 0 or extreme > 1e29 else None
        # A measured extreme has neighbors. A fill value is separated from them by a gap.
        if np.abs(other_values - extreme).min() > 0.1 * abs(extreme):
            return float(extreme)
    return None
