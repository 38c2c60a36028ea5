"""The host's side of implicit arrays: descriptions, placement and refusals."""

import numpy as np
import pytest

import tack
from tack import arrays
from tack.arrays import (
    CartesianProduct,
    Cast,
    Components,
    Concatenate,
    ConstantArray,
    CountingArray,
    ExtractComponent,
    Function,
    Permutation,
    RandomNormal,
    RandomUniform,
    Strided,
    Transform,
    UniformCoordinates,
    View,
)
from tack.backends.interpreter import InterpreterBackend

pytestmark = pytest.mark.usefixtures("device")

INTEGERS, FLOATS, PAIRS = [1, 2, 3], [1.0, 2.0, 3.0], [[1.0, 2.0]] * 3


@tack.func
def same(x):
    return x


@tack.kernel
def clear(target):
    for k in range(len(target)):
        target[k] = 0


def test_an_implicit_array_describes_itself(device):
    values = ConstantArray((1, 2), 3)
    assert not isinstance(values, tack.Array)
    assert (len(values), values.shape, values.device) == (3, (3,), device)
    assert repr(values) == "ConstantArray(size=3, dtype=tack.vec2(tack.i32))"
    np.testing.assert_array_equal(
        np.asarray(values, float), np.array([[1.0, 2.0]] * 3), strict=True
    )
    with pytest.raises(ValueError, match="only by computing a copy"):
        values.__array__(copy=False)


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda: CountingArray(3, dtype=tack.u8), np.arange(3, dtype=np.uint8)),
        (lambda: ConstantArray(PAIRS[0], 3), np.array(PAIRS, np.float32)),
        (lambda: tack.ones((2, 3), tack.f64), np.ones(6)),
        (lambda: tack.ones((), tack.i16), np.ones(1, np.int16)),
        (lambda: tack.ones((2, 2), tack.vec3(), layout="soa"), np.ones((4, 3), np.float32)),
        (lambda: tack.ones(5, tack.mat2()), np.ones((5, 2, 2), np.float32)),
        (lambda: range(3), np.arange(3, dtype=np.int32)),
        (lambda: np.arange(3), np.arange(3, dtype=np.int32)),
        (lambda: [1, -(2**40) - 1], np.array([1, -(2**40) - 1])),
        (lambda: [1, 2**64 - 1], np.array([1, 2**64 - 1], np.uint64)),
        (lambda: (True, False), np.array([1, 0], np.int32)),
        (lambda: np.array([0.1]), np.array([0.1], np.float32)),
        (lambda: PAIRS, np.array(PAIRS, np.float32)),
        (lambda: [], np.zeros(0, np.float32)),
    ],
)
def test_helpers_read_implicit_stored_and_host_values(make, expected):
    values = make()
    assert arrays.size_of(values) == len(expected)
    assert arrays.width_of(values) == (expected[0].size if expected.ndim > 1 else None)
    assert arrays.dtype_of(values).numpy_dtype == expected.dtype
    np.testing.assert_array_equal(arrays.to_host(values), expected, strict=True)
    stored = arrays.materialize(values)
    assert isinstance(stored, tack.Array)
    assert (stored is values) == isinstance(values, tack.Array)
    np.testing.assert_array_equal(stored.numpy().reshape(expected.shape), expected, strict=True)


# --- Placement ---


class Remote(InterpreterBackend):
    """A device with a memory of its own, which counts the kernels compiled for it."""

    name = code_key = "remote"
    memory_domain = (name,)
    compilations = 0

    def compile(self, plan, *, is_disjoint):
        self.compilations += 1
        return super().compile(plan, is_disjoint=is_disjoint)


@pytest.fixture
def remote():
    return tack.Device(Remote())


def test_arrays_with_nothing_stored_follow_the_default_device(device, remote):
    values = Cast(Permutation(CountingArray(2), RandomUniform(2)), tack.f64)
    assert values.device == device
    with remote:
        assert values.device == arrays.materialize(values).device == remote


def test_stored_parts_place_the_array_and_its_host_operands(remote):
    stored = tack.array(FLOATS, device=remote)
    for values in (
        ConstantArray(1, 3, device=remote),
        UniformCoordinates((3,), device=remote),
        CartesianProduct(FLOATS, device=remote),
        CartesianProduct(tack.array(FLOATS), device=remote),
        CartesianProduct(FLOATS, stored),
        Permutation([2, 0], stored),
        Concatenate(CountingArray(2, 0.5), FLOATS, View(stored, 0, 1)),
        Components(FLOATS, Transform(same, stored)),
    ):
        assert values.device == arrays.materialize(values).device == remote
        assert values.max() == values.numpy().max()


def test_a_call_runs_where_the_nested_arrays_are(remote):
    @tack.kernel
    def add_up(values) -> float:
        total = 0.0
        for k in range(len(values)):
            total += values[k]
        return total

    assert add_up(Cast(View(ConstantArray(4, 3, device=remote), 1, 2), tack.f32)) == 8
    assert remote._backend.compilations == 1


def test_arrays_on_two_devices_are_refused(remote):
    @tack.kernel
    def copy(source, target):
        for k in range(len(target)):
            target[k] = source[k]

    here, there = tack.array(INTEGERS), ConstantArray(0, 3, device=remote)
    for combine in Permutation, Concatenate, Components, CartesianProduct, copy:
        with pytest.raises(ValueError, match="different devices"):
            combine(there, here)


# --- Refusals ---


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: CountingArray(2.0), TypeError, "the size must be an integer"),
        (lambda: CountingArray(-1), ValueError, "the size must be from 0"),
        (lambda: CountingArray(2**63), ValueError, "the size must be from 0"),
        (lambda: CountingArray(2, "1"), TypeError, "start must be a real number"),
        (lambda: CountingArray(2, 0, 0.5, tack.i32), TypeError, "cannot count .* steps of 0.5"),
        (lambda: CountingArray(257, dtype=tack.u8), ValueError, "0 to 256 do not fit in tack.u8"),
        (lambda: CountingArray(2, -1, 2**63 + 1), ValueError, "do not fit in 64 bits"),
        (lambda: CountingArray(2, dtype=tack.vec2()), TypeError, "type of one component"),
        (lambda: ConstantArray("1", 2), TypeError, "holds numbers"),
        (lambda: ConstantArray(None, 2), TypeError, "holds numbers"),
        (lambda: ConstantArray((), 2), ValueError, "at least 1"),
        (lambda: RandomUniform(2, 0.5), TypeError, "the seed must be an integer"),
        (lambda: RandomUniform(2, low=np.nan), ValueError, "low must be finite"),
        (lambda: RandomUniform(2, 0, -3e38, 3e38), ValueError, "high - low must be finite"),
        (lambda: tack.arrays.RandomNormal(2, stddev=1e39), ValueError, "stddev must be finite"),
        (lambda: CountingArray(2)[0], RuntimeError, r"in Python, index its \.numpy"),
        (lambda: RandomNormal(2, stddev=None), TypeError, "stddev must be a real number"),
        (lambda: Function(abs, 2), TypeError, "must be a @tack.func"),
        (lambda: Function(clear, 2), TypeError, "must be a @tack.func"),
        (lambda: Function(same, 2, width=-1), ValueError, "the width must be from 0"),
        (lambda: Transform(lambda x: x, FLOATS), TypeError, "must be a @tack.func"),
        (lambda: Cast(FLOATS, tack.u8), TypeError, "not to tack.u8"),
        (lambda: Cast(FLOATS, tack.u64), TypeError, "not to tack.u64"),
        (lambda: Cast(FLOATS, None), TypeError, "type of one component"),
        (lambda: Concatenate(), ValueError, "at least one array"),
        (lambda: Concatenate(INTEGERS, FLOATS), TypeError, "not tack.i32 and tack.f32"),
        (lambda: Concatenate(FLOATS, PAIRS), TypeError, "one type and width"),
        (lambda: Components(FLOATS), TypeError, "2 to 4 arrays, not 1"),
        (lambda: Components(*[FLOATS] * 5), TypeError, "2 to 4 arrays, not 5"),
        (lambda: Components(FLOATS, INTEGERS), TypeError, "scalars of one type"),
        (lambda: Components(PAIRS, PAIRS), TypeError, "scalars of one type"),
        (lambda: Components(FLOATS, FLOATS[1:]), ValueError, r"one size, not \[3, 2\]"),
        (lambda: Strided(PAIRS, 1), TypeError, "Strided takes scalars"),
        (lambda: Strided(FLOATS, 0), ValueError, "stride must be at least 1"),
        (lambda: Strided(FLOATS, 1, -1), ValueError, "offset must be from 0"),
        (lambda: Strided(FLOATS, 2, 1, 2), ValueError, "from 1 to 3 do not fit"),
        (lambda: Strided(FLOATS, -1, 1, 3), ValueError, "from 1 to -1 do not fit"),
        (lambda: Strided(FLOATS, -1, 3, 2), ValueError, "from 3 to 2 do not fit"),
        (lambda: View(FLOATS, 2, 2), ValueError, "2 values from index 2 on do not fit"),
        (lambda: View(FLOATS, -1, 1), ValueError, "start must be from 0"),
        (lambda: View(3, 0, 1), TypeError, "expected a Tack array.* not int"),
        (lambda: View("abc", 0, 1), TypeError, "expected a Tack array.* not str"),
        (lambda: View(np.zeros((1, 1, 1, 1)), 0, 1), ValueError, "scalars, vectors or matrices"),
        (lambda: Permutation(FLOATS, FLOATS), TypeError, "ids must be integers"),
        (lambda: Permutation([[0, 1]], FLOATS), TypeError, "ids must be integers"),
        (lambda: ExtractComponent(PAIRS, 2), ValueError, "no component 2"),
        (lambda: ExtractComponent(PAIRS, -1), ValueError, "no component -1"),
        (lambda: ExtractComponent(FLOATS, 0), ValueError, "tack.f32 has no component 0"),
        (lambda: ExtractComponent([PAIRS], 0), TypeError, "takes vectors"),
        (lambda: CartesianProduct(PAIRS), ValueError, "an axis lists scalars"),
        (lambda: CartesianProduct(ConstantArray((1, 2), 2)), ValueError, "an axis lists scalars"),
        (lambda: UniformCoordinates(()), ValueError, "dims must be"),
        (lambda: UniformCoordinates((2, 0)), ValueError, "dims must be"),
        (lambda: UniformCoordinates((2, 2.5)), ValueError, "dims must be"),
        (lambda: UniformCoordinates((2, 2, 2, 2)), ValueError, "dims must be"),
        (lambda: UniformCoordinates((2, 2), (1,)), ValueError, "origin needs"),
        (lambda: UniformCoordinates((2,), spacing=(1, 1)), ValueError, "spacing needs"),
        (lambda: UniformCoordinates((2, 2, 2), direction=np.eye(2)), ValueError, "direction is"),
        (lambda: UniformCoordinates((2, 2), direction=FLOATS), ValueError, "direction is"),
        (lambda: UniformCoordinates((2,), dtype=tack.i32), TypeError, "f32 or f64"),
    ],
)
def test_bad_arguments_are_refused(make, error, message):
    with pytest.raises(error, match=message):
        make()


@pytest.mark.parametrize(
    ("make", "culprit"),
    [
        (lambda a: CountingArray(3), "CountingArray"),
        (lambda a: ConstantArray(1, 3), "ConstantArray"),
        (lambda a: CartesianProduct(a), "CartesianProduct"),
        (lambda a: UniformCoordinates((3,)), "UniformCoordinates"),
        (lambda a: Function(same, 3), "Function"),
        (lambda a: Transform(same, a), "Transform"),
        (lambda a: Cast(a, tack.f32), "Cast"),
        (lambda a: RandomUniform(3), "RandomUniform"),
        (lambda a: RandomNormal(3), "RandomNormal"),
        (lambda a: View(CountingArray(3), 0, 3), "CountingArray"),
        (lambda a: Concatenate(a, RandomUniform(3)), "RandomUniform"),
        (lambda a: Components(a, Cast(a, tack.f32)), "Cast"),
    ],
)
def test_computed_values_refuse_stores(make, culprit):
    stored = tack.array(FLOATS)
    with pytest.raises(TypeError, match=f"{culprit} object has no device method __setitem__"):
        clear(make(stored))
    assert stored.numpy().tolist() == FLOATS
