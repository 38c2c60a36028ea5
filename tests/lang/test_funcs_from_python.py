"""A device function that Python calls, against the same function run by Python and NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tack

pytestmark = pytest.mark.usefixtures("device")


@tack.func
def third(x, *, by=3):
    return x / by


@tack.func
def several(v, n):
    return v / v.norm(), (n - 1, tack.u64(n - 1)), v.outer_product(v), [n, 1]


@tack.func
def running_sum(a, n):
    for i in range(1, n):
        a[i] += a[i - 1]


def test_pythons_floats_keep_their_digits_and_singles_stay_single():
    assert (third(0.1), third(1, by=7)) == (0.1 / 3, 1 / 7)
    assert type(third(0.1)) is float
    assert third(np.float32(0.1)) == float(np.float32(0.1) / 3)


@pytest.mark.parametrize("v", [(3.0, 4.0), np.float64([3, 4]), np.float32([3, 4])])
def test_vectors_matrices_and_tuples_come_back(v):
    unit, integers, outer, mixed = several(v, 0)
    assert_array_equal(unit, np.asarray(v) / 5, strict=True)
    assert_array_equal(outer, np.outer(v, v), strict=True)
    assert (integers, mixed.tolist()) == ((-1, 2**64 - 1), [0, 1])


def test_it_changes_arrays_in_order_and_checks_its_indices():
    values, ours = np.arange(5), tack.array(np.arange(5), device="cpu")
    assert running_sum(values, 5) is running_sum(ours, 5) is None
    assert values.tolist() == ours.numpy().tolist() == np.arange(5).cumsum().tolist()
    with pytest.raises(IndexError, match=r"a\[i\]"):
        running_sum(values, 6)
    with pytest.raises(TypeError, match=r"running_sum\(\): missing a required argument: 'n'"):
        running_sum(values)
    with pytest.raises(tack.UnsupportedSyntaxError, match="cannot be indexed"):
        running_sum(1.0, 2)


def test_a_method_takes_its_object_and_reads_outer_names():
    @tack.device_class
    class Line:
        def __init__(self, slope):
            self.slope = slope

        @tack.func
        def __getitem__(self, x):
            assert x >= 0, "negative"
            return self.slope * x + offset

    for offset in (1, 2):
        assert Line(3)[4] == Line.__getitem__(Line(3), 4) == 12 + offset
    with pytest.raises(AssertionError, match="negative"):
        Line(3)[-1]


def test_the_librarys_functions_run_too():
    matrix = np.array([[2.0, 1.0], [1.0, 3.0]])
    assert np.allclose(tack.linalg.solve(matrix, [1.0, 2.0]), np.linalg.solve(matrix, [1, 2]))


def test_a_constant_stays_one():
    @tack.func
    def room(n):
        scratch = tack.local_array(tack.f32, n)
        return len(scratch)

    assert room(tack.constant(3)) == 3


@tack.struct
class Ball:
    position: tack.vec2(tack.f32)
    bounces: tack.i32

    @tack.func
    def bounce(self):
        self.bounces += 1

    @tack.func
    def moved(self, by):
        self.bounce()
        return Ball(self.position + by + WIND.position, 0)


WIND = Ball([0.5, 0.0], 0)


def test_structs_come_back_and_keep_their_changes():
    ball = Ball([1.0, 2.0], 3)
    assert ball.moved((10, 20)) == Ball([11.5, 22.0], 0)
    ball.bounce()
    assert ball == Ball([1.0, 2.0], 5)


def test_complex_numbers_come_back():
    @tack.func
    def square(z, v):
        return z * z, v * 2, 0.1j

    z, v, literal = square(1.5 + 2j, (1j, 0.1))
    assert (z, v.tolist(), literal) == ((1.5 + 2j) ** 2, [2j, 0.2], 0.1j)
