import numpy as np
import pytest

import tack

pytestmark = pytest.mark.usefixtures("device")


def test_t_transposes_a_matrix_and_leaves_a_vector():
    @tack.kernel
    def gram(a, out):
        for i, m in enumerate(a):
            out[i] = m.T @ a[i] @ a[i].T @ m[0].xy.T

    m, out = np.arange(6.0).reshape(2, 3), tack.zeros(1, tack.vec3)
    gram(tack.array([m], tack.mat(2, 3)), out)
    np.testing.assert_array_equal(out[0], m.T @ m @ m.T @ m[0, :2])


def test_an_arrays_dtype_is_a_type():
    @tack.kernel
    def convert(bytes, vectors):
        for i in range(len(vectors)):
            scratch = tack.local_array(bytes.dtype, 2)
            scratch[1] = bytes[i] + 2
            vectors[i] = vectors.dtype(scratch[1], bytes[1:].dtype == tack.u8)

    vectors = tack.zeros(1, tack.vec2)
    convert(tack.array([255], tack.u8), vectors)
    assert vectors.tolist() == [[1, 1]]
