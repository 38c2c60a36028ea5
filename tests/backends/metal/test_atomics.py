import pytest
from support.devices.atomic_checks import (
    NARROW,
    check_colliding_updates,
    check_previous_values,
    check_shared_sums,
)

import tack


@pytest.mark.parametrize("scalar", [*NARROW, tack.f32], ids=repr)
@pytest.mark.parametrize(
    "check", [check_colliding_updates, check_previous_values, check_shared_sums]
)
def test_atomics_by_compare_and_swap(gpu, check, scalar):
    check(scalar)
