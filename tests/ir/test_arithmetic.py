"""`tack.ir.operations` defines every operation, so it answers to NumPy and to exact fractions."""

import itertools
import math
import random
from fractions import Fraction

import numpy as np
import pytest
from fuzz.oracle.scalars import nearest
from fuzz.writing import values

from tack.ir.operations import OPERATIONS, evaluate
from tack.ir.types import SCALAR_TYPES, SIGNED, boolean, f32, f64, i64, u64

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

INTEGERS = [type for type in SCALAR_TYPES if type.is_integer]
COMPARISONS = {"eq": np.equal, "ne": np.not_equal, "lt": np.less, "le": np.less_equal}
COMMON = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "neg": np.negative, "abs": np.abs}
INTEGER_OPS = {
    **COMMON, "min": np.minimum, "max": np.maximum, "floordiv": np.floor_divide, "mod": np.mod,
    "and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor, "not": np.invert,
    "shift_left": np.left_shift, "shift_right": np.right_shift,
}  # fmt: skip
FLOAT_OPS = {
    **COMMON, "div": np.divide, "sqrt": np.sqrt, "floor": np.floor, "ceil": np.ceil,
    "trunc": np.trunc, "rint": np.rint,
}  # fmt: skip


def samples(type, count=40):
    rng = random.Random(type.name)
    if type.is_float:
        edges = [0.0, -0.0, math.inf, -math.inf, math.nan, -0.4, 0.5, 1.5, 2.5]
    else:
        edges = [type.lowest, type.highest, max(type.lowest, -1), 0, 1, type.bits - 1, type.bits]
    numbers = edges + [values.number(rng, type.name, 0.6) for _ in range(count)]
    return np.array(numbers, type.numpy_dtype)


def texts(numbers):
    """`repr` tells the two zeros apart, and makes all NaNs equal."""
    return [repr(number) for number in numbers]


@pytest.mark.parametrize("type", SCALAR_TYPES, ids=repr)
def test_operations_are_numpys(type):
    for op, ufunc in {**(FLOAT_OPS if type.is_float else INTEGER_OPS), **COMPARISONS}.items():
        rows = list(itertools.product(samples(type).tolist(), repeat=ufunc.nin))
        expected = ufunc(*np.array(rows, type.numpy_dtype).T.copy())
        result_type = boolean if op in COMPARISONS else type
        expected = expected.astype(int) if op in COMPARISONS else expected

        actual = [evaluate(op, result_type, type, row) for row in rows]

        assert texts(actual) == texts(expected.tolist()), op


@pytest.mark.parametrize("type", [f32, f64], ids=repr)
def test_every_operation_on_floats_has_a_result_for_all_operands(type):
    for name, operation in OPERATIONS.items():
        arity = operation.signature.arity
        if operation.signature.accepts(type, *[type] * arity):
            for row in itertools.product(samples(type, 4).tolist(), repeat=arity):
                assert isinstance(evaluate(name, type, type, row), float), (name, row)


@pytest.mark.parametrize("type", [f32, f64], ids=repr)
@pytest.mark.parametrize(("op", "ufunc"), [("min", np.fmin), ("max", np.fmax)])
def test_extrema_ignore_a_nan_and_give_the_second_zero(type, op, ufunc):
    for a, b in itertools.product(samples(type).tolist(), repeat=2):
        expected = b if a == b else float(ufunc(a, b))
        assert repr(evaluate(op, type, type, (a, b))) == repr(expected)


@pytest.mark.parametrize("type", INTEGERS, ids=repr)
def test_the_machine_quotient_rounds_toward_zero(type):
    for a, b in itertools.product(samples(type).tolist(), repeat=2):
        if b not in (0, -1):
            assert evaluate("quot", type, type, (a, b)) == math.trunc(Fraction(a, b))


@pytest.mark.parametrize("source", SCALAR_TYPES, ids=repr)
def test_casts_are_numpys_except_that_floats_saturate(source):
    numbers = samples(source, 300)
    for type in SCALAR_TYPES:
        if source.is_float and type.is_integer:
            limits = np.iinfo(type.numpy_dtype)
            whole = [int(x) for x in np.nan_to_num(numbers)]
            expected = [min(max(x, limits.min), limits.max) for x in whole]
        else:
            expected = numbers.astype(type.numpy_dtype).tolist()

        actual = [evaluate("cast", type, source, [x]) for x in numbers.tolist()]

        assert texts(actual) == texts(expected), type


@pytest.mark.parametrize("source", [i64, u64], ids=repr)
def test_a_long_integer_rounds_to_f32_once(source):
    just_above_a_tie = 2**60 + 2**36 + 1  # As a double it would be the tie, and round down.

    assert evaluate("cast", f32, source, [just_above_a_tie]) == 2**60 + 2**37


@pytest.mark.parametrize("type", [f32, f64], ids=repr)
def test_a_bitcast_is_a_view(type):
    numbers, bits = samples(type), SIGNED[type.bits]
    numbers = numbers[~np.isnan(numbers)]
    patterns = numbers.view(bits.numpy_dtype).tolist()

    assert [evaluate("bitcast", bits, type, [x]) for x in numbers.tolist()] == patterns
    assert texts(evaluate("bitcast", type, bits, [x]) for x in patterns) == texts(numbers.tolist())


@pytest.mark.parametrize("type", [f32, f64], ids=repr)
def test_fma_rounds_the_exact_result_once(type):
    rng, scalar = random.Random(0), type.numpy_dtype.type
    numbers = [x for x in samples(type, 200).tolist() if math.isfinite(x) and x]
    for _ in range(2000):
        a, b, c = rng.choices(numbers, k=3)
        if rng.random() < 0.3 and math.isfinite(product := float(scalar(a * b))):
            c = -product  # This leaves the product's rounding error.
        expected = nearest(Fraction(a) * Fraction(b) + Fraction(c), type.name)

        assert repr(evaluate("fma", type, type, (a, b, c))) == repr(float(expected))


@pytest.mark.parametrize(
    ("operands", "expected"),
    [
        # 2**24 + 1 is a tie, and the tiny addend that breaks it is lost in a double.
        ((97.0, 172961.0, 2.0**-60), 2.0**24 + 2),
        ((97.0, 172961.0, -(2.0**-60)), 2.0**24),
        ((2.0**127, 2.0, -(2.0**127)), 2.0**127),
        ((2.0**127, 2.0**127, -math.inf), -math.inf),
        ((math.inf, 0.0, 1.0), math.nan),
        ((-1.0, 0.0, -0.0), -0.0),
        ((-1.0, 1.0, 1.0), 0.0),
        ((-(2.0**-100), 2.0**-100, 0.0), -0.0),
    ],
)
def test_the_corners_of_fma(operands, expected):
    assert repr(evaluate("fma", f32, f32, operands)) == repr(expected)
