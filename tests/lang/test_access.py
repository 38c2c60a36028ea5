"""Host reads, `fill` and `reshape`."""

import math

import numpy as np
import pytest
from support.arrays import ELSEWHERE, LAYOUTS, SCALARS, assert_holds, sample

import tack

pytestmark = pytest.mark.usefixtures("device")


def test_downloads_are_independent_copies():
    host = sample((2, 3), tack.f32)
    a = tack.array(host)
    for download in (a.numpy(), np.array(a)):
        np.testing.assert_array_equal(download, host, strict=True)
        download[...] = 0
    assert_holds(a, host)
    np.testing.assert_array_equal(np.asarray(a, np.int64), host.astype(np.int64), strict=True)


@pytest.mark.skipif(np.__version__ < "2", reason="np.asarray has no `copy` before NumPy 2")
def test_a_download_without_a_copy_is_refused():
    with pytest.raises(ValueError, match="only by copying"):
        np.asarray(tack.zeros(2), copy=False)


@pytest.mark.parametrize("scalar", SCALARS, ids=repr)
def test_an_element_of_scalars_is_a_python_number(scalar):
    host = sample((2, 3), scalar)
    a = tack.array(host)
    for i in range(-2, 2):
        for j in range(-3, 3):
            expected = host[i, j].item()
            assert (a[i, np.int8(j)], type(a[i, j])) == (expected, type(expected))
    assert tack.array(host[1, 2])[()] == host[1, 2]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("element", [tack.vec(1), tack.vec3(), tack.mat(3, 2)])
def test_a_vector_or_matrix_element_is_a_numpy_copy(element, layout):
    host = sample((4, 2, *element.shape), tack.f32)
    a = tack.array(host, element, layout=layout)
    for index in [(0, 0), (2, 1), (-1, -2)]:
        np.testing.assert_array_equal(a[index], host[index], strict=True)
        with pytest.raises(ValueError, match="read-only"):
            a[index][...] = 0
    assert_holds(a, host)


def test_an_index_outside_the_array_is_an_index_error():
    with pytest.raises(IndexError, match=r"index 3 is outside \[0, 3\) in dimension 1"):
        tack.zeros((2, 3))[0, 3]
    with pytest.raises(IndexError, match=r"index -3 is outside \[0, 2\) in dimension 0"):
        tack.zeros((2, 3))[-3, 0]
    with pytest.raises(IndexError, match=r"index 0 is outside \[0, 0\)"):
        tack.zeros(0)[0]


def test_an_array_with_no_dimensions_has_no_length():
    with pytest.raises(TypeError, match="no dimensions"):
        len(tack.zeros(()))


@pytest.mark.parametrize("scalar", SCALARS, ids=repr)
def test_fill_stores_any_value_exactly(scalar):
    a, dtype = tack.empty((3, 11), scalar), scalar.numpy_dtype
    if dtype.kind == "f":
        values = [-0.0, 0.1, math.nan, -math.inf, float(np.finfo(dtype).smallest_subnormal), 7]
    else:
        values = [np.iinfo(dtype).min, np.iinfo(dtype).max, 2.9, True, np.int8(5), np.array(6)]
    for value in values:
        assert a.fill(value) is None
        assert_holds(a, np.full((3, 11), value, dtype))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("where", [None, ELSEWHERE], ids=["here", "by kernel"])
def test_fill_takes_a_scalar_or_one_element(where, layout):
    rows = [[1, 2, 3], [4, 5, 6]]
    for shape in [(), (0,), (5, 7)]:
        a = tack.empty(shape, tack.mat(2, 3, tack.i16), layout=layout, device=where)
        for value, element in [(rows, rows), (-2, -2), (range(1, 7), rows)]:
            a.fill(value)
            assert_holds(a, np.full((*shape, 2, 3), element, np.int16))


@pytest.mark.parametrize(
    ("dtype", "value", "error", "message"),
    [
        (tack.f32, [1.0], TypeError, "filled with a scalar"),
        (tack.f32, np.ones(2), TypeError, "filled with a scalar"),
        (tack.f32, None, TypeError, "holds numbers"),
        (tack.f32, "1", TypeError, "holds numbers"),
        (tack.vec3(), [1.0], ValueError, "an element has shape"),
        (tack.vec3(), np.ones((2, 3)), ValueError, "an element has shape"),
        (tack.mat(2, 3), np.ones((3, 2)), ValueError, "an element has shape"),
    ],
)
def test_a_refused_fill_changes_nothing(dtype, value, error, message):
    a = tack.zeros(2, dtype)
    with pytest.raises(error, match=message):
        a.fill(value)
    assert not a.numpy().any()


@pytest.mark.parametrize(
    ("before", "arguments"),
    [
        ((12,), (3, 4)),
        ((12,), ((2, -1, 2),)),
        ((3, 4), (-1,)),
        ((3, 4), ([np.int32(6), 2],)),
        ((1, 1), ((),)),
        ((), (1, -1)),
        ((0,), (4, 0)),
        ((0, 3), (-1, 5)),
    ],
    ids=str,
)
def test_reshape_is_numpys(before, arguments):
    host = sample(before, tack.i32)
    assert_holds(tack.array(host).reshape(*arguments), host.reshape(*arguments))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_reshape_shares_memory_and_keeps_the_element(layout):
    flat = tack.zeros(6, tack.vec2(), layout=layout)
    grid = flat.reshape(2, -1)
    assert (grid.shape, grid.dtype, grid.layout) == ((2, 3), tack.vec2(), layout)
    host = sample((2, 3, 2), tack.f32)
    tack.copyto(grid, host)
    assert_holds(flat, host.reshape(6, 2))


@pytest.mark.parametrize(
    ("size", "shape"),
    [(6, (4,)), (6, (-1, 4)), (6, (-1, -1)), (1, (-1, -1)), (6, (-2, -3)), (0, (-1, 0)), (2, ())],
    ids=str,
)
def test_an_impossible_reshape_names_the_shape_as_given(size, shape):
    with pytest.raises(ValueError) as caught:
        tack.zeros(size).reshape(shape)
    assert str(caught.value) == f"cannot reshape {size} elements to {shape}"


def test_reshape_takes_only_extents_that_a_kernel_can_hold():
    with pytest.raises(TypeError, match="a shape is an integer"):
        tack.zeros(4).reshape(2.0, 2)
    with pytest.raises(ValueError, match="cannot reshape"):
        tack.zeros(0).reshape(0, 2**64)
