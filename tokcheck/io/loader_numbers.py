"""Predict how `datasets` reads numbers inside a column that it stores as JSON.

It uses pandas' ujson, which writes ten decimals and parses by multiplying, so 0.3 comes back as
0.30000000000000004. This repeats that arithmetic, to spare the import of pandas.
"""

import math
from decimal import Decimal

_MAX_DECIMALS = 15


def as_loader_reads(literal: str) -> float:
    mantissa, _, exponent = literal.lower().partition("e")
    whole, _, fraction = mantissa.removeprefix("-").partition(".")
    fraction = fraction[:_MAX_DECIMALS]
    value = float(whole) + float(fraction or 0) * float(f"1e-{len(fraction)}")
    if exponent:
        value *= math.pow(10.0, int(exponent))
    return -value if literal.startswith("-") else value


def survives_loader(number: float) -> bool:
    """Tell whether the number comes back after being read, written and read again."""
    read = as_loader_reads(repr(number))
    written = f"{read:.10f}".rstrip("0") if 1e-15 <= abs(read) < 1e16 else f"{read:.10g}"
    return as_loader_reads(written) == number


def loader_safe_literal(number: float) -> str:
    """Spell the same decimal in a way that the loader too reads exactly, where there is one."""
    shortest = repr(number)
    if as_loader_reads(shortest) == number:
        return shortest
    decimal = Decimal(shortest)
    for shift in sorted(range(-15, 18), key=abs):
        exponent = decimal.adjusted() - shift
        whole, _, fraction = format(decimal.scaleb(-exponent), "f").partition(".")
        for digits in range(max(1, len(fraction)), _MAX_DECIMALS + 1) if abs(exponent) < 300 else ():
            literal = f"{whole}.{fraction.ljust(digits, '0')}e{exponent}"
            if as_loader_reads(literal) == number:
                return literal
    return shortest
