"""Checking that the integers of one array are indices into another."""

from tack.arrays.operands import Operand, element_of
from tack.lang import array_kernels
from tack.lang.creation import empty
from tack.lang.internal import i64, u64
from tack.lang.kernel import kernel
from tack.lang.roles import In, Int


def check_ids(ids: Operand, count: int, ids_name: str, array: Operand, name: str) -> None:
    """Raise `IndexError` for the first of `count` ids that is outside `array`."""
    if count and (k := _first_outside(ids, count, array.size)) < count:
        raise bad_id_error(ids, k, ids_name, array, name)


def bad_id_error(ids: Operand, k: int, ids_name: str, array: Operand, name: str) -> IndexError:
    found = empty(1, element_of(ids), device=ids.device)
    array_kernels.copy(ids, found, 1, k, 0)
    return outside_error(f"at {ids_name}[{k}]", found[0], array, name)


def outside_error(place: str, index: int, array: Operand, name: str) -> IndexError:
    return IndexError(
        f"{place}, index {index} is outside [0, {array.size}), the elements of {name}"
    )


@kernel
def _first_outside(ids: In, count: Int, size: Int) -> i64:  # type: ignore[valid-type]
    first = i64(count)
    for k in range(count):
        if u64(ids[k]) >= u64(size):  # As a u64, a negative id is too large as well.
            first = min(first, k)
    return first  # type: ignore[no-any-return]
