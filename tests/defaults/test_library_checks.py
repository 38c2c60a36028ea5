"""A library call checks its counts, indices, offsets and topology arrays before it writes."""

import numpy as np
import pytest

import tack
from tack import algorithms, dataset as td
from tack.algorithms.copy import copy_with_offset
from tack.arrays import Components, Concatenate, CountingArray, Permutation, Strided, View

pytestmark = pytest.mark.usefixtures("device")


def values():
    return tack.array([1, 2, 3, 4])


def permuted(base):
    return Permutation(tack.array([0, 1, 4, 2]), base)


REFUSALS = {
    "long copy": (lambda out: algorithms.copy(values(), out, 10**9), IndexError, "n = 1000000000"),
    "negative copy": (lambda out: algorithms.copy(values(), out, -1), ValueError, "negative"),
    "long fill": (lambda out: algorithms.fill_value(out, 1, 5), IndexError, "elements of dst"),
    "negative fill": (lambda out: algorithms.fill_value(out, 1, -1), ValueError, "negative"),
    "late offset": (lambda out: copy_with_offset(values(), out, 2, 3), IndexError, "of dst"),
    "early offset": (lambda out: copy_with_offset(values(), out, -1, 2), IndexError, "index -1"),
    "gather": (
        lambda out: algorithms.gather(out, tack.array([0, -1])),
        IndexError,
        r"indices\[1\]",
    ),
    "wide gather": (
        lambda out: algorithms.gather(out, tack.array([2**32], tack.u64)),
        IndexError,
        "index 4294967296",
    ),
    "scatter": (lambda out: algorithms.scatter(values(), values(), out), IndexError, "index 4"),
    "offsets past the end": (
        lambda out: algorithms.segment_reduce(values(), tack.array([0, 2, 5]), out=out),
        ValueError,
        "entry 2",
    ),
    "falling offsets": (
        lambda out: algorithms.segment_scan(values(), tack.array([0, 3, 2]), out=out),
        ValueError,
        "entry 2",
    ),
    "negative offsets": (
        lambda out: algorithms.segment_broadcast(values(), tack.array([-1, 2]), 4, out),
        ValueError,
        "entry 0",
    ),
    "host ids": (lambda out: Permutation([0, 4], out), IndexError, r"ids\[1\], index 4"),
    "permuted source": (lambda out: algorithms.copy(permuted(values()), out, 4), IndexError, "ids"),
    "permuted target": (lambda out: algorithms.fill_value(permuted(out), 1, 4), IndexError, "ids"),
    "permuted scan": (
        lambda out: algorithms.inclusive_scan(permuted(values()), out, 4),
        IndexError,
        "ids",
    ),
    "permuted segments": (
        lambda out: algorithms.segment_scan(permuted(values()), tack.array([0, 4]), out=out),
        IndexError,
        "ids",
    ),
}


@pytest.mark.parametrize("name", REFUSALS)
def test_a_refused_call_writes_nothing(name):
    call, error, message = REFUSALS[name]
    out = tack.full(4, 7)
    with pytest.raises(error, match=message):
        call(out)
    assert out.numpy().tolist() == [7] * 4


@pytest.mark.parametrize(
    ("types", "offsets", "ids", "message"),
    [
        ([5], [0, 3], [0, 1, 2**32 + 1], "point id 4294967297"),
        ([5], [0, 3], [0, -1, 2], "point id -1"),
        ([5], [0, 4], [0, 1, 2], "must run from 0"),
        ([5], [1, 4], [0, 1, 2, 0], "must run from 0"),
        ([7, 7], [0, 9, 3], [0, 1, 2], "must not decrease"),
        ([9], [0, 3], [0, 1, 2], "Quad, which has 4 points"),
        ([261], [0, 3], [0, 1, 2], "cell type 261"),
        ([], [1], [0], "must run from 0"),
    ],
)
def test_a_topology_checks_tack_arrays(types, offsets, ids, message):
    arrays = [tack.array(each, tack.i64) for each in (types, offsets, ids)]
    with pytest.raises(ValueError, match=message):
        td.UnstructuredTopology(*arrays, num_points=3, id_dtype=tack.i32)


@tack.kernel
def read_at(source, ids, out):
    for k in range(len(ids)):
        out[k] = source[ids[k]]


@tack.kernel
def write_at(target, ids):
    for k in range(len(ids)):
        target[ids[k]] = -1


@pytest.mark.parametrize("index", [-1, 2])
def test_an_implicit_array_has_bounds_of_its_own(index):
    base, ids, out = values(), tack.array([index]), tack.zeros(1, tack.i32)
    outside = rf"index {index} is outside \[0, 2\)"
    for source in (View(base, 1, 2), CountingArray(2)):
        with pytest.raises(IndexError, match=outside):
            read_at(source, ids, out)
            out.numpy()
    with pytest.raises(IndexError, match=outside):
        write_at(View(base, 1, 2), ids)
        base.numpy()
    assert base.numpy().tolist() == [1, 2, 3, 4]


def strip_of_triangles(count):
    ids = (np.arange(count)[:, None] + np.arange(3)).ravel()
    return {"types": np.full(count, 5), "offsets": np.arange(count + 1) * 3, "connectivity": ids}


@pytest.mark.parametrize(
    ("name", "place", "value", "message"),
    [
        ("types", 7, 9, "cell 7 is a Quad"),
        ("types", 7, -3, "cell type -3"),
        ("offsets", 7, 20, "cell 6 is a Triangle"),
        ("offsets", 0, -1, "must run from 0"),
        ("connectivity", 7, 2**32, "point id 4294967296"),
    ],
)
def test_a_large_topology_is_checked_on_its_device(name, place, value, message):
    def build(parts):
        arrays = {key: tack.array(each) for key, each in parts.items()}
        return td.UnstructuredTopology(**arrays, num_points=30_002, id_dtype=tack.i32)

    parts = strip_of_triangles(30_000)
    parts["types"][-1] = td.shapes.POLYGON
    assert len(build(parts).shapes) == 2
    parts[name][place] = value
    with pytest.raises(ValueError, match=message):
        build(parts)


def test_a_point_id_that_changes_afterwards_is_caught_where_it_is_used():
    ids = tack.array([0, 1, 2])
    data = td.DataSet(td.UnstructuredTopology([5], [0, 3], ids), np.eye(3))
    tack.copyto(ids, [0, 1, 2**30])
    with pytest.raises(IndexError, match=r"index 1073741824 is outside \[0, 3\)"):
        td.cell_centers(data).values.numpy()
    with pytest.raises(ValueError, match="cell 0 has the point id 1073741824"):
        data.topology.validate()
    for passing_on in (data.topology.faces, data.topology.edges, lambda: td.tetrahedralize(data)):
        with pytest.raises(ValueError, match="cell 0 has the point id 1073741824"):
            passing_on()


def test_chains_check_implicit_arrays():
    with pytest.raises(ValueError, match="point id 3"):
        td.PolygonalTopology(CountingArray(2, 0, 4), CountingArray(4), num_points=3)
    with pytest.raises(ValueError, match="at least 2"):
        td.PolylineTopology(CountingArray(3), CountingArray(2))


def test_arrays_of_any_rank_are_read_and_written_flat():
    host = np.array([[3, 1, 2], [0, 5, 4]], np.int32)
    table, flat, out = tack.array(host), host.ravel(), tack.zeros((3, 1, 2), tack.i32)
    offsets = tack.array([[0, 2], [2, 6]])

    def holds(array, expected):
        return array.numpy().ravel().tolist() == np.ravel(expected).tolist()

    assert holds(algorithms.argsort(table), np.argsort(flat))
    assert holds(algorithms.sort_by_key(table, table)[1], np.sort(flat))
    assert holds(algorithms.gather(table, table), flat[flat])
    assert holds(algorithms.reduce_by_key(table, table)[1], flat)
    assert holds(algorithms.segment_reduce(table, offsets), [4, 0, 11])
    assert holds(algorithms.segment_ids(offsets, 6), [0, 0, 2, 2, 2, 2])
    assert holds(algorithms.segment_scan(table, offsets, out=out), [3, 4, 2, 2, 7, 11])
    assert holds(algorithms.segment_broadcast(table, offsets, 6, out), [3, 3, 2, 2, 2, 2])
    assert holds(algorithms.histogram(table, 2)[0], [3, 3])
    assert algorithms.dot(table, table) == flat @ flat
    algorithms.scatter(table, table, out)
    assert holds(out, range(6))
    assert algorithms.inclusive_scan(out, out, 6) == 15 and holds(out, np.cumsum(range(6)))
    algorithms.copy(table, out, 6)
    algorithms.fill_value(out, 9, 1)
    assert holds(out, [9, *flat[1:]])
    assert holds(table.astype(tack.f32), flat)
    assert holds(Concatenate(View(table, 1, 2), Strided(table, 4)), [1, 2, 3, 5])
    assert holds(Components(Permutation(table, table), table), np.c_[flat[flat], flat])
