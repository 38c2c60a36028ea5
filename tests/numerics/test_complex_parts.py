import numpy as np
import pytest

import tack

pytestmark = pytest.mark.usefixtures("device")

VALUES = (np.arange(12) + 1j * np.arange(20, 8, -1)).astype(np.complex64).reshape(3, 2, 2)


@pytest.mark.parametrize(
    ("dtype", "layout"),
    [(tack.c64, "aos"), (tack.vec2(tack.c64), "aos"), (tack.vec2(tack.c64), "soa")],
)
def test_the_parts_are_views(dtype, layout):
    z, expected = tack.array(VALUES, dtype, layout=layout), VALUES.copy()
    for each in (z, expected):
        each[::-2].real += each[1:].imag
        each[1].imag = 7
    np.testing.assert_array_equal(z.numpy(), expected, strict=True)
    np.testing.assert_array_equal(z.imag.numpy(), expected.imag, strict=True)
    np.testing.assert_array_equal(z.conj().numpy(), expected.conj(), strict=True)


def test_real_numbers_have_read_only_zeros_as_imaginary_parts():
    x = tack.array([1, 2])
    assert x.real is x
    assert (x.imag.tolist(), x.imag.dtype) == ([0, 0], x.dtype)
    with pytest.raises(ValueError, match="read-only"):
        x.imag = 1
