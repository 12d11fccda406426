"""The checks that every `Feature` must pass."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from fusion_core.features.base import Feature

_ROW_COUNT = 400
_BLOCK_STARTS = (1, 2, 9, 150, 151)


def check_feature(feature_type: type[Feature], dt_s: float = 1e-3) -> None:
    """Raise `AssertionError` unless the feature is causal and independent of the block size."""
    feature = feature_type(dt_s)
    values = np.random.default_rng(0).uniform(1, 2, (_ROW_COUNT, len(feature.required_signals)))
    values[200:205] = np.nan
    input_copy = values.copy()
    expected = feature.transform_block(input_copy, feature.create_state())
    assert_array_equal(input_copy, values, "transform_block modified its input")
    expected_shape = (_ROW_COUNT, len(feature.get_feature_names()))
    assert expected.shape == expected_shape, f"shape is {expected.shape}, not {expected_shape}"
    assert not np.isinf(expected).any(), "a feature is infinite; use NaN for a missing value"

    altered_values = values.copy()
    altered_values[100:] *= 3
    altered = feature.transform_block(altered_values, feature.create_state())
    assert_allclose(altered[:100], expected[:100], err_msg="a row depends on later rows")

    state = feature.create_state()
    blocks = [feature.transform_block(block, state) for block in np.split(values, _BLOCK_STARTS)]
    assert_allclose(
        np.concatenate(blocks), expected, 1e-5, 1e-9, err_msg="rows depend on the block size"
    )
