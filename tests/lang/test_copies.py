"""`copyto`, `copy`, `astype`, `concat` and `to_device`."""

import copy
import itertools
import math

import numpy as np
import pytest
from support.arrays import ELSEWHERE, INTEGERS, LAYOUTS, SCALARS, assert_holds, sample
from support.engines import LENGTHS

import tack

pytestmark = pytest.mark.usefixtures("device")


@tack.kernel
def increment(a):
    for i in range(a.size):
        a[i] += 1


@pytest.mark.parametrize(
    ("element_shape", "layout"), [((), "aos"), ((3,), "aos"), ((3,), "soa"), ((2, 3), "soa")]
)
def test_copyto_broadcasts_and_refuses_as_numpy_does(element_shape, layout):
    dtype = tack.ElementType(tack.i32, element_shape) if element_shape else tack.i32
    sources = [s for rank in range(4) for s in itertools.product((0, 1, 2, 3), repeat=rank)]
    for shape in [(), (0,), (1,), (3,), (2, 3), (2, 0)]:
        a, expected = tack.zeros(shape, dtype, layout=layout), np.zeros(shape + element_shape, "i4")
        for seed, source_shape in enumerate(sources):
            source = sample(source_shape, tack.i32, seed)
            try:
                np.copyto(expected, source)
            except ValueError:
                with pytest.raises(ValueError, match="does not broadcast"):
                    tack.copyto(a, source)
            else:
                tack.copyto(a, source)
            assert_holds(a, expected)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_host_sources_may_have_any_strides_and_byte_order(layout):
    base = sample((8, 6), tack.f64)
    views = [base[::2, ::2], base[:3, :4].T, base[3::-1, :2:-1], np.asfortranarray(base[:4, :3])]
    for view in [*views, base[:4, :3].astype(">f8"), np.broadcast_to(base[:4, :1], (4, 3))]:
        a = tack.zeros(4, tack.vec3(tack.f64), layout=layout)
        tack.copyto(a, view)
        assert_holds(a, view.astype(np.float64))
        assert_holds(tack.array(view, a.dtype, layout=layout), view.astype(np.float64))


def test_copyto_takes_sequences_and_scalars():
    a = tack.zeros((2, 2), tack.i16)
    for source in ([[1, 2], [3, 4]], (5.9, -6.9), 7, np.float32(8.5), True):
        assert tack.copyto(a, source) is None
        assert_holds(a, np.broadcast_to(source, (2, 2)).astype(np.int16))


@pytest.mark.usefixtures("engine")
@pytest.mark.parametrize(("source_layout", "layout"), list(itertools.product(LAYOUTS, repeat=2)))
def test_copyto_between_layouts_and_types(source_layout, layout):
    for shape in [(), (3, 5), *((n,) for n in LENGTHS)]:
        host = sample((*shape, 2, 3), tack.i32)
        source = tack.array(host, tack.mat(2, 3, tack.i32), layout=source_layout)
        for scalar in (tack.i32, tack.f64):
            target = tack.zeros(shape, tack.mat(2, 3, scalar), layout=layout)
            tack.copyto(target, source)
            assert_holds(target, host.astype(scalar.numpy_dtype))


def test_copyto_reads_an_overlapping_array_before_it_writes():
    host = sample((100, 3), tack.f32)
    a = tack.array(host, tack.vec3(), layout="soa")
    x, y, z = a.components
    tack.copyto(a, a)
    tack.copyto(a, tack.soa(z, x, y))
    assert_holds(a, host[:, [2, 0, 1]])


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (lambda: tack.ones(3, tack.vec4()), "shapes differ"),
        (lambda: tack.ones((1, 2), tack.vec4()), "shapes differ"),
        (lambda: tack.ones(2, tack.vec3()), "shapes differ"),
        (lambda: tack.ones(2, tack.mat2()), "shapes differ"),
        (lambda: tack.ones((2, 4)), "shapes differ"),
        (lambda: tack.ones(2, tack.vec4(), device=ELSEWHERE), "different devices.*to_device"),
    ],
)
def test_copyto_refuses_an_unlike_array(source, message):
    target = tack.zeros(2, tack.vec4())
    with pytest.raises(ValueError, match=message):
        tack.copyto(target, source())
    assert not target.numpy().any()


def test_copyto_writes_only_into_tack_arrays():
    with pytest.raises(TypeError, match="into a Tack array, not ndarray"):
        tack.copyto(np.zeros(2), tack.zeros(2))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("duplicate", [tack.Array.copy, copy.copy, copy.deepcopy])
def test_a_copy_has_memory_of_its_own(duplicate, layout):
    host = sample((5, 2), tack.f32)
    a = tack.array(host, tack.vec2(), layout=layout)
    b = duplicate(a)
    increment(b)
    assert (b.dtype, b.layout, b.device) == (a.dtype, layout, a.device)
    assert_holds(a, host)
    assert_holds(b, host + 1)


def saturated(x, limits):
    return 0 if math.isnan(x) else math.trunc(min(max(x, limits.min), limits.max))


@pytest.mark.parametrize("source", SCALARS, ids=repr)
def test_astype_converts_as_a_kernel_cast(source):
    host = sample(67, source)
    if source not in INTEGERS:
        host[:9] = [math.nan, math.inf, -math.inf, 1e30, -1e30, -0.9, 255.9, 2.0**31, 2.0**63]
    a = tack.array(host)
    for target in SCALARS:
        dtype = target.numpy_dtype
        if source not in INTEGERS and target in INTEGERS:
            expected = np.array([saturated(x, np.iinfo(dtype)) for x in host.tolist()], dtype)
        else:
            expected = host.astype(dtype)
        np.testing.assert_array_equal(a.astype(target).numpy(), expected, strict=True)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_astype_keeps_the_element_shape_and_the_layout(layout):
    host = sample((2, 5, 3), tack.f32)
    a = tack.array(host, tack.vec3(), layout=layout)
    for dtype in (tack.f64, np.float64, tack.vec3(tack.f64)):
        converted = a.astype(dtype)
        assert (converted.dtype, converted.layout) == (tack.vec3(tack.f64), layout)
        assert_holds(converted, host.astype(np.float64))
    a.astype(tack.f32).fill(0)
    assert_holds(a, host)


@pytest.mark.parametrize(
    ("before", "after"),
    [(tack.vec3(), tack.vec2()), (tack.vec4(), tack.mat2()), (tack.f32, tack.vec3())],
)
def test_astype_cannot_change_the_element_shape(before, after):
    with pytest.raises(TypeError, match="cannot convert"):
        tack.zeros(3, before).astype(after)


def test_concat_flattens_and_joins():
    hosts = [sample(shape, tack.u16, seed) for seed, shape in enumerate([(3,), (0,), (2, 4), ()])]
    joined = tack.concat(tack.array(host) for host in hosts)
    assert_holds(joined, np.concatenate(hosts, axis=None))


@pytest.mark.parametrize("layouts", list(itertools.product(LAYOUTS, repeat=2)), ids=str)
def test_concat_joins_whole_elements_of_either_layout(layouts):
    hosts = [sample((2, 2, 3), tack.f32), sample((5, 3), tack.f32, seed=1)]
    first, second = (
        tack.array(host, tack.vec3(), layout=layout)
        for host, layout in zip(hosts, layouts, strict=True)
    )
    joined = tack.concat([first, second, first])
    assert (joined.dtype, joined.layout) == (tack.vec3(), "aos" if "aos" in layouts else "soa")
    assert_holds(joined, np.concatenate([hosts[k].reshape(-1, 3) for k in (0, 1, 0)]))


@pytest.mark.parametrize(
    ("parts", "error", "message"),
    [
        (lambda: [tack.ones(1), tack.ones(1, tack.f64)], TypeError, "one dtype"),
        (lambda: [tack.ones(1), tack.ones(1, tack.vec2())], TypeError, "one dtype"),
        (lambda: [tack.ones(1), np.ones(1)], TypeError, "Tack arrays, not ndarray"),
        (lambda: [], ValueError, "at least one"),
        (lambda: [tack.ones(1), tack.ones(1, device=ELSEWHERE)], ValueError, "different devices"),
    ],
)
def test_concat_refuses(parts, error, message):
    with pytest.raises(error, match=message):
        tack.concat(parts())


@pytest.mark.parametrize("layout", LAYOUTS)
def test_to_device_copies_between_memories(layout, device):
    host = sample((3, 4, 2), tack.i8)
    here = tack.array(host, tack.vec2(tack.i8), layout=layout)
    there = here.to_device(ELSEWHERE)
    back = there.to_device(str(device))
    assert here.to_device(device) is here
    assert (there.device, there.dtype, there.layout) == (ELSEWHERE, here.dtype, layout)
    assert (back.device, back.dtype, back.layout) == (device, here.dtype, layout)
    here.fill(0)
    assert_holds(there, host)
    assert_holds(back, host)


def test_all_cpu_devices_share_their_memory():
    a = tack.ones(2, device="cpu")
    assert a.to_device(tack.device("cpu", num_threads=1)) is a


def test_a_conversion_on_the_way_to_another_device_is_a_kernel_cast():
    moved = tack.array(tack.array([-1e9, 3.9, 1e9]), tack.i8, device=ELSEWHERE)
    assert_holds(moved, np.array([-128, 3, 127], np.int8))


def test_results_stay_on_the_device_of_their_inputs():
    a = tack.arange(4, device=ELSEWHERE)
    results = [a.copy(), a.astype(tack.f32), a.reshape(2, 2), tack.array(a), tack.zeros_like(a)]
    results += [tack.concat([a, a]), tack.soa(a, a), tack.array(a, tack.vec4())]
    assert {result.device for result in results} == {ELSEWHERE}
    assert (a.sum(), a.min(), a.max(), a.mean()) == (6, 0, 3, 1.5)
