"""`tack.constant`: numbers, vectors, matrices and lookup tables."""

import copy
import pickle

import numpy as np
import pytest
from support.language import check, check_types

import tack
from tack.lang.constant import ArrayConstant

CONSTANTS = """
    import numpy as np
    COUNT, HUGE, FLAG = tack.constant(3), tack.constant(2**40), tack.constant(True)
    PRIME, BYTE = tack.constant(16777619, tack.u32), tack.constant(np.int64(200), tack.u8)
    TENTH, SINGLE = tack.constant(0.1), tack.constant(0.1, tack.f32)
    DOUBLE, WHOLE = tack.constant(0.1, tack.f64), tack.constant(2, tack.f32)
    SQUARES = tack.constant([k * k for k in range(300)])
    WIDE = tack.constant((1, 2**35, -3))
    BYTES = tack.constant(np.arange(250, 256), tack.u8)
    WEIGHTS = tack.constant(np.array([0.1, 0.2, 0.3, 0.4, 0.6]))
    MIXED = tack.constant([1, 0.1])
    TURN = tack.constant([[0, -1], [1, 0], [5, 6]])

    @tack.func
    def look_up(table, k):
        return table[k]
"""


def test_types(engine, load):
    expected = {
        "COUNT": "i32", "HUGE": "i64", "FLAG": "i32", "PRIME * PRIME": "u32", "BYTE": "u8",
        "TENTH * f": "f32", "DOUBLE * f": "f64", "WHOLE": "f32", "SQUARES[i]": "i32",
        "WIDE[0]": "i64", "BYTES[i]": "u8", "WEIGHTS[i] * f": "f32", "MIXED[0]": "f32",
    }  # fmt: skip
    check_types(load, expected, outside=CONSTANTS, f=np.ones(1, np.float32), d=np.ones(1))


def test_values_and_lookups(engine, load):
    k = np.int64([0, 1, 2, 4, -1, -3, 299, -300, 150, -2, 1])

    def look_up(table):
        return np.array(table)[k % len(table)]

    squares = look_up(np.arange(300) ** 2)
    expected = {
        "HUGE + COUNT + FLAG": 2**40 + 4, "PRIME * PRIME": 16777619**2 % 2**32, "BYTE + BYTE": 144,
        "TENTH": 0.1, "SINGLE": np.float32(0.1), "DOUBLE": 0.1, "MIXED[1]": 0.1,
        "SQUARES[k]": squares, "look_up(SQUARES, k)": squares, "SQUARES[-2]": 298**2,
        "WIDE[k % 3]": look_up([1, 2**35, -3]), "BYTES[k % 6 - 6]": look_up(range(250, 256)),
        "WEIGHTS[k % 5]": look_up([0.1, 0.2, 0.3, 0.4, 0.6]),
        "TURN[i % 3, 1]": np.resize([-1, 0, 6], 11),
        "(TURN @ [2, 3]).z": 28, "SQUARES.sum()": sum(n * n for n in range(300)),
        "copy[k % 3 - 3]": look_up([1, 7, -3]), "WIDE[1]": 2**35,
    }  # fmt: skip
    check(load, expected, "f64", outside=CONSTANTS, body="copy = WIDE\ncopy[1] = 7", k=k)


def test_a_scalar_constant_is_a_python_number():
    count, step = tack.constant(3, tack.u8), tack.constant(0.5)
    assert isinstance(count, int) and isinstance(step, float)
    assert (count, count.dtype, step, step.dtype) == (3, tack.u8, 0.5, None)
    assert (type(count + 1), type(step * 2)) == (int, float)
    assert pickle.loads(pickle.dumps(count)).dtype is copy.deepcopy(count).dtype is tack.u8


def test_a_table_reads_like_a_sequence_in_python():
    table = tack.constant([[1, 2], [3, 4], [5, 6]], tack.i16)
    assert (len(table), table[1], table[2, 0], table.shape) == (3, (3, 4), 5, (3, 2))
    assert list(table) == [(1, 2), (3, 4), (5, 6)]
    assert np.asarray(table).dtype == np.int16
    assert np.asarray(tack.constant(table)).tolist() == [[1, 2], [3, 4], [5, 6]]
    assert repr(tack.constant([1, 2], tack.u8)) == "tack.constant((1, 2), tack.u8)"


@pytest.mark.parametrize(
    ("arguments", "kind", "text"),
    [
        ((1, np.float32), TypeError, "must be a scalar type"),
        ((1, tack.vec2(tack.f32)), TypeError, "must be a scalar type"),
        ((1.0, tack.i32), TypeError, "the float 1.0 cannot be a constant of type tack.i32"),
        (("1",), TypeError, "made of numbers, not str"),
        (([1, None],), TypeError, "made of numbers, not NoneType"),
        ((1j,), TypeError, "made of numbers, not complex"),
        (([1, [2]],), TypeError, "cannot mix numbers with rows"),
        ((np.zeros((1, 1, 1)),), TypeError, "at most two levels"),
        ((256, tack.u8), ValueError, "256 does not fit in tack.u8"),
        (([-1], tack.u64), ValueError, "-1 does not fit in tack.u64"),
        ((2**64,), ValueError, "does not fit in 64 bits"),
        (([-1, 2**63],), ValueError, "no 64-bit integer type holds every entry"),
        (([],), ValueError, "cannot be empty"),
        (([[]],), ValueError, "cannot be empty"),
        (([[1], [2, 3]],), ValueError, "must have one length"),
    ],
)
def test_misuse(arguments, kind, text):
    with pytest.raises(kind, match=text):
        tack.constant(*arguments)


@pytest.mark.parametrize("shape", [(2, 2), (2,), (), (-1, -3), (1, 1, 3)])
def test_the_components_of_a_table_must_fill_its_shape(shape):
    with pytest.raises(ValueError, match="3 numbers do not make"):
        ArrayConstant((1, 2, 3), shape, None)


def test_a_table_that_needs_u64_stays_exact_on_the_host():
    entries = [1, 2**63 + 1]
    assert np.asarray(tack.constant(entries)).tolist() == entries
    assert list(tack.constant(tack.constant(entries))) == entries


@pytest.mark.parametrize("dtype", [tack.f32, tack.f64])
def test_a_table_with_infinities_and_nan(engine, dtype):
    entries = [1.5, np.inf, -0.0, -np.inf, np.nan, 2.0]
    table = tack.constant(entries, dtype)

    @tack.kernel
    def look_up(out):
        for i in range(len(out)):
            out[i] = table[i]

    out = tack.zeros(6, dtype)
    look_up(out)
    np.testing.assert_array_equal(out.numpy(), entries)
    assert np.signbit(out[2])
