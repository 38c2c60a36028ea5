import numpy as np
import pytest
from support.arrays import SCALARS
from support.devices.atomic_checks import (
    NARROW,
    check_colliding_updates,
    check_previous_values,
    check_shared_sums,
)

import tack
from tack.backends.level_zero.backend import LEVEL_ZERO
from tack.codegen.c.cuda import CUDA
from tack.codegen.c.hip import HIP
from tack.codegen.c.metal import METAL
from tack.codegen.c.opencl import OPENCL, without_f64


@pytest.mark.parametrize("scalar", SCALARS, ids=repr)
def test_colliding_updates_all_count(engine, scalar):
    check_colliding_updates(scalar)


@pytest.mark.parametrize("scalar", NARROW, ids=repr)
def test_a_narrow_atomic_gives_the_previous_value(engine, scalar):
    check_previous_values(scalar)


@pytest.mark.parametrize("scalar", SCALARS, ids=repr)
def test_sums_in_a_shared_array(engine, scalar):
    check_shared_sums(scalar)


def test_a_narrow_atomic_undoes_no_store_to_its_neighbours(device):
    @tack.kernel
    def interleave(rows, tickets):
        for i, j in tack.ndindex(4, len(rows)):
            if i == 1:
                tickets[j] = tack.atomic_add(rows, (j, 1), 200)
            else:
                rows[j, i] = i + j

    rows = tack.full((5000, 4), 100, tack.u8)
    interleave(rows, tack.zeros(5000, tack.u8))
    expected = np.add.outer(np.arange(5000), np.arange(4))
    expected[:, 1] = 300
    np.testing.assert_array_equal(rows.numpy(), expected % 256)


@pytest.mark.parametrize(
    "dialect",
    [CUDA, HIP, OPENCL, without_f64(OPENCL), LEVEL_ZERO, METAL],
    ids=["cuda", "hip", "opencl", "opencl without f64", "level_zero", "metal"],
)
def test_shared_arrays_have_the_atomics_that_arguments_have(dialect):
    """One capability, `supported_atomic_dtypes`, answers for both and for every operation."""
    expected = {(op, type) for _, type in dialect.atomics for op in ("add", "min", "max")}
    assert {*dialect.shared_atomics, *dialect.slow_shared_atomics} >= expected
    types = {type for _, type in dialect.atomics}  # Only arguments need the rest.
    bitwise = {(op, type) for type in types for op in ("and", "or", "xor") if type.is_integer}
    bitwise |= {(op, type) for type in types for op in ("exchange", "cas")}
    assert set(dialect.atomics) == expected | bitwise
