import copy

import numpy as np
import pytest
from support.arrays import SCALARS

import tack


@pytest.mark.parametrize("scalar", SCALARS, ids=repr)
def test_scalar_types_describe_themselves(scalar):
    kind = {"i": "int", "u": "uint", "f": "float"}[scalar.name[0]]
    assert getattr(tack, scalar.name) is scalar
    assert scalar.bits == int(scalar.name[1:])
    assert scalar.numpy_dtype == np.dtype(f"{kind}{scalar.bits}")
    assert str(scalar) == repr(scalar) == f"tack.{scalar.name}"


@pytest.mark.parametrize(
    ("element", "scalar", "shape", "text"),
    [
        (tack.vec2(), tack.f32, (2,), "tack.vec2(tack.f32)"),
        (tack.vec3(tack.i8), tack.i8, (3,), "tack.vec3(tack.i8)"),
        (tack.vec4(dtype=tack.f64), tack.f64, (4,), "tack.vec4(tack.f64)"),
        (tack.vec(1), tack.f32, (1,), "tack.vec(1, tack.f32)"),
        (tack.vec(np.int64(19), tack.u16), tack.u16, (19,), "tack.vec(19, tack.u16)"),
        (tack.mat2(), tack.f32, (2, 2), "tack.mat2(tack.f32)"),
        (tack.mat3(tack.f64), tack.f64, (3, 3), "tack.mat3(tack.f64)"),
        (tack.mat4(tack.i32), tack.i32, (4, 4), "tack.mat4(tack.i32)"),
        (tack.mat(rows=1, columns=4), tack.f32, (1, 4), "tack.mat(1, 4, tack.f32)"),
    ],
)
def test_equal_element_types_are_one_object(element, scalar, shape, text):
    assert (element.scalar_dtype, element.shape, element.size) == (scalar, shape, np.prod(shape))
    assert repr(element) == text
    assert element is tack.ElementType(scalar, shape) is eval(text) is copy.deepcopy(element)


def test_a_vector_is_not_the_matrix_of_its_size():
    assert len({tack.vec4(), tack.mat2(), tack.mat(4, 1), tack.vec4(tack.i32)}) == 4


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: tack.vec(3, np.float32), TypeError, "scalar type such as tack.f32"),
        (lambda: tack.vec3(tack.vec2()), TypeError, "scalar type such as tack.f32"),
        (lambda: tack.mat(2, 2, "f32"), TypeError, "scalar type such as tack.f32"),
        (lambda: tack.vec3(1.0, 2.0), TypeError, "3 numbers, one number or a 3-vector"),
        (lambda: tack.vec2(1.0, "2"), TypeError, "2 numbers"),
        (lambda: tack.mat2([1, 2], [3]), TypeError, "2 rows of 2"),
        (lambda: tack.mat([1, 2], [3]), TypeError, "rows of one length"),
        (lambda: tack.vec(2.0), TypeError, "integer"),
        (lambda: tack.mat(3), TypeError, r"are integers, not \(3, None\)"),
        (lambda: tack.vec(0), ValueError, "at least 1"),
        (lambda: tack.mat(2, -1), ValueError, "at least 1"),
        (lambda: tack.mat(13, 2), ValueError, "at most 12x12, not 13x2"),
        (lambda: tack.mat(2, 13), ValueError, "at most 12x12, not 2x13"),
        (lambda: tack.ElementType(tack.f32, (2, 2, 2)), ValueError, "one or two sizes"),
    ],
)
def test_bad_element_types_are_refused(make, error, message):
    with pytest.raises(error, match=message):
        make()
