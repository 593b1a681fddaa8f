"""Numbers as people, models and spreadsheets write them, in lower-case text."""

import math
import re
from decimal import Decimal
from typing import NamedTuple

WHOLE = 0.5
"""The precision of a whole number."""
_FLOAT_DIGITS = 7  # Those that a 32-bit float keeps.
_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen"
).split()
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety".split()
_SCALES = {"dozen": 12, "hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9}
_PLACES = "first second third fourth fifth sixth seventh eighth ninth tenth".split()
CARDINALS = dict(zip(_SMALL, range(20), strict=True)) | dict(zip(_TENS, range(20, 100, 10), strict=True))
ORDINALS = {word: place for place, word in enumerate(_PLACES, start=1)}
_VALUES = {**CARDINALS, **ORDINALS, "none": 0, "half": 0.5, "once": 1, "twice": 2, "a": 1, "and": 0}


class _Unit(NamedTuple):
    quantity: str
    size: float


_NAMES_OF_UNITS = {
    _Unit("time", 1e-3): ("ms", "millisecond"),
    _Unit("time", 1): ("s", "sec", "second"),
    _Unit("time", 60): ("min", "minute"),
    _Unit("time", 3600): ("h", "hr", "hour"),
    _Unit("time", 86400): ("day",),
    _Unit("length", 1e-3): ("mm", "millimetre", "millimeter"),
    _Unit("length", 0.01): ("cm", "centimetre", "centimeter"),
    _Unit("length", 1): ("m", "metre", "meter"),
    _Unit("length", 1e3): ("km", "kilometre", "kilometer"),
    _Unit("length", 0.0254): ("inch", "inches"),
    _Unit("length", 0.3048): ("ft", "foot", "feet"),
    _Unit("length", 1609.344): ("mile",),
    _Unit("mass", 1): ("g", "gram"),
    _Unit("mass", 1e3): ("kg", "kilogram"),
    _Unit("mass", 453.59237): ("lb", "pound"),
    _Unit("share", 1): ("%", "percent"),
}
_UNITS = {name: unit for unit, names in _NAMES_OF_UNITS.items() for name in names}

_GROUPED = r"[1-9]\d{0,2}(?:,\d{3})+(?!\d)(?:\.\d+)?"
_CONTINENTAL = r"[1-9]\d{0,2}(?:\.\d{3})+,\d+"
_FRACTION = r"(?:\d+ )?\d+/[1-9]\d*"
_NUMERAL = rf"-?(?:{_FRACTION}|{_CONTINENTAL}|{_GROUPED}|(?:\d+(?:[.,]\d+)?|\.\d+)(?:e[+-]?\d+)?)"
_BELOW_100 = rf"(?:(?:{'|'.join(_TENS)})(?:[- ](?:{'|'.join(_SMALL[1:10])}))?|{'|'.join(_SMALL)})\b"
_SCALE = rf" (?:{'|'.join(_SCALES)})\b"
_SPELT = rf"(?:{_BELOW_100}|a(?={_SCALE}))(?:{_SCALE}(?:(?: and)? {_BELOW_100})?)*|(?:none|half|once|twice)\b"

NUMBER = rf"(?<![\w.])(?:minus |negative )?(?:{_NUMERAL}(?:{_SCALE})?|{_SPELT})"


def value_of(number: str) -> float:
    """Read the value of a match of `NUMBER`, or of an ordinal. A comma is a decimal mark unless it groups thousands."""
    sign = re.match(r"minus |negative |-", number)
    if sign:
        return -value_of(number[sign.end() :])
    total = group = 0.0
    for part in re.split(r" |(?<=[a-z])-(?=[a-z])", number):
        if part not in _SCALES:
            group += _VALUES[part] if part in _VALUES else _numeral(part)
        elif _SCALES[part] < 1000:
            group *= _SCALES[part]
        else:
            total += group * _SCALES[part]
            group = 0.0
    return total + group


def _numeral(text: str) -> float:
    if "/" in text:
        above, below = text.split("/")
        return float(above) / float(below)
    if re.fullmatch(_GROUPED, text):
        return float(text.replace(",", ""))
    return float(text.replace(".", "").replace(",", ".") if "," in text else text)


def precision(number: str) -> float:
    """Give half a unit of the last digit of a match of `NUMBER`, and at most that of a whole number.

    A fraction has no last digit, and nor has a float such as 0.3333333333333333: two decimals of them will do, or two
    significant digits where they are small. A float's rounding error, as in 0.30000000000000004, is no digit.
    """
    value = abs(value_of(number))
    decimals = re.search(r"[.,](\d+)$", number)
    is_thousands = re.fullmatch(rf"-?{_GROUPED}", number) and "." not in number
    written = len(decimals[1]) if decimals and not is_thousands and len(decimals[1]) < _FLOAT_DIGITS else 0
    if value.is_integer() or math.isinf(value):
        return WHOLE / 10**written
    rounded = Decimal(f"{value:.{_FLOAT_DIGITS}g}").normalize()
    significant = len(rounded.as_tuple().digits)
    if "/" in number or "half" in number or significant >= _FLOAT_DIGITS:
        return WHOLE * 10.0 ** -max(2, 1 - rounded.adjusted())
    return WHOLE * 10.0 ** -max(significant - 1 - rounded.adjusted(), written)


def readings(value: float, unit: str, true_unit: str) -> list[float]:
    """List what a value may be in the true answer's unit. A percentage may stand for a share, and a share for one."""
    given = _unit_named(unit)
    true = _unit_named(true_unit)
    if given and true:
        return [value * given.size / true.size] if given.quantity == true.quantity else []
    if given and given.quantity == "share" and not true_unit:
        return [value, value / 100]
    if true and true.quantity == "share" and value < 1:
        return [value, value * 100]
    return [value]


def _unit_named(name: str) -> _Unit | None:
    return _UNITS.get(name) or _UNITS.get(name.removesuffix("s"))


def within(value: float, truth: float, tolerance: float) -> bool:
    """Tell whether |value − truth| ≤ tolerance. Rounding in binary does not put 1.1 further than 0.1 from 1."""
    gap = abs(value - truth)
    return gap <= tolerance or math.isclose(gap, tolerance, abs_tol=4 * math.ulp(truth))
