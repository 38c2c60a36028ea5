"""The part of the dispatcher's source that reads another library's strides, as `windows` does."""

from collections.abc import Callable
from functools import partial

from tack.codegen.llvm.handwritten.words import Function, Word
from tack.frontend.signature import Striding
from tack.ir.types import i32


def locate_strided(
    f: Function,
    first: Word,
    rank: Word,
    shape: Word,
    strides: Word,
    unit: Word,
    item_bytes: Word,
    out: Word,
) -> None:
    """Gives the `Striding` of a small array with elements, and otherwise `DENSE`.

    `first` is the address of its first element, and `unit` the stride of a scalar. `out` gets where
    its span starts and ends, its scalars for a call, and then whether its strides are nested.
    """
    extents, placement = out.at(2), out.at(rank + 2)
    steps = placement.at(2)
    size, lowest, length, has_gaps = (f.variable(start) for start in (1, 0, 1, 0))
    with f.block() as rejected:
        require: Callable[[Word], None] = partial(f.require, otherwise=rejected)
        require(rank.differs(0) & shape.differs(0) & strides.differs(0))
        with f.count(rank) as k:
            axis = rank - 1 - k
            extent = extents[axis] = shape[axis]
            given = f.select(extent > 1, strides[axis], 0)
            step = steps[axis] = given // unit
            require((extent > 0) & (extent <= i32.highest) & (step * unit).equals(given))
            require((step >= -i32.highest) & (step <= i32.highest))
            has_gaps.value |= (extent > 1) & step.differs(size.value)
            size.value *= extent
            lowest.value += f.min(step, 0) * (extent - 1)
            length.value += _magnitude(f, step) * (extent - 1)
            require((size.value <= i32.highest) & (length.value <= i32.highest))
        require(has_gaps.value)
        start = out[0] = first + lowest.value * item_bytes
        out[1] = start + length.value * item_bytes
        placement[0], placement[1] = lowest.value * -1, length.value
        steps[rank] = _are_nested(f, rank, extents, steps)
        last = steps[rank - 1]
        with f.when(extents[rank - 1].equals(1) | last.equals(1)):
            f.give(Striding.ROWS)
        f.give(f.select(last, Striding.ANY, Striding.REPEATS))
    f.give(Striding.DENSE)


def _are_nested(f: Function, rank: Word, extents: Word, steps: Word) -> Word:
    """As `Geometry.is_nested`, with no sorting."""
    are_nested = f.variable(1)
    with f.count(rank) as axis, f.when(extents[axis] > 1):
        own, reach = _magnitude(f, steps[axis]), f.variable(0)
        with f.count(rank) as other:
            step = _magnitude(f, steps[other])
            reach.value += f.select(other.differs(axis) & (step <= own), step, 0) * (
                extents[other] - 1
            )
        are_nested.value &= own > reach.value
    return are_nested.value


def _magnitude(f: Function, step: Word) -> Word:
    return f.max(step, step * -1)
