import contextlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from fusion_core.config.expressions import compile_expressions
from fusion_core.features.conformance import check_feature
from fusion_core.features.derived_signals import create_derived_signal_state, update_derived_rows

SIGNALS = ("li", "q95")
LI = np.array([1.0, 2.0, np.nan, 4.0, 8.0])
Q95 = np.array([2.0, 0.0, 1.0, -2.0, 4.0])
NAN = np.nan


def evaluate_expressions(**expressions):
    rows = np.zeros((len(LI), 2 + len(expressions)), np.float32)
    rows[:, :2] = np.c_[LI, Q95]
    update_derived_rows(create_derived_signal_state(expressions, SIGNALS, 1e-3), rows)
    return rows[:, -1]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("li / q95", [0.5, NAN, NAN, -2, 2]),
        ("-li^2 + 1", [0, -3, NAN, -15, -63]),
        ("max(li, abs(q95)) * 2 - 1", [3, 3, NAN, 7, 15]),
        ("sqrt(q95)", [2**0.5, 0, 1, NAN, 2]),
        ("log(exp(q95))", Q95),
        ("10 ^ (li * 20)", [1e20, NAN, NAN, NAN, NAN]),
        ("mean(li, 2)", [1, 1.5, NAN, 2.75, 5.375]),
        ("std(q95, 100)", [np.std(Q95[:count]) for count in range(1, 6)]),
        ("delay(q95, 2)", [NAN, NAN, 2, 0, 1]),
        ("rate(q95, 2) + 0 * delay(q95, 1)", [NAN, NAN, -500, -1000, 1500]),
    ],
)
def test_expression_has_expected_values(expression, expected):
    assert_allclose(evaluate_expressions(result=expression), expected, 1e-6, 1e-7)


def test_expression_uses_earlier_derived_signal():
    assert_allclose(evaluate_expressions(double="2 * q95", result="double + 1"), 2 * Q95 + 1)


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("li / q96", "Did you mean q95"),
        ("__import__('os').getcwd()", "is not supported"),
        ("open(li)", "there is no function open"),
        ("li[1:]", "is not supported"),
        ("delay(li, -5)", "positive time"),
        ("min(li)", "takes 2 arguments"),
        ("li +", "not an arithmetic expression"),
        ("1e999", "finite numbers"),
        ("li + " * 100 + "1", "exceeds 300 characters"),
    ],
)
def test_invalid_expression_names_cause(expression, message):
    with pytest.raises(ValueError, match=rf"derived_signals\.result: .*{message}"):
        compile_expressions({"result": expression}, SIGNALS)


TOKENS = ["li", "q95", "mean(", "abs(", "(", ")", ",", "-", "/", "^", " 2 ", ".", "'", "[", "\n"]


@given(st.lists(st.sampled_from(TOKENS), max_size=8).map("".join))
def test_any_text_is_rejected_or_yields_no_infinity(expression):
    with contextlib.suppress(ValueError):
        assert not np.isinf(evaluate_expressions(result=expression)).any()


class FilteredRatio:
    required_signals = SIGNALS

    def __init__(self, dt_s):
        self.dt_s = dt_s

    def get_feature_names(self):
        return ("ratio",)

    def create_state(self):
        expressions = {"ratio": "rate(mean(li, 20), 5) / std(q95, 10)"}
        return create_derived_signal_state(expressions, SIGNALS, self.dt_s)

    def transform_block(self, values, state):
        rows = np.c_[values, np.zeros(len(values))].astype(np.float32)
        update_derived_rows(state, rows)
        return rows[:, 2:]


class NonCausalFeature(FilteredRatio):
    def transform_block(self, values, state):
        return values[:, :1] - np.nanmean(values)


class StatelessFeature(FilteredRatio):
    def transform_block(self, values, state):
        return np.cumsum(values[:, :1], axis=0)


def test_filters_are_causal_and_independent_of_block_size():
    check_feature(FilteredRatio)


@pytest.mark.parametrize(
    ("feature_type", "message"),
    [(NonCausalFeature, "later rows"), (StatelessFeature, "block size")],
)
def test_conformance_check_rejects_faulty_feature(feature_type, message):
    with pytest.raises(AssertionError, match=message):
        check_feature(feature_type)
