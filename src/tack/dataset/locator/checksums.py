"""Telling whether positions have changed. Any kernel may write them, and nothing records that."""

from tack.algorithms.allocation import buffers_of, new_array
from tack.arrays.operands import Operand
from tack.lang.constant import constant
from tack.lang.internal import Device, is_float, to_bits, u64
from tack.lang.kernel import kernel
from tack.lang.ndarray import scalars_in
from tack.lang.roles import In, Out

_GOLDEN = constant(0x9E3779B97F4A7C15, u64)
_MIXER = constant(0xBF58476D1CE4E5B9, u64)


def checksums(values: Operand, device: Device) -> tuple[int, ...]:
    """A 64-bit checksum of each stored array within `values`."""
    sums, result = [], new_array(1, u64, device)
    for buffer in buffers_of(values):
        _checksum(scalars_in(buffer, device), result)
        sums.append(int(result[0]))
    return tuple(sums)


@kernel
def _checksum(scalars: In, result: Out) -> None:
    total = u64(0)
    for k in range(len(scalars)):
        value = scalars[k]
        word = u64(to_bits(value) if is_float(value) else value) + u64(k) * _GOLDEN
        word = (word ^ (word >> 32)) * _MIXER
        total += word ^ (word >> 29)
    result[0] = total
