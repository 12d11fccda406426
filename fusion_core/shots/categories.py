"""One spelling for each state code and metadata value."""

from contextlib import suppress

_BOOLEAN_CODES = {"true": "1", "yes": "1", "false": "0", "no": "0"}


def normalize_category(cell: object) -> str:
    """Return one spelling for `3`, `3.0` and `2.99999999998`, and one for `True`, `yes` and `1`."""
    text = str(cell).strip().casefold()
    with suppress(ValueError, OverflowError):
        number = float(text.replace(",", "."))
        integer = round(number)
        is_integer = number == 0 or (integer != 0 and abs(number - integer) < 1e-6)
        return str(integer if is_integer else number)
    return _BOOLEAN_CODES.get(text, text)
