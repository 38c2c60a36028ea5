"""Printing arrays, and reading them as Python reads NumPy's."""

import numpy as np
import pytest
from support.numerics import twins
from support.strides import numbered

import tack

pytestmark = pytest.mark.usefixtures("device")


@pytest.mark.parametrize("shape", [(), (0,), (0, 3), (2, 3), (40,), (2000,), (7, 8, 30), (2, 600)])
def test_the_text_is_numpys(shape):
    x, a = twins(numbered(shape, "f4") / np.float32(8))
    assert str(a) == str(np.asarray(x))
    assert repr(a).startswith("A" + repr(np.asarray(x))[1:].rpartition("]")[0])
    assert "dtype=tack.f32" in repr(a)


def test_vectors_show_their_components():
    x = numbered((500, 3))
    assert str(tack.array(x, tack.vec3(tack.i32), layout="soa")) == str(x)


def test_a_huge_array_is_not_downloaded():
    huge = tack.ones(1)._broadcast((2**20, 2**20))
    assert str(huge) == str(np.broadcast_to(1.0, huge.shape))


def test_an_array_reads_as_numbers_and_sequences():
    x, a = twins(numbered((2, 3)))
    assert a.tolist() == [list(row) for row in a] == x.tolist()
    assert list(reversed(a[0])) == [2, 1, 0] and 4 in a and 6 not in a
    one = a[1, 2, ...]
    assert (one.item(), float(one), int(one), bool(one), f"{one:03}") == (5, 5.0, 5, True, "005")
    for action, error in ((float, TypeError), (bool, ValueError), (tack.Array.item, ValueError)):
        with pytest.raises(error):
            action(a)
    with pytest.raises(TypeError):
        iter(one)


def test_matplotlib_draws_arrays():
    figure = pytest.importorskip("matplotlib.figure").Figure()
    axes, (x, a) = figure.subplots(), twins(numbered((4, 3), "f4"))
    for each in (a, tack.array(x, tack.vec3)):
        assert [line.get_ydata().tolist() for line in axes.plot(each)] == x.T.tolist()
    assert axes.plot(a[:, 0], a[:, 1])[0].get_xydata().tolist() == x[:, :2].tolist()
    assert axes.imshow(a).get_array().tolist() == x.tolist()
    assert axes.scatter(a[:, 0], a[:, 1], c=a[:, 2]).get_offsets().tolist() == x[:, :2].tolist()
    assert axes.hist(a[:, 0], 2)[0].tolist() == [2, 2]
