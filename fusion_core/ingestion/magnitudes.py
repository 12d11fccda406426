"""Find the shots in which a signal is orders of magnitude from that of the device's others."""

import math
from collections import defaultdict
from collections.abc import Mapping

from fusion_core.config.device import TableSchema
from fusion_core.errors import format_truncated_list
from fusion_core.physics.signals import SIGNAL_SI_UNITS
from fusion_core.shots.store import Conversion

# An outlier is this far from the median magnitude, beyond a gap in the magnitudes of all shots.
_MIN_OUTLIER_RATIO = 200
_MIN_GAP_RATIO = 20
# A signal without a unit may have any gain. It counts as calibrated if its magnitude is within
# this ratio in at least this many shots.
_MAX_CALIBRATED_RATIO = 5
_MIN_CALIBRATED_COUNT = 3


def find_magnitude_outliers(
    records: Mapping[int, Conversion], schema: TableSchema
) -> tuple[dict[int, str], list[str]]:
    """Return errors by shot for signals in another unit, and warnings for all other outliers."""
    magnitudes_by_signal: dict[str, dict[int, float]] = defaultdict(dict)
    for shot, record in records.items():
        for name, magnitude in record.magnitudes.items():
            magnitudes_by_signal[name][shot] = magnitude
    errors: dict[int, str] = {}
    warnings = []
    for name, magnitudes in magnitudes_by_signal.items():
        noise_shots = {shot for shot in magnitudes if name in records[shot].noise_signals}
        cluster = _find_main_cluster(magnitudes, noise_shots)
        median = cluster[len(cluster) // 2]
        has_unit = name in SIGNAL_SI_UNITS or bool(schema.signals[name].unit)
        is_calibrated = _is_calibrated(cluster, has_unit)
        reported_shots = []
        for shot, magnitude in sorted(magnitudes.items()):
            is_in_cluster = cluster[0] <= magnitude <= cluster[-1]
            if is_in_cluster or abs(math.log(magnitude / median)) <= math.log(_MIN_OUTLIER_RATIO):
                continue
            # A diagnostic or heating system that is off records only its noise.
            if not is_calibrated or (shot in noise_shots and magnitude < median):
                reported_shots.append(shot)
            else:
                errors[shot] = (
                    f"signal {name} has a magnitude of {magnitude:.3g}, against about {median:.2g} "
                    "in the device's other shots. Check its unit and fill values"
                )
        if reported_shots:
            warnings.append(
                f"signal {name} is far from its median magnitude of {median:.2g} in shot "
                f"{format_truncated_list(reported_shots)}."
            )
    return errors, warnings


def _find_main_cluster(magnitudes: Mapping[int, float], noise_shots: set[int]) -> list[float]:
    """Return the sorted magnitudes of the largest group that has no gap."""
    clusters: list[list[int]] = []
    for shot in sorted(magnitudes, key=magnitudes.__getitem__):
        if not clusters or magnitudes[shot] > _MIN_GAP_RATIO * magnitudes[clusters[-1][-1]]:
            clusters.append([])
        clusters[-1].append(shot)
    # Of clusters of equal size the last is chosen, since a prefixed unit makes values smaller.
    main = max(reversed(clusters), key=lambda shots: (len(set(shots) - noise_shots), len(shots)))
    return [magnitudes[shot] for shot in main]


def _is_calibrated(cluster: list[float], has_unit: bool) -> bool:
    if has_unit:
        return len(cluster) > 1
    # The extreme tenth at either end is left out.
    margin = len(cluster) // 10
    ratio = cluster[-1 - margin] / cluster[margin]
    return len(cluster) >= _MIN_CALIBRATED_COUNT and ratio <= _MAX_CALIBRATED_RATIO
