"""Compute the constants of the elementary functions, and write `library/coefficients.py`.

Run `python scripts/make_coefficients.py`. It needs mpmath.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from mpmath import MPContext

TARGET = Path(__file__).parents[1] / "src/tack/frontend/library/coefficients.py"

mp = MPContext()
mp.prec = 320

_NODES = 64
_ROUNDS = 10

_HEADER = '''"""Written by scripts/make_coefficients.py. Change that, not this.

A pair holds the f32 value, then the f64 one. A polynomial starts with its constant term.
"""

from tack.frontend.constants import constant
from tack.ir.types import u64
'''


@dataclass(frozen=True)
class Format:
    name: str
    precision: int
    bias: int

    def round(self, value, rounding="n"):
        return mp.mpf(value, prec=self.precision, rounding=rounding)

    def split(self, value, count):
        """Floats whose sum is the value, each the nearest to what the others leave."""
        parts = []
        for _ in range(count):
            parts.append(self.round(value - sum(parts)))
        return parts


FORMATS = (Format("F32", 24, 127), Format("F64", 53, 1023))


@dataclass(frozen=True)
class Polynomial:
    """P, such that `weight * (P - target)` is the relative error that P causes in its user."""

    name: str
    meaning: str
    terms: tuple[int, int]  # In f32 and in f64; 0 if that type does without it.
    interval: tuple[float, float]
    target: Callable
    weight: Callable


def _odd(name, function, terms, reach):
    """An odd function of slope 1, as x + x**3 * P(x**2) for |x| up to `reach`."""
    return Polynomial(
        name,
        f"{name.lower()}(x) = x + x**3 * P(x**2)",
        terms,
        (0, reach * reach),
        lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        lambda z: z * mp.sqrt(z) / function(mp.sqrt(z)),
    )


def _log_ratio(z):
    """log((2 + u) / (2 - u)) / u, where z = u**2."""
    return 2 * mp.atanh(mp.sqrt(z) / 2) / mp.sqrt(z)


def _polynomials(format):
    # A reduction picks its multiple with a rounded reciprocal, so it can overshoot a little.
    half_ln2, eighth_turn, ratio = 0.3467, 0.792, 0.3432
    twelfth = format.round(mp.mpf(1) / 12)
    return (
        Polynomial(
            "EXP",
            "exp(x) = 1 + x + x**2 * P(x)",
            (5, 10),
            (-half_ln2, half_ln2),
            lambda x: (mp.expm1(x) - x) / x**2,
            lambda x: x**2 / mp.expm1(x),
        ),
        Polynomial(
            "EXP2",
            "2**x = 1 + x * P(x)",
            (6, 11),
            (-0.5, 0.5),
            lambda x: (2**x - 1) / x,
            lambda x: x / 2**x,
        ),
        _odd("SINH", mp.sinh, (3, 7), 1),
        Polynomial(
            "LOG",
            "log(1 + x) = x + x**2 * P(x)",
            (9, 0),
            (-0.293, 0.4143),
            lambda x: (mp.log1p(x) - x) / x**2,
            lambda x: x**2 / mp.log1p(x),
        ),
        Polynomial(
            "LOG_RATIO",
            "log((1 + x) / (1 - x)) = 2 * x + x**3 * P(x**2)",
            (0, 7),
            (0, ratio * ratio / 4),
            lambda z: 2 * (_log_ratio(4 * z) - 1) / z,
            lambda z: z / (2 * _log_ratio(4 * z)),
        ),
        Polynomial(
            "POW_LOG",
            "log((2 + x) / (2 - x)) = x + x**3 * (TWELFTH + P(x**2))",
            (4, 8),
            (0, ratio * ratio),
            lambda z: (_log_ratio(z) - 1) / z - twelfth,
            lambda z: z / _log_ratio(z),
        ),
        Polynomial(
            "POW_SLOPE",
            "1 / (1 + x / 2) = P(x)",
            (3, 4),
            (-ratio, ratio),
            lambda x: 1 / (1 + x / 2),
            lambda x: 1 + x / 2,
        ),
        _odd("SIN", mp.sin, (3, 6), eighth_turn),
        Polynomial(
            "COS",
            "cos(x) = 1 + x**2 * P(x**2)",
            (4, 7),
            (0, eighth_turn * eighth_turn),
            lambda z: (mp.cos(mp.sqrt(z)) - 1) / z,
            lambda z: z / mp.cos(mp.sqrt(z)),
        ),
        _odd("ASIN", mp.asin, (5, 12), 0.5),
        _odd("ATAN", mp.atan, (8, 20), 1),
        Polynomial("CBRT", "cbrt(x) = P(x)", (6, 6), (1, 8), mp.cbrt, lambda x: 1 / mp.cbrt(x)),
        *_error_functions(_scalars(format)),
        *_gamma_functions(),
    )


def _error_functions(scalars):
    pivot = scalars["ERFC_PIVOT"]

    def far(t):
        x = pivot * (1 + t) / (1 - t)
        return (1 + 2 * x) * mp.exp(x * x) * mp.erfc(x)

    yield Polynomial(
        "ERF",
        "erf(x) = x + x * P(x**2)",
        (7, 13),
        (0, 1),
        lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1,
        lambda z: mp.sqrt(z) / mp.erf(mp.sqrt(z)),
    )
    yield Polynomial(
        "ERF_TAIL",
        "erf(x) = 1 - exp(-x**2) * P(x - 1)",
        (8, 21),
        (0, scalars["ERF_LIMIT"] - 1),
        lambda z: mp.exp((z + 1) ** 2) * mp.erfc(z + 1),
        lambda z: mp.exp(-((z + 1) ** 2)) / mp.erf(z + 1),
    )
    yield Polynomial(
        "ERFC",
        "erfc(x) = exp(-x**2) * (1 + P((x - ERFC_PIVOT) / (x + ERFC_PIVOT))) / (1 + 2 * x)",
        (11, 22),
        tuple((x - pivot) / (x + pivot) for x in (0.5, scalars["ERFC_LIMIT"])),
        lambda t: far(t) - 1,
        lambda t: 1 / far(t),
    )


def _gamma_functions():
    """An absolute error in the logarithm is a relative one in gamma."""

    def stirling(z):
        x = 1 / mp.sqrt(z)
        return (mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2) * x

    yield Polynomial(
        "LGAMMA",
        "lgamma(2 + x) = LGAMMA_SLOPE * x + x**2 * P(x)",
        (8, 18),
        (-0.5, 0.5),
        lambda x: (mp.loggamma(2 + x) / x - (1 - mp.euler)) / x,
        lambda x: x**2 / mp.loggamma(1 + x),
    )
    yield Polynomial(
        "STIRLING",
        "lgamma(x) = (x - 1 / 2) * log(x) - x + HALF_LOG_TAU + P(1 / x**2) / x",
        (3, 7),
        (0, 1 / 64),
        stirling,
        mp.sqrt,
    )
    yield Polynomial(
        "SINC",
        "sin(pi * x) / (pi * x) = 1 + SINC_BEND * x**2 + x**4 * P(x**2)",
        (4, 7),
        (0, 0.25),
        lambda z: ((mp.sincpi(mp.sqrt(z)) - 1) / z + mp.pi**2 / 6) / z,
        lambda z: z**2 / mp.sincpi(mp.sqrt(z)),
    )


def fit(polynomial, terms, format):
    """Coefficients in the format that come close to the least maximum error, and that error.

    This is Lawson's iteration: least squares, with each node's emphasis multiplied by its error
    after every round. Coefficients are rounded one at a time, lowest first, and the rest fitted
    again, so that they make up for the rounding.
    """
    low, high = map(mp.mpf, polynomial.interval)
    angles = [mp.mpf(2 * k + 1) / (2 * _NODES) for k in range(_NODES)]
    nodes = [(low + high + (high - low) * mp.cospi(angle)) / 2 for angle in angles]
    weights = [abs(polynomial.weight(x)) for x in nodes]
    columns = [[w * x**k for x, w in zip(nodes, weights, strict=True)] for k in range(terms)]
    wanted = [w * polynomial.target(x) for x, w in zip(nodes, weights, strict=True)]
    emphasis, coefficients = [mp.one] * _NODES, []
    while columns:
        for _ in range(1 if coefficients else _ROUNDS):
            solution = _least_squares(columns, wanted, emphasis)
            rows = zip(emphasis, zip(*columns, strict=True), wanted, strict=True)
            emphasis = [e * abs(mp.fdot(row, solution) - y) for e, row, y in rows]
        coefficients.append(format.round(solution[0]))
        wanted = [y - coefficients[-1] * c for y, c in zip(wanted, columns.pop(0), strict=True)]
    return coefficients, max(map(abs, wanted))


def _least_squares(columns, wanted, emphasis):
    total = mp.fsum(emphasis)
    stressed = [[e / total * c for e, c in zip(emphasis, each, strict=True)] for each in columns]
    normal = mp.matrix([[mp.fdot(left, right) for right in columns] for left in stressed])
    return list(mp.lu_solve(normal, [mp.fdot(left, wanted) for left in stressed]))


def _scalars(format):
    precision, bias, two = format.precision, format.bias, mp.mpf(2)
    ln2, half_pi = format.split(mp.ln2, 2), format.split(mp.pi / 2, 3)
    # Rounded down, so that both parts are positive: log10 multiplies them by infinity.
    log10_2 = format.round(mp.log10(2), "d")
    rounder = 3 * two ** (precision - 2)
    is_double = format is FORMATS[-1]
    pairs = {
        "HALF_LOG_TAU": mp.log(2 * mp.pi) / 2,
        "LGAMMA_SLOPE": 1 - mp.euler,
        "SINC_BEND": -(mp.pi**2) / 6,
    }
    return {
        "FRACTION_BITS": precision - 1,
        "BIAS": bias,
        "SMALLEST_NORMAL": two ** (1 - bias),
        "WHOLE_FROM": two ** (precision - 1),
        "ROUNDER": rounder,
        "EXPONENT_ROUNDER": rounder + 2 * bias,
        "EXP_LIMIT": mp.ceil((bias + precision) * mp.ln2),
        "EXP_NORMAL_LIMIT": mp.floor((bias - 1) * mp.ln2),
        "EXP2_LIMIT": mp.mpf(bias + precision),
        "SQRT_HALF": format.round(mp.sqrt(0.5)),
        "TWELFTH": format.round(mp.mpf(1) / 12),
        "LN2": ln2[0],
        "LN2_LOW": ln2[1],
        "LOG2_E": format.round(1 / mp.ln2),
        "LOG10_E": format.round(1 / mp.ln10),
        "LOG10_2": log10_2,
        "LOG10_2_LOW": format.round(mp.log10(2) - log10_2),
        "TWO_OVER_PI": format.round(2 / mp.pi),
        "HALF_PI": half_pi[0],
        "HALF_PI_LOW": half_pi[1],
        "HALF_PI_LOWEST": half_pi[2],
        "EXPM1_LIMIT": format.round((bias + 1.25) * mp.ln2),
        # From these on, erf rounds to 1 and erfc to 0.
        "ERF_LIMIT": mp.mpf(6 if is_double else 4),
        "ERFC_LIMIT": mp.mpf(27.25 if is_double else 10.125),
        "ERFC_PIVOT": mp.mpf(4 if is_double else 2),
        **{
            name + suffix: part
            for name, value in pairs.items()
            for suffix, part in zip(("", "_LOW"), format.split(value, 2), strict=True)
        },
    }


def _two_over_pi_words():
    """Enough for three words past the largest exponent, wherever in a word they start."""
    count = FORMATS[-1].bias // 64 + 5
    with mp.workprec(64 * count + 64):
        bits = int(mp.floor(mp.ldexp(2 / mp.pi, 64 * (count - 1))))
    return [f"0x{bits >> 64 * k & (2**64 - 1):016X}" for k in reversed(range(count))]


def _spell(number):
    return repr(number if isinstance(number, int) else float(number))


def _table(name, entries, per_line, dtype=""):
    rows = [entries[start : start + per_line] for start in range(0, len(entries), per_line)]
    lines = "".join(f"    {', '.join(row)},\n" for row in rows)
    return f"{name} = constant((\n{lines}){dtype})  # fmt: skip\n"


def sections() -> Iterator[str]:
    """The module's paragraphs. The f64 polynomials, which take longest, come last."""
    yield _HEADER
    single, double = map(_scalars, FORMATS)
    yield "".join(f"{n} = constant(({_spell(single[n])}, {_spell(double[n])}))\n" for n in single)
    comment = "# The bits of 2 / pi. The binary point follows the first word.\n"
    yield comment + _table("TWO_OVER_PI_WORDS", _two_over_pi_words(), 4, ", u64")
    for position, format in enumerate(FORMATS):
        for polynomial in _polynomials(format):
            if terms := polynomial.terms[position]:
                coefficients, error = fit(polynomial, terms, format)
                name = f"{polynomial.name}_{format.name}"
                comment = f"# {polynomial.meaning}, to {float(-mp.log(error, 2)):.1f} bits.\n"
                yield comment + _table(name, list(map(_spell, coefficients)), 3)


if __name__ == "__main__":
    TARGET.write_text("\n".join(sections()), encoding="utf-8")
