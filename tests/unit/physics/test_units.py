import pytest
from hypothesis import given
from hypothesis import strategies as st

from fusion_core.errors import DataError
from fusion_core.physics import units


@pytest.mark.parametrize(
    ("texts", "factor", "si_name"),
    [
        (["kA", "KA", "kiloamperes", "1e3 A", "kAmps"], 1e3, "A"),
        (["A", "amps", "Amps", "Ampere"], 1, "A"),
        (["us", "µs", "μs", "microseconds", "usec"], 1e-6, "s"),
        (["s", "sec", "Seconds", "seconds since 2020-01-01"], 1, "s"),
        (
            ["1e19 m^-3", "10^19 m-3", "1e19/m3", "10¹⁹ m⁻³", "x10^{19} m**-3", "1e13 cm^-3"],
            1e19,
            "m^-3",
        ),
        (["MW/m2", "MW.m^-2", "MW m-2"], 1e6, "W/m^2"),
        (["gauss", "G"], 1e-4, "T"),
        (["mbar"], 100, "Pa"),
        (["%"], 0.01, ""),
        (["", "1", "a.u.", "au", "arb. units", "dimensionless"], 1, ""),
    ],
)
def test_spellings_of_one_unit(texts, factor, si_name):
    for text in texts:
        assert units.get_si_conversion(text) == (pytest.approx(factor), si_name), text


@pytest.mark.parametrize("text", ["ph/s", "counts", "core", "m^9^9^9", "9**9**9", "0 A", "A+V"])
def test_unknown_unit_is_refused(text):
    with pytest.raises(ValueError, match="is not a known unit"):
        units.get_si_conversion(text)


def test_common_units_agree_with_pint():
    for text, unit in units.COMMON_UNITS.items():
        if unit.si_name:
            assert units.evaluate_unit_expression(text) == unit, text


@given(text=st.text("kAms^-/*.()1e9 %", max_size=12) | st.text(max_size=12))
def test_arbitrary_text_is_a_unit_or_none(text):
    unit = units.find_unit(text)
    assert unit is None or unit.factor > 0


@pytest.mark.parametrize(
    ("stated", "configured", "expected"),
    [("kA", "", 1e3), ("", "kA", 1e3), ("-", "kA", 1e3), ("counts", "kA", 1e3), ("V", "a.u.", 1)],
)
def test_compatible_units_resolve(stated, configured, expected):
    assert units.resolve_unit(stated, configured, column="c", key="k") == expected


@pytest.mark.parametrize(("stated", "configured"), [("kW", "kA"), ("kA", "A"), ("a.u.", "A")])
def test_conflict_names_both_units(stated, configured):
    with pytest.raises(DataError, match=f"unit {stated} for column c, but k is {configured}"):
        units.resolve_unit(stated, configured, column="c", key="k")
