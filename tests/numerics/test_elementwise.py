"""Operators, math functions and `tack.map`, against NumPy and against kernels."""

import itertools
import math
import operator
import random

import numpy as np
import pytest
from support.numerics import (
    assert_same,
    needs_numpy_2,
    outcome,
    rounds,
    scattered,
    some,
    twin_views,
    twins,
)
from support.strides import random_shape

import tack
from tack.numerics.operations import UFUNCS, loop_for
from tack.numerics.promotion import kind_of

pytestmark = pytest.mark.usefixtures("device")

DTYPES = "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8".split()
ARITHMETIC = "add sub mul truediv floordiv mod pow and or xor lshift rshift".split()


@needs_numpy_2
def test_every_ufunc_has_numpys_result_type_for_all_operands():
    samples = [np.ones(1, each) for each in DTYPES]
    for name in UFUNCS:
        ufunc = getattr(np, name)
        for operands in itertools.product([*samples, True, 1, 1.0], repeat=ufunc.nin):
            if any(isinstance(each, np.ndarray) for each in operands):
                expected = outcome(ufunc, *operands)
                found = outcome(loop_for, name, tuple(map(kind_of, operands)))
                if isinstance(expected, type):
                    assert found is expected, (name, operands)
                else:
                    assert found.result.numpy_dtype == expected.dtype, (name, operands)


def _edges(dtype):
    dtype = np.dtype(dtype)
    if dtype.kind == "f":
        return np.array([0, -0.0, 1, -2.5, 7, 0.25, np.inf, np.nan], dtype)
    ends = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return np.concatenate([np.array([0, 1, -1, 2, 7, 40]).astype(dtype), np.array(ends, dtype)])


@needs_numpy_2
@pytest.mark.parametrize("name", some([*ARITHMETIC, "eq", "ne", "lt", "le", "gt", "ge"]))
def test_an_operator_gives_numpys_values_and_errors(name):
    action, dice = getattr(operator, f"__{name}__"), random.Random(name)
    for _ in rounds(2):
        x, y = (each.ravel() for each in np.meshgrid(*map(_edges, dice.choices(DTYPES, k=2))))
        expected, note = outcome(action, x, y), (x.dtype, y.dtype)
        is_rounded = name == "pow" and getattr(expected, "dtype", np.dtype(int)).kind == "f"
        found = outcome(action, tack.array(x), tack.array(y))
        assert_same(found, expected, note, rtol=1e-3 * is_rounded)


@needs_numpy_2
@pytest.mark.parametrize(
    "expression",
    some([
        *("a + 300", "a - -1", "3 - a", "a * 0.5", "a / 1000", "a < -1", "a != 2**70"),
        *("a + np.int16(300)", "a + [1, 2, 3]", "np.arange(3) - a", "a ** 2", "2 ** a", "~a"),
        *("i ** -1", "i ** i", "abs(i)", "-b", "~b", "b - b", "b + b", "f << 1", "f * 0.1"),
        *("f * np.float64(0.1)", "f + 1e300", "i < big", "big <= i", "divmod(i, 2)[1]"),
        "np.maximum(f, 1)",
    ]),
)  # fmt: skip
def test_scalars_and_host_data_promote_as_in_numpy_2(expression):
    values = {
        "a": np.array([0, 3, 200], "u1"), "i": np.array([-1, 3, -(2**63)]),
        "f": np.array([0.7, np.nan, 3], "f4"), "b": np.array([True, False, True]),
        "big": np.array([2**64 - 1, 3, 2**63], "u8"),
    }  # fmt: skip
    arrays = {name: tack.array(each) for name, each in values.items()}
    expected = outcome(eval, expression, {"np": np, **values})
    for _ in range(2):  # The second call takes a shortcut.
        assert_same(outcome(eval, expression, {"np": np, **arrays}), expected)


def test_a_shortcut_still_checks_its_operands():
    a, b = tack.array([1, 2, 3], tack.u8), tack.array([5], tack.u8)
    for _ in range(12):
        assert ((a + 1).tolist(), (a + a).tolist()) == ([2, 3, 4], [2, 4, 6])
    assert (a + b).tolist() == [6, 7, 8]
    with pytest.raises(OverflowError):
        a + 256
    with pytest.raises(ValueError, match=r"broadcast together with shapes \(3,\) \(2,\)"):
        a + a[:2]


def test_views_broadcast_as_numpys_do():
    dice = random.Random(1)
    for _ in rounds(150):
        x, a, *_ = twin_views(dice, random_shape(dice, 3))
        shape = [dice.choice((n, n, n, 1, 2)) for n in x.shape[dice.randint(0, x.ndim) :]]
        y, b = twins(scattered(dice, shape))
        assert_same(outcome(operator.sub, a, b), outcome(operator.sub, x, y), (x.shape, shape))


def test_overlapping_operands_act_as_if_read_first():
    dice = random.Random(2)
    for _ in rounds(150):
        x, a = twins(scattered(dice, (6, 6)))
        cuts = [slice(k, k + 3) for k in range(4)] + [slice(None, None, -2), slice(2, 3)]
        target, source = ((dice.choice(cuts), dice.choice(cuts)) for _ in range(2))
        turn = dice.choice([(0, 1), (1, 0)])
        expected = outcome(operator.isub, x[target], x[source].transpose(turn).copy())
        assert_same(outcome(operator.isub, a[target], a[source].transpose(turn)), expected)
        assert_same(a, x, (target, source, turn))


def test_in_place_keeps_the_array_and_refuses_to_lose_a_fraction():
    a = same = tack.arange(4)
    a -= a[::-1]
    a[1:] -= 1
    assert a is same and a.tolist() == [-3, -2, 0, 2]
    for action, other in ((operator.iadd, 0.5), (operator.itruediv, 2)):
        with pytest.raises(TypeError, match="same_kind"):
            action(a, other)
    with pytest.raises(ValueError, match="read-only"):
        operator.iadd(tack.array_from_ptr(np.ones(2, "f4"), 2, tack.f32, device="cpu"), 1)


@pytest.mark.parametrize("layout", ["aos", "soa"])
def test_vectors_act_by_component(layout):
    x, mass = scattered(random.Random(3), (3, 3), "f4"), np.array([1, 2, 4], "f4")
    p = tack.array(x, tack.vec3, layout=layout)
    assert ((p * p).dtype, (p * p).layout) == (p.dtype, layout)
    assert_same(p * tack.array(mass), x * mass[:, None])  # A scalar for each element.
    assert_same(p * mass, x * mass)  # Host data has the components as its last axes.
    p *= 2
    assert_same(p, x * 2)
    with pytest.raises(ValueError, match="do not match"):
        p + tack.zeros(3, tack.vec2)


@tack.kernel
def _by_hand(x, out):
    for i in range(len(x)):
        out[0, i], out[1, i], out[2, i] = tack.sin(x[i]), x[i] ** 3, tack.sqrt(x[i])


def test_results_have_a_kernels_bits():
    x, out = tack.array(np.random.default_rng(0).uniform(0, 9, 99), tack.f32), tack.empty((3, 99))
    _by_hand(x, out)
    sines = tack.empty(99)
    assert tack.sin(x, out=sines) is sines and np.sqrt(x, out=sines.copy()).shape == (99,)
    for found, row in ((sines, 0), (np.sin(x), 0), (x**3, 1), (tack.sqrt(x), 2)):
        assert found.numpy().tobytes() == out[row].numpy().tobytes()
    assert math.isclose(sines[0], math.sin(x[0]), abs_tol=1e-6)
    with pytest.raises(RuntimeError, match="only be used inside"):
        tack.thread_id(x)


def test_what_tack_lacks_is_left_to_numpy():
    x, a = twins(np.array([[1, 5], [3, 2]], "f4"))
    for action in (
        np.prod, np.ptp, np.median, np.std, np.cumsum, np.sort, np.unique, np.linalg.norm,
        lambda v: np.clip(v, 2, 4), lambda v: np.logaddexp(v, 1), lambda v: np.add.outer(v, v),
        lambda v: np.add(v, 1, dtype="f8"), lambda v: np.any(v, where=x > 9),
        lambda v: operator.iadd(x.copy(), v), lambda v: np.allclose(v, x), np.nansum,
        lambda v: np.add(np.ma.masked_less(x, 2), v),
    ):  # fmt: skip
        np.testing.assert_array_equal(action(a), action(x), strict=True)
    for each in (x, a):
        np.add.at(each, ([0, 0], [1, 1]), 1)
        assert np.negative(each, out=each, where=[True, False]) is each
    assert_same(a, x)


def test_arrays_hash_by_identity():
    a, b = tack.zeros(3), tack.zeros(3)
    assert {a: 1, b: 2}[b] == 2 and len({a, b, a}) == 2
    assert (a == None, a != "a") == (False, True)  # noqa: E711
    assert tack.soa(a, a, a).shape == (3,)


@pytest.mark.parametrize(
    "shapes",
    [
        [(5,), (5,)], [(4, 5), (5,)], [(5,), (2, 5, 3)], [(2, 1, 4, 5), (3, 5, 2)],
        [(4, 0), (0, 3)],
        [(4, 5), (4, 5)], [(), (3,)], [(2, 3, 3), (4, 3, 3)], [(2, 20000), (20000, 2)],
    ],
)  # fmt: skip
def test_matmul_is_numpys(shapes):
    (x, a), (y, b) = (twins(scattered(random.Random(4), each, "f4")) for each in shapes)
    assert_same(outcome(operator.matmul, a, b), outcome(operator.matmul, x, y))


def test_matmul_of_elements_is_a_kernels():
    x, y = (scattered(random.Random(5), shape, "f4") for shape in ((4, 3, 3), (4, 3)))
    m, v = tack.array(x, tack.mat3), tack.array(y, tack.vec3)
    assert_same(m @ v, np.einsum("nij,nj->ni", x, y))
    v @= x[0]
    assert_same(v, y @ x[0])


@tack.func
def _scaled(x, y, factor):
    return [x * factor, y]


@tack.func
def _is_between(x, low, high):
    if x >= high:
        return False
    return low < x


def test_map_takes_its_type_from_the_function():
    x, a = twins(np.arange(6, dtype="f4").reshape(2, 3))
    pairs = tack.map(_scaled, a, x[0], 2)
    assert pairs.dtype is tack.vec2()
    assert_same(pairs, np.stack([x * 2, np.broadcast_to(x[0], x.shape)], -1))
    assert_same(tack.map(_is_between, a, 1, 4), (x > 1) & (x < 4))
    assert tack.map(_is_between, a[:, ::-1], 1, 4, out=a) is a
    assert a.tolist() == [[1, 0, 0], [0, 0, 1]]
    with pytest.raises(TypeError, match=r"@tack\.func"):
        tack.map(lambda x: x, a)
    with pytest.raises(TypeError, match="low"):
        tack.map(_is_between, a)
    with pytest.raises(ValueError, match="elements of shape"):
        tack.map(_scaled, a, a, 2, out=a)


def test_map_follows_the_names_that_its_function_reads():
    factor = 2

    @tack.func
    def scaled(x, shift):
        return x * factor + shift

    a = tack.array([1, 2])
    assert tack.map(scaled, a, 0).tolist() == [2, 4]
    factor = 0.5
    assert tack.map(scaled, a, 0).tolist() == [0.5, 1]
    assert tack.map(scaled, a, (0, 1)).tolist() == [[0.5, 1.5], [1, 2]]


@needs_numpy_2
def test_complex_numbers_have_numpys_arithmetic():
    x, a = twins(np.array([[3 + 4j, -2j], [1, 0]], "c8"))
    for expression in ("z * z.T - 1j", "abs(z)", "z == 1", "z @ z", "z.mean(axis=1)", "z[[1]]"):
        assert_same(eval(expression, {"z": a}), eval(expression, {"z": x}), expression)
    with pytest.raises(TypeError, match="'sin' takes no arrays of complex"):
        tack.sin(a)
    np.testing.assert_array_equal(np.sin(a), np.sin(x))


def test_a_graph_replays_operators():
    a = tack.ones(4)
    with tack.Graph() as graph:
        a -= a * a - 3
        a[a > 2] = 2
        assert "..." in repr(a)
    graph.launch()
    graph.launch()
    assert a.tolist() == [1] * 4


def test_map_reads_its_output_first_through_an_outer_name_or_a_tuple():
    table, ids = tack.arange(4.0), tack.array([3, 0, 1, 2])

    @tack.func
    def by_name(k):
        return table[k]

    @tack.func
    def by_tuple(k, tables):
        return tables[0][k]

    assert tack.map(by_name, ids, out=table) is table
    assert table.tolist() == [3, 0, 1, 2]
    tack.map(by_tuple, ids, (table[::-1],), out=table)
    assert table.tolist() == [3, 2, 1, 0]
