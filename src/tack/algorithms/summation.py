"""Sums that lose no more than their terms did, also on a device without f64."""

import math

import numpy as np

from tack.algorithms.allocation import new_array
from tack.arrays.operands import Operand, element_of
from tack.lang.constant import constant
from tack.lang.internal import Device, isfinite, like, ndindex, select
from tack.lang.kernel import kernel
from tack.lang.roles import In, Int, Out

_LANES = constant(32)
_ROWS = constant(128)


def accurate_sums(terms: Operand, device: Device) -> list[float]:
    """The sum of each component of an array of floats, with the same bits on every device."""
    while True:
        tiles = max(-(-terms.size // (_LANES * _ROWS)), 1)
        parts = new_array(2 * _LANES * tiles, element_of(terms), device)
        _add_tiles(terms, tiles, parts)
        if tiles == 1:
            columns = parts.numpy().reshape(parts.size, -1).T
            return [exact_sum(column.tolist()) for column in columns]
        terms = parts


def exact_sum(values: list[float]) -> float:
    plain = sum(values)
    return math.fsum(values) if np.isfinite(plain) else plain


@kernel
def _add_tiles(terms: In, tiles: Int, parts: Out) -> None:
    """Each lane of a tile leaves two terms: its sum, and what rounding took from that."""
    for tile, lane in ndindex(tiles, _LANES):
        total, lost = like(parts[0], 0), like(parts[0], 0)
        for row in range(_ROWS):
            k = (tile * _ROWS + row) * _LANES + lane
            if k < terms.size:
                term, before = terms[k], total
                total = before + term
                added = total - before
                lost += (before - (total - added)) + (term - added)
        parts[2 * tile * _LANES + lane] = total
        parts[(2 * tile + 1) * _LANES + lane] = select(isfinite(total), lost, 0.0)
