"""Tuples, lists, None, functions and types as arguments, and NumPy arrays on objects."""

import collections
import math

import numpy as np
import pytest
from support.engines import DEVICE
from support.native_path import go_native

import tack

pytestmark = pytest.mark.usefixtures("device")


def fastest(kernel, *args):
    return go_native(kernel, *args) if DEVICE in ("cpu", "cuda") else kernel


@tack.func
def twice(x):
    return 2 * x


@tack.func
def applied(f, x, then=None):
    if then is None:
        return f(x)
    return applied(then, f(x))


@tack.device_class
class Table:
    def __init__(self, values):
        self.values, self.origin, self.mask = values, [1.0, 2.0], None
        self.history = np.zeros(3)  # No kernel names it, so it does not make the precision f64.

    @tack.func
    def at(self, i):
        if self.mask is not None and not self.mask[i]:
            return 0.0
        return self.values[i] / 3 + self.origin.y


@tack.kernel
def transform(out, matrix, vector, shape, arrays):
    for i, j in tack.ndindex(shape):
        out[i, j] = (matrix @ vector)[i] + j
        for each in arrays:
            out[i, j] += each[j]


def test_sequences_are_vectors_matrices_and_tuples():
    out, arrays = tack.zeros((2, 3)), [tack.ones(3), tack.ones(3)]
    call = fastest(transform, out, [[1, 2], (3, 4.0)], (1.0, 2), (1, 1), arrays)
    call(out, [[5, 6], (7, 8.5)], (0.5, -3), (2, 3), arrays)
    expected = (np.array([[5, 6], [7, 8.5]]) @ [0.5, -3])[:, None] + np.arange(3) + 2
    assert out.numpy().tolist() == expected.tolist()
    transform(out, [[1, 2, 3]] * 2, [1, 1, 1], (2, 3), ())
    assert out.numpy().tolist() == [[6, 7, 8]] * 2


def test_a_sequence_that_is_no_vector_is_refused():
    out, endless = tack.zeros((2, 3)), []
    endless.append(endless)
    with pytest.raises(ValueError, match="'matrix' has more than the limit"):
        transform(out, endless, (1, 2), (1, 1), ())
    with pytest.raises(TypeError, match=r"Point: .*device_class"):
        transform(out, [[1, 2]], collections.namedtuple("Point", "y x")(1, 2), (1, 1), ())
    with pytest.raises(tack.UnsupportedSyntaxError, match="not a tuple of 2"):
        transform(out, [[1, 2], [3]], (1, 2), (1, 1), ())


def test_none_removes_the_dead_branch():
    @tack.kernel
    def weigh(out, weights=None, scale: float = None):  # noqa: RUF013 - Users write this.
        if scale is None:
            scale = 3
        for i in range(len(out)):
            out[i] = scale * (weights[i] if weights is not None else 1)

    out, weights = tack.zeros(1), tack.array(np.float32([5]))
    for arguments, expected in [((), 3), ((weights,), 15), ((None, 0.5), 0.5)] * 10:
        weigh(out, *arguments)
        assert out[0] == expected


@pytest.mark.parametrize(
    ("statements", "message"),
    [
        ("out[i] = x[i]", "None cannot be indexed"),
        ("out[i] = x + 1", "must be a number, not None"),
        ("if i: x = 1", "whether 'x' is None cannot change"),
        ("y = 1; y = None", "a number in one place"),
    ],
)
def test_misuse_of_none_is_refused(load, statements, message):
    m = load(f"@tack.kernel\ndef kernel(out, x):\n for i in range(2):\n  {statements}")
    with pytest.raises(tack.UnsupportedSyntaxError, match=message):
        m.kernel(tack.zeros(2), None)


def test_functions_and_types_are_compiled_in():
    @tack.kernel
    def kernel(out, f, scalar, vector):
        for i in range(len(out)):
            out[i] = applied(f, 4.0, twice) + scalar(2.5) + vector(1.5).sum() + (scalar is tack.i32)

    out = tack.zeros(1)
    cases = [
        ((twice, tack.f32, tack.vec2), 16 + 2.5 + 3),
        ((math.sqrt, np.int32, tack.vec(5, tack.i32)), 4 + 2 + 5 + 1),
        ((np.sqrt, np.dtype("u1"), tack.mat2()), 4 + 2 + 6),
        ((abs, float, tack.vec3()), 8 + 2.5 + 4.5),
    ]
    calls = [fastest(kernel, out, *arguments) for arguments, _ in cases]
    for call, (arguments, expected) in zip(calls, cases, strict=True):
        call(out, *arguments)
        assert out[0] == expected
    with pytest.raises(TypeError, match="'f' is sorted, which kernel code does not have"):
        kernel(out, sorted, float, tack.vec2)


def test_an_object_holds_numpy_arrays_and_lends_its_methods():
    @tack.kernel
    def sample(out, f):
        for i in range(len(out)):
            out[i] = f(i) + 1 / (len(out) + 1)

    table, out = Table(np.float32([1, 2])), np.zeros(2, np.float32)
    call = go_native(sample, out, table.at)
    table.values, table.origin[1] = np.float32([7, 11]), 5.0
    call(out, table.at)
    third = np.float32(1) / 3
    assert out.tolist() == (table.values / 3 + 5 + third).tolist()
    table.mask = np.uint8([0, 1])
    sample(out, table.at)
    assert out[0] == third
    assert "f64" not in tack.inspect(sample, out, table.at, mode="ir")
