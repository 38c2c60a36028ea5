"""A GPU prints a float with enough digits to read the same number back."""

import numpy as np
import pytest
from support.arrays import FLOATS
from support.engines import DEVICE

import tack


def hard_to_print(scalar):
    """Both ends of the range, and neighbours that differ only in the last digit needed."""
    limits = np.finfo(scalar.numpy_dtype)
    values = np.array([3e-9, 0.1, -1 / 3, 1000.01, 1e30, limits.tiny], scalar.numpy_dtype)
    return np.concatenate([values, np.nextafter(values, limits.max), [limits.max]])


@pytest.mark.skipif(DEVICE == "cpu", reason="concerns a GPU")
@pytest.mark.parametrize("scalar", FLOATS, ids=repr)
def test_what_a_gpu_prints_reads_back_as_the_same_number(device, scalar, capfd):
    @tack.kernel
    def show(values):
        for i in range(len(values)):
            print(values[i])

    values = hard_to_print(scalar)
    show(tack.array(values))
    tack.sync()
    assert sorted(map(scalar.numpy_dtype.type, capfd.readouterr().out.split())) == sorted(values)
