import numpy as np
import pytest

from fusion_core.physics.formulas import compute_edge_safety_factor, compute_greenwald_density


def test_greenwald_density_of_iter():
    assert compute_greenwald_density(np.array([-15e6]), 2.0) == pytest.approx([1.194e20], rel=1e-3)


def test_edge_safety_factor_of_golem():
    actual = compute_edge_safety_factor(np.array([0.4]), np.array([-4e3]), 0.085, 0.4)
    assert actual == pytest.approx([9.03], rel=1e-3)
