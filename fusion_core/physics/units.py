"""Unit parsing and conversion to SI. Temperatures stay in eV."""

import re
import threading
import unicodedata
from functools import cache, lru_cache
from typing import TYPE_CHECKING, NamedTuple

from fusion_core.errors import DataError, format_suggestion

if TYPE_CHECKING:
    import pint


class Unit(NamedTuple):
    """A value in this unit, multiplied by `factor`, is in the SI unit `si_name`."""

    factor: float
    si_name: str


_PREFIX_FACTORS = {"": 1.0, "n": 1e-9, "u": 1e-6, "m": 1e-3, "c": 1e-2, "k": 1e3, "M": 1e6}
_PREFIXED_SI_NAMES = ("s", "A", "V", "W", "J", "T", "m", "eV", "Pa", "Wb", "Hz")
_SI_NAMES = ("", *_PREFIXED_SI_NAMES, "m^-3", "m^-2", "T/s", "W/m^2", "W/m^3", "m/s")
# Every command validates params.yaml, and importing pint takes 0.4 s. These units need no import.
COMMON_UNITS = {
    **{
        prefix + name: Unit(factor, name)
        for name in _PREFIXED_SI_NAMES
        for prefix, factor in _PREFIX_FACTORS.items()
    },
    **{name: Unit(1.0, name) for name in _SI_NAMES},
    "cm^-3": Unit(1e6, "m^-3"),
    "cm^-2": Unit(1e4, "m^-2"),
    "dimensionless": Unit(1.0, ""),
}
# pint's default definitions read "amps" as attometers per second, "ph" as picohours and "au" as
# astronomical units, and cannot convert gauss to tesla or kelvin to eV.
_PINT_DEFINITIONS = """
pico- = 1e-12 = p-
nano- = 1e-9 = n-
micro- = 1e-6 = u-
milli- = 1e-3 = m-
centi- = 1e-2 = c-
kilo- = 1e3 = k-
mega- = 1e6 = M-
giga- = 1e9 = G-
second = [time] = s = sec
meter = [length] = m = metre
ampere = [current] = A = amp
volt = [voltage] = V
electronvolt = [temperature] = eV
minute = 60 * second = min
hertz = 1 / second = Hz
watt = volt * ampere = W
joule = watt * second = J
newton = joule / meter = N
ohm = volt / ampere = Ω
weber = volt * second = Wb
tesla = weber / meter ** 2 = T
gauss = 1e-4 * tesla = G
pascal = joule / meter ** 3 = Pa
bar = 1e5 * pascal
torr = 101325 / 760 * pascal = Torr
kelvin = 8.617333262e-5 * electronvolt = K
radian = [] = rad
steradian = radian ** 2 = sr
degree = 0.017453292519943295 * radian = deg
percent = 0.01
"""
_MAX_UNIT_LENGTH = 60
_PINT_LOCK = threading.Lock()
_ARBITRARY_UNIT = re.compile(r"a\.? ?u\.?|arb(\.|itrary)?( ?u(nits?|\.)?)?", re.IGNORECASE)
_NO_UNIT = re.compile(r"[-\N{EN DASH}]*|n/?a|none|unknown|mixed|as_parent.*", re.IGNORECASE)
_SCALED_UNIT = re.compile(
    r"(?:[x\N{MULTIPLICATION SIGN}] ?(?=\d))?"
    r"(?:10\^(?P<exponent>[-+]?\d\d?)|(?P<scale>\d+\.?\d*(?:[eE][-+]?\d\d?)?))?"
    r"[ *]*(?P<expression>.*)"
)
_TERM = r"(?:[^\W\d]+(?:\^-?\d)?)"
_EXPRESSION = re.compile(rf"(?:1?/)?\(?{_TERM}(?:\)?[ */]+\(?{_TERM})*\)?")
_SPELLED_OUT_NAME = re.compile(
    r"kilo|mega|milli|micro|(amp(ere)?|volt|watt|joule|tesla|gauss|weber|meter|sec(ond)?)s?",
    re.IGNORECASE,
)
_UPPERCASE_SPELLINGS = {"KA": "kA", "KV": "kV", "KW": "kW", "KJ": "kJ", "KeV": "keV", "Msec": "ms"}


def get_si_conversion(text: str) -> Unit:
    """Parse a unit such as `kA`, `1e19 m^-3` or `W m-2`. Raise `ValueError` if it is unknown."""
    unit = find_unit(text)
    if unit is None:
        raise ValueError(f"{text} is not a known unit. {format_suggestion(text, COMMON_UNITS)}")
    return unit


@lru_cache(maxsize=1024)
def find_unit(text: str) -> Unit | None:
    """Return the unit that `text` denotes, or None if it denotes no known unit."""
    text = text.strip()
    if _ARBITRARY_UNIT.fullmatch(text):
        return Unit(1.0, "")
    match = _SCALED_UNIT.fullmatch(_normalize_notation(text))
    if match is None or len(text) > _MAX_UNIT_LENGTH:
        return None
    scale = float(f"1e{match['exponent']}" if match["exponent"] else match["scale"] or 1)
    unit = COMMON_UNITS.get(match["expression"]) or evaluate_unit_expression(match["expression"])
    return Unit(unit.factor * scale, unit.si_name) if unit and scale else None


def resolve_unit(stated: str, configured: str, *, column: str, key: str) -> float:
    """Return the factor to SI for a column whose file states one unit and `key` another.

    An empty `configured` adopts the stated unit. Raise `DataError` if the two units differ.
    """
    configured_unit = get_si_conversion(configured)
    stated_unit = None if is_unit_placeholder(stated) else find_unit(stated)
    if stated_unit is None:
        return configured_unit.factor
    if not configured:
        return stated_unit.factor
    is_same_factor = abs(stated_unit.factor / configured_unit.factor - 1) < 1e-9
    # An arbitrary unit or a bare scale, such as 1e19, claims no dimension.
    is_same_dimension = configured_unit.si_name in ("", stated_unit.si_name)
    if not (is_same_factor and is_same_dimension):
        raise DataError(
            f"the file states unit {stated} for column {column}, but {key} is {configured}. "
            "Correct the file or params.yaml"
        )
    return configured_unit.factor


def is_unit_placeholder(text: str) -> bool:
    """Return whether `text` is empty or a marker, such as `-`, that states no unit."""
    return bool(_NO_UNIT.fullmatch(text.strip()))


def evaluate_unit_expression(expression: str) -> Unit | None:
    """Evaluate a product of unit names and their powers with pint."""
    expression = re.sub(r"(?<=[^\W\d])(-?\d)", r"^\1", expression)
    expression = re.sub(r"(?<=\w)[.\N{MIDDLE DOT}](?=[^\W\d])", "*", expression)
    expression = re.sub(r"[^\W\d]+", _normalize_name, expression.replace("%", "percent"))
    if not _EXPRESSION.fullmatch(expression) or expression.count("(") != expression.count(")"):
        return None
    import pint

    with _PINT_LOCK:
        registry = _create_registry()
        try:
            units = registry.parse_units("1" * expression.startswith("/") + expression)
        except pint.PintError, ValueError:
            return None
        factor, base_units = registry.get_base_units(units)
        names = (name for name in _SI_NAMES if base_units.is_compatible_with(name))
        # Rounding removes the error of chained prefixes, so that equal units have equal factors.
        return Unit(float(f"{factor:.13g}"), next(names, f"{base_units:~C}".replace("**", "^")))


def _normalize_notation(text: str) -> str:
    """Rewrite superscripts, LaTeX, the micro sign and CF's `since <epoch>` in plain ASCII."""
    text = re.sub(r"([⁻⁰¹²³⁴-⁹]+)", r"^\1", text.partition(" since ")[0])
    text = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-").replace("**", "^")
    # A Latin-1 micro sign decodes to the replacement character.
    text = re.sub(r"[\N{GREEK SMALL LETTER MU}\N{REPLACEMENT CHARACTER}]|\\mu ?", "u", text)
    return re.sub(r"[{}$]", "", text)


def _normalize_name(match: re.Match[str]) -> str:
    """Symbols are case-sensitive (`mA`, `MA`); spelled-out names (`Amps`, `MSEC`) are not."""
    name = _SPELLED_OUT_NAME.sub(lambda word: word[0].lower(), match[0])
    return _UPPERCASE_SPELLINGS.get(name, name)


@cache
def _create_registry() -> pint.UnitRegistry:
    import pint

    return pint.UnitRegistry(_PINT_DEFINITIONS.splitlines())
