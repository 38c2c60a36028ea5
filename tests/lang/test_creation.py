import array as stdlib_array
import math

import numpy as np
import pytest
from support.arrays import ELSEWHERE, LAYOUTS, SCALARS, assert_holds, sample

import tack
from tack.lang.array import Array, SoaArray

pytestmark = pytest.mark.usefixtures("device")

SHAPES = [(), (0,), (1,), (7,), (3, 0, 2), (2, 3, 4)]


@pytest.mark.parametrize("scalar", SCALARS, ids=repr)
def test_every_constructor_in_every_scalar_type(scalar):
    dtype = scalar.numpy_dtype
    for shape in SHAPES:
        host = sample(shape, scalar)
        assert_holds(tack.array(host), host)
        assert_holds(tack.zeros(shape, scalar), np.zeros(shape, dtype))
        assert_holds(tack.ones(shape, dtype), np.ones(shape, dtype))
        assert_holds(tack.full(shape, 100, dtype.name), np.full(shape, 100, dtype))
        for prototype in (host, tack.empty(shape, scalar)):
            like = tack.empty_like(prototype)
            assert (like.shape, like.dtype) == (shape, scalar)
            assert_holds(tack.zeros_like(prototype), np.zeros_like(host))
            assert_holds(tack.ones_like(prototype), np.ones_like(host))
            assert_holds(tack.full_like(prototype, 7.9), np.full_like(host, 7.9))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    "element", [tack.vec(1), tack.vec3(tack.u8), tack.vec(9, tack.f64), tack.mat(2, 3, tack.i64)]
)
def test_every_constructor_with_vectors_and_matrices(element, layout):
    for shape in SHAPES:
        host = sample(shape + element.shape, element.scalar_dtype)
        one = sample(element.shape, element.scalar_dtype, seed=1)
        made = tack.array(host, element, layout=layout)
        for result, expected in [
            (made, host),
            (tack.zeros(shape, element, layout=layout), np.zeros_like(host)),
            (tack.ones(shape, element, layout=layout), np.ones_like(host)),
            (tack.full(shape, one, element, layout=layout), np.full_like(host, one)),
            (tack.zeros_like(made), np.zeros_like(host)),
            (tack.ones_like(made, tack.i16), np.ones_like(host, np.int16)),
            (tack.full_like(made, one.tolist()), np.full_like(host, one)),
        ]:
            assert_holds(result, expected)
            assert (result.shape, result.layout) == (shape, layout)
            assert type(result) is (SoaArray if layout == "soa" else Array)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_sizes_count_elements_unless_they_say_scalars(layout, device):
    a = tack.empty((5, 2), tack.mat(2, 3, tack.i16), layout=layout)
    assert (a.shape, a.ndim, a.size, len(a)) == ((5, 2), 2, 10, 5)
    assert (a.scalar_size, a.storage_shape, a.nbytes) == (60, (60,), 120)
    assert (a.dtype, a.scalar_dtype, a.device) == (tack.mat(2, 3, tack.i16), tack.i16, device)


def test_the_defaults_are_one_dimension_of_f32():
    for shape in (2, np.int8(2), [2], (np.uint64(2),), np.array([2]), np.array(2)):
        a = tack.empty(shape)
        assert repr(a).startswith("Array([") and "dtype=tack.f32" in repr(a)
        assert (type(a.shape[0]), a.layout, a.storage_shape) == (int, "aos", (2,))
    assert tack.zeros(2, None).dtype is tack.ones(2).dtype is tack.f32
    assert (tack.empty(()).size, tack.empty(()).ndim) == (1, 0)


def test_an_exportable_array_is_an_ordinary_one():
    a = tack.empty(3, tack.i32, exportable=True)
    a.fill(4)
    assert_holds(a, np.full(3, 4, np.int32))


@pytest.mark.parametrize(
    ("spelling", "scalar"),
    [
        (float, tack.f64),
        (int, tack.i64),
        (np.int32, tack.i32),
        (np.longlong, tack.i64),
        ("uint8", tack.u8),
        (">f4", tack.f32),
    ],
)
def test_dtypes_follow_numpy(spelling, scalar):
    assert tack.empty(1, spelling).dtype is scalar


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        ([], np.float32),
        ([[], []], np.float32),
        (0.1, np.float32),
        ([1, 2.5], np.float32),
        ([1e19, math.inf], np.float32),
        ([2**70, 0.5], np.float32),
        (3, np.int32),
        (range(4), np.int32),
        ([True, 2], np.int32),
        (((1, 2), (3, 4)), np.int32),
        ([-(2**31), 2**31 - 1], np.int32),
        ([2**31], np.int64),
        ([-(2**31) - 1], np.int64),
        ([-1, 2**63 - 1], np.int64),
        ([1, 2**64 - 1], np.uint64),
        (range(2**63 - 1, 2**63 + 2), np.uint64),
        (np.float64(0.1), np.float64),
        (np.uint8(3), np.uint8),
        ([np.float64(0.1), np.float64(1e300)], np.float64),
        ([np.array([0.1, math.inf])] * 2, np.float64),
        ([np.float64(0.5), 1.0], np.float32),
        ([1.0, np.float64(0.5)], np.float32),
        (stdlib_array.array("h", [1, 2]), np.int16),
        (np.array([1, 2], ">i2"), np.int16),
    ],
    ids=str,
)
def test_the_values_decide_the_type(values, dtype):
    expected = np.array(values, dtype)
    assert_holds(tack.array(values), expected)
    if not expected.ndim:
        assert_holds(tack.full(2, values), np.full(2, expected))


@pytest.mark.parametrize("scalar", SCALARS, ids=repr)
def test_host_data_converts_as_numpy_casts(scalar):
    sources = [sample(20, tack.i64), sample(20, tack.u64), np.array([0.9, 1.5, 127.9])]
    for host in [*sources, np.array([True, False]), np.array([1.5, 3], np.float16)]:
        assert_holds(tack.array(host, scalar), host.astype(scalar.numpy_dtype))
        if host.dtype.kind not in "iu":  # Python's numbers must fit.
            assert_holds(tack.array(host.tolist(), scalar), host.astype(scalar.numpy_dtype))


def test_array_copies_its_source():
    host = np.arange(4, dtype=np.float32)
    first = tack.array(host)
    second = tack.array(first)
    host[:] = -1
    assert_holds(first, np.arange(4, dtype=np.float32))
    first.fill(9)
    assert_holds(second, np.arange(4, dtype=np.float32))


def test_array_of_a_tack_array_changes_only_what_is_asked():
    host = sample((4, 3), tack.f32)
    split = tack.array(host, tack.vec3(), layout="soa")
    for result, dtype, layout in [
        (tack.array(split), tack.vec3(), "soa"),
        (tack.array(split, layout="aos"), tack.vec3(), "aos"),
        (tack.array(split, tack.f64), tack.vec3(tack.f64), "soa"),
        (tack.array(tack.array(host), tack.vec3(tack.f64)), tack.vec3(tack.f64), "aos"),
    ]:
        assert (result.shape, result.dtype, result.layout) == ((4,), dtype, layout)
        assert_holds(result, host.astype(dtype.scalar_dtype.numpy_dtype))


def test_an_empty_list_suits_any_element():
    assert_holds(tack.array([], tack.mat(2, 3)), np.empty((0, 2, 3), np.float32))


def test_asarray_copies_only_when_something_differs(device):
    host = sample((2, 3), tack.f32)
    a = tack.array(host, tack.vec3())
    for same in ({}, {"dtype": tack.vec3()}, {"dtype": np.float32}, {"device": device}):
        assert tack.asarray(a, **same) is tack.asarray(a, layout="aos", **same) is a
    assert_holds(tack.asarray(a, tack.f64), host.astype(np.float64))
    assert tack.asarray(a, layout="soa").layout == "soa"
    assert tack.asarray(a, device=ELSEWHERE).device == ELSEWHERE
    assert_holds(tack.asarray(host), host)


def test_a_prototype_gives_the_defaults_and_arguments_override_them(device):
    prototype = tack.empty((2, 5), tack.vec3(), layout="soa", device=ELSEWHERE)
    like = tack.empty_like(prototype)
    assert (like.dtype, like.layout, like.device) == (tack.vec3(), "soa", ELSEWHERE)
    other = tack.empty_like(prototype, tack.mat2(tack.u8), device=device, layout="aos")
    assert (other.shape, other.dtype) == ((2, 5), tack.mat2(tack.u8))
    assert (other.layout, other.device) == ("aos", device)


@pytest.mark.parametrize(
    ("arguments", "dtype"),
    [
        ((5,), np.int32),
        ((np.int64(1), np.array(5)), np.int32),
        ((0,), np.int32),
        ((5, 2), np.int32),
        ((-3, 10, 4), np.int32),
        ((10, -10, -3), np.int32),
        ((2**31 - 2, 2**31), np.int32),
        ((-(2**31), 2**31, 2**32 - 1), np.int32),
        ((2**31 - 2, 2**31 + 1), np.int64),
        ((-(2**63), 2**63, 2**62 + 1), np.int64),
        ((2**64 - 1, 2**64 - 4, -1), np.uint64),
    ],
    ids=str,
)
def test_integer_arange_is_pythons_range(arguments, dtype):
    assert_holds(tack.arange(*arguments), np.array(list(range(*arguments)), dtype))


@pytest.mark.parametrize("arguments", [(3.0,), (0, 1, 0.1), (1, -1.0, -0.3), (2.5, 1)], ids=str)
def test_float_arange_is_numpys_rounded_once(arguments):
    assert_holds(tack.arange(*arguments), np.arange(*arguments).astype(np.float32))
    assert_holds(tack.arange(*arguments, dtype=tack.f64), np.arange(*arguments))


def test_arange_converts_to_a_dtype():
    assert_holds(tack.arange(250, 256, dtype=tack.u8), np.arange(250, 256).astype(np.uint8))
    assert_holds(tack.arange(4, dtype=float), np.arange(4.0))


REFUSALS = [
    (lambda: tack.empty(2.0), TypeError, "a shape is an integer"),
    (lambda: tack.zeros((2, "3")), TypeError, "a shape is an integer"),
    (lambda: tack.ones(None), TypeError, "a shape is an integer"),
    (lambda: tack.ones(True), TypeError, "a shape is an integer"),
    (lambda: tack.empty(2, "m8[s]"), TypeError, "no type for NumPy's timedelta64"),
    (lambda: tack.empty(2, "quaternion"), TypeError, "quaternion"),
    (lambda: tack.empty(2, tack.mat), TypeError, "tack.mat is not a dtype"),
    (lambda: tack.array([1j], tack.f32), TypeError, "lose the imaginary part"),
    (lambda: tack.array(["1"], tack.f32), TypeError, "holds numbers"),
    (lambda: tack.array([1.0, None], tack.f32), TypeError, "holds numbers"),
    (lambda: tack.array(x for x in (1, 2)), TypeError, "cannot be made from generator"),
    (lambda: tack.array([2**64]), TypeError, "no 64-bit integer type"),
    (lambda: tack.array([-1, 2**63]), TypeError, "no 64-bit integer type"),
    (lambda: tack.zeros(2, layout="soa"), TypeError, "for vectors and matrices"),
    (lambda: tack.array([1.0], layout="soa"), TypeError, "for vectors and matrices"),
    (lambda: tack.empty_like([1.0]), TypeError, "Tack or NumPy array, not list"),
    (lambda: tack.full_like(3, 1), TypeError, "Tack or NumPy array, not int"),
    (lambda: tack.full(2, [1.0, 2.0]), TypeError, "filled with a scalar"),
    (lambda: tack.zeros(2, tack.f64, device=ELSEWHERE), TypeError, "elsewhere has no f64"),
    (lambda: tack.arange("3"), TypeError, "arange takes real numbers"),
    (lambda: tack.arange(3, dtype=tack.vec3()), TypeError, "arange makes scalars"),
    (lambda: tack.arange(2**64, 2**64 + 2), TypeError, "no 64-bit integer type"),
    (lambda: tack.arange(0, 3, 0), ValueError, "cannot be zero"),
    (lambda: tack.empty(-1), ValueError, "negative extent"),
    (lambda: tack.zeros((-2, -3)), ValueError, "negative extent"),
    (lambda: tack.empty(2, tack.vec2(), layout="SoA"), ValueError, "'aos' or 'soa'"),
    (lambda: tack.asarray(tack.ones(1), layout=""), ValueError, "'aos' or 'soa'"),
    (lambda: tack.array(np.ones((4, 2)), tack.vec3()), ValueError, r"does not end in \(3,\)"),
    (lambda: tack.array(np.ones((5, 4)), tack.mat2()), ValueError, r"does not end in \(2, 2\)"),
    (lambda: tack.array(1.0, tack.vec3()), ValueError, "does not end in"),
    (lambda: tack.array(tack.ones(2, tack.vec2()), tack.vec3()), ValueError, "does not end in"),
    (lambda: tack.array([[1], [2, 3]]), ValueError, "inhomogeneous"),
    (lambda: tack.full(2, [1, 2], tack.vec3()), ValueError, r"element has shape \(3,\)"),
    (lambda: tack.empty(2**55), MemoryError, "cannot allocate 144,115,188,075,855,872 bytes"),
    (lambda: tack.zeros((2**40, 2**40)), MemoryError, "cannot allocate"),
    (lambda: tack.empty(2**55, tack.vec3(), layout="soa"), MemoryError, "cannot allocate"),
    (lambda: tack.empty((0, 2**64)), MemoryError, "cannot allocate"),
    (lambda: tack.arange(2**64), MemoryError, "cannot allocate"),
]


@pytest.mark.parametrize(("make", "error", "message"), REFUSALS)
def test_bad_constructions_are_refused(make, error, message):
    with pytest.raises(error, match=message):
        make()
    assert_holds(tack.ones(2), np.ones(2, np.float32))
