import numpy as np
import pytest
from support.arrays import ELSEWHERE, assert_holds, sample
from support.engines import LENGTHS

import tack

pytestmark = pytest.mark.usefixtures("device")


@tack.kernel
def rotate(points, totals):
    for i in range(len(points)):
        p = points[i]
        points[i] = [p.y, p.z, p.x]
        points[i].z += 1
        tack.atomic_add(totals, 0, p)


def test_one_kernel_serves_both_layouts_and_writes_reach_the_components(engine):
    for n in LENGTHS:
        host = sample((n, 3), tack.i16).astype(np.int32)
        expected = host[:, [1, 2, 0]] + np.array([0, 0, 1], np.int32)
        columns = [tack.array(column) for column in host.T]
        for points in (tack.soa(*columns), tack.array(host, tack.vec3(tack.i32))):
            totals = tack.zeros(1, tack.vec3(tack.i32), layout=points.layout)
            rotate(points, totals)
            assert_holds(points, expected)
            assert_holds(totals, host.sum(0, np.int32, keepdims=True))
        for column, values in zip(columns, expected.T, strict=True):
            assert_holds(column, values)


def test_soa_takes_arrays_or_one_list_of_them():
    host = sample((4, 2, 5), tack.f64)
    parts = [tack.array(each) for each in host]
    for a in (tack.soa(*parts), tack.soa(parts), tack.soa(tuple(parts), dtype=tack.f64)):
        assert isinstance(a, tack.SoaArray) and isinstance(a, tack.Array)
        assert (a.shape, a.dtype, a.layout) == ((2, 5), tack.vec4(tack.f64), "soa")
        assert a.components == tuple(parts)
        assert_holds(a, np.stack(host, axis=-1))
    assert tack.soa(parts[0]).dtype is tack.vec(1, tack.f64)


def test_the_components_of_a_matrix_go_row_by_row():
    parts = [tack.full(1, k) for k in range(6)]
    expected = np.arange(6, dtype=np.int32).reshape(1, 2, 3)
    assert_holds(tack.soa(parts, dtype=tack.mat(2, 3, tack.i32)), expected)
    made = tack.array(expected, tack.mat(2, 3, tack.i32), layout="soa")
    assert [component[0] for component in made.components] == list(range(6))


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda x: tack.soa(), TypeError, "one or more Tack arrays"),
        (lambda x: tack.soa([]), TypeError, "one or more Tack arrays"),
        (lambda x: tack.soa(x, x.numpy()), TypeError, "one or more Tack arrays"),
        (lambda x: tack.soa(x, tack.ones(2, tack.vec2())), TypeError, "array of scalars"),
        (lambda x: tack.soa(x, x, dtype=tack.vec3()), TypeError, "cannot have 2 components"),
        (lambda x: tack.soa(x, x, dtype=tack.vec2(tack.i32)), TypeError, "components are tack.f32"),
        (lambda x: tack.soa(x, tack.ones(2, tack.f64)), ValueError, "one dtype, shape and device"),
        (lambda x: tack.soa(x, tack.ones((2, 1))), ValueError, "one dtype, shape and device"),
        (lambda x: tack.soa(x, x.to_device(ELSEWHERE)), ValueError, "one dtype, shape and device"),
    ],
)
def test_soa_refuses(make, error, message):
    with pytest.raises(error, match=message):
        make(tack.ones(2))
