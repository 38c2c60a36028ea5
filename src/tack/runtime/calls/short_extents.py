"""Which extents and strides of a call are worth compiling in.

Such an extent is a *bet*: the code is faster for it, but serves only calls that have the same.
"""

from collections.abc import Sequence

from tack.frontend import signature as specs

_SHORT = 16
_COMMON_STRIDES = -1, 2, 3, 4  # Along a view's last axis, where a constant saves the most.


def bets_on_extents(
    signature: Sequence[specs.Spec], scalars: Sequence[int | float]
) -> list[dict[int, int]]:
    """Sets of extents, by scalar slot, with any of which compiled code serves the call.

    The first has those that look like a record's size and not a grid's: the 3 of (n, 3). The
    others are what calls with more rows, and with longer ones, would have compiled.
    """
    records, short, slot = {}, {}, 0
    for spec in specs.leaves(signature):
        if isinstance(spec, (specs.ArraySpec, specs.StructArraySpec)):
            for later in range(slot + 1, slot + spec.rank):
                if 0 < scalars[later] <= _SHORT:
                    short[later] = int(scalars[later])
                    if scalars[later] <= scalars[slot] // 2:
                        records[later] = short[later]
            if spec.striding is specs.Striding.ANY and not spec.is_soa:
                last = slot + spec.scalar_slots - 1
                if scalars[last] in _COMMON_STRIDES:
                    records[last] = short[last] = int(scalars[last])
                # In a transposed or Fortran-ordered array, an earlier axis is the contiguous one.
                for earlier in range(last + 1 - spec.rank, last):
                    if scalars[earlier] == 1:
                        records[earlier] = short[earlier] = 1
            slot += spec.scalar_slots
        elif isinstance(spec, specs.StructSpec):
            slot += spec.scalar_slots
        slot += isinstance(spec, specs.ScalarSpec)
    return [records, short, {}]
